"""Steered response power at many places at once, by looking up each pair of microphones' cross-correlation.

It is SRP-PHAT with two changes: a bin is whitened by its mean power over the array, and diffuse echo is taken out.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpuspk.ops.array.beamform import SOUND_SPEED
from gpuspk.ops.tiles import product

STEP_METRES = 0.005  # of path difference, between lags


@dataclass(frozen=True)
class Pairs:
    """An array's pairs of microphones, and the transform from their cross-spectra to lags."""

    first: Tensor  # (pairs,)
    second: Tensor  # (pairs,)
    to_lags: Tensor  # (lags, 2 * groups): cosines and sines, in the order of `view_as_real`


def pairs_of(microphones: Tensor, frequencies: Tensor) -> Pairs:
    """Every pair of `microphones` (mics, 3), with lags that span the array."""
    first, second = torch.triu_indices(len(microphones), len(microphones), 1, device=microphones.device)
    reach = math.ceil((microphones[first] - microphones[second]).norm(dim=1).max().item() / STEP_METRES) + 1
    paths = torch.arange(-reach, reach + 1, device=microphones.device) * STEP_METRES
    phases = paths[:, None] * frequencies * (2 * math.pi / SOUND_SPEED)
    return Pairs(first, second, torch.stack([phases.cos(), -phases.sin()], 2).flatten(1))


def direct_sound(
    covariances: Tensor, echo: Tensor, live: Tensor, microphones: Tensor, pairs: Pairs, places: Tensor
) -> tuple[Tensor, Tensor]:
    """Least squares for β in C = β aaᴴ + (1 - β) Γ. Without Γ, echo would pull every estimate toward broadside.

    Args:
        covariances: C, (spans, chunks, groups, mics, mics), with a diagonal of about 1.
        echo: Γ, (groups, mics, mics).
        live: (spans, mics), which microphones to use.
        places: (spans, places, 3), finite.

    Returns:
        ⟨C - Γ, aaᴴ - Γ⟩ (spans, places, chunks) and ‖aaᴴ - Γ‖² (spans, places, 1), summed over pairs and groups.
    """
    used = (live[:, pairs.first] & live[:, pairs.second])[:, None, None]
    echo = echo[:, pairs.first, pairs.second] * used
    excess = (covariances[..., pairs.first, pairs.second] - echo) * used
    spectra = torch.cat([excess, echo], 1)  # (spans, chunks + 1, groups, pairs)
    table = pairs.to_lags @ torch.view_as_real(spectra).permute(2, 4, 0, 3, 1).flatten(2).flatten(0, 1)
    lags, count = len(table), used.numel()
    paths = torch.linalg.vector_norm(places[:, :, None] - microphones, dim=3) / STEP_METRES
    signs = torch.eye(len(microphones), device=places.device)
    lag = product(paths, (signs[pairs.first] - signs[pairs.second]).T).add_(lags / 2).clamp_(0, lags - 1).int()
    rows = lag.mul_(count).add_(torch.arange(count, device=places.device, dtype=torch.int32).view(len(live), 1, -1))
    steered = embedding_bag(rows.flatten(0, 1), table.view(lags * count, -1), mode="sum").unflatten(0, rows.shape[:2])
    onto_echo = (spectra.real * echo).sum((2, 3))[:, None]
    norm = used.sum(3) * echo.shape[2] - 2 * steered[..., -1:] + onto_echo[..., -1:]
    return steered[..., :-1] - onto_echo[..., :-1], norm.clamp_min(1e-3)
