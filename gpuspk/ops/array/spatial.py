"""How well each time-frequency bin of an array fits each person's place.

Audio is cut into chunks of `HOPS` frames, in which people are taken to stand still. `WIDTH` neighbouring bins make a
group with one covariance and one beam, so that products are few and large. A group's snapshots are (frame, bin) pairs.
"""

from functools import cache

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.ops.array.beamform import SOUND_SPEED, beamform, lcmv, noise_precision
from gpuspk.ops.stft import power

SIZE, HOP, HOPS = 640, 320, 25  # samples per frame; samples between frames; frames per chunk
WIDTH = 4
GROUPS = HOP // WIDTH  # the last bin is left out
LOADING = 0.05  # λ, against echo of unit power: allows for errors in microphones' gains and places
NEIGHBOUR = 0.2  # σ², the power expected of each other person's direct path
CRITICAL_METRES = 1.0  # where a meeting room's echo is about as strong as the direct sound
EDGES = (0, 300, 600, 1000, 1600, 2400, 3600, 5400, 8000)  # of the bands, in hertz
LEVELS = (0.9, 1.25, 1.7)  # of `fit`, above which bins are counted


def group_frequencies(device: torch.device) -> Tensor:
    """(GROUPS,) the middle of each, in hertz."""
    return (torch.arange(GROUPS, device=device) * WIDTH + (WIDTH - 1) / 2) * (RATE / SIZE)


def snapshots(spectra: Tensor) -> Tensor:
    """(rows, chunks * HOPS, GROUPS * WIDTH) -> (chunks, GROUPS, rows, HOPS * WIDTH)."""
    return spectra.unflatten(2, (GROUPS, WIDTH)).unflatten(1, (-1, HOPS)).permute(1, 3, 0, 2, 4).flatten(3)


def frames(groups: Tensor) -> Tensor:
    """(chunks, groups, rows, HOPS * WIDTH) -> (rows, chunks * HOPS, groups * WIDTH): the inverse of `snapshots`."""
    return groups.unflatten(3, (HOPS, WIDTH)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)


def diffuse(microphones: Tensor, frequencies: Tensor) -> Tensor:
    """The covariance of echo from all round, Γ = sinc(2 f d / c): (groups, mics, mics)."""
    apart = torch.linalg.vector_norm(microphones[:, None] - microphones, dim=-1)
    return torch.sinc(2 / SOUND_SPEED * frequencies[:, None, None] * apart)


def direct_share(mouths: Tensor, microphones: Tensor) -> Tensor:
    """The direct path's expected share of a talker's power, 1 / (1 + d² / d_c²): (..., 3) -> (...); 0 if absent."""
    squared = (mouths - microphones.mean(0)).square().sum(-1)
    return (1 / (1 + squared / CRITICAL_METRES**2)).nan_to_num()


def mvdr(vectors: Tensor, echo: Tensor, live: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each person's MVDR beam against the rest of the room, R = Γ + λI + σ² Σ aaᴴ over everybody else.

    R is a model and is not measured, so it needs no silence and cannot cancel the talker.

    Args:
        vectors: a, (..., chunks, groups, people, mics); zeros for an absent person.
        echo: Γ, (groups, mics, mics).
        live: (..., mics), which microphones to use.

    Returns:
        Weights w of unit gain, shaped like a; the gain 1 / wᴴRw, (..., chunks, groups, people), 0 if absent; and how
        much of each person's direct sound each beam lets through, (..., chunks, beams, people).
    """
    weights = lcmv(vectors, noise_precision(echo, LOADING, ~live[..., None, :]), echo.new_full((1,), NEIGHBOUR))
    echoed = torch.einsum("gmn,...gpn->...gpm", echo.to(weights.dtype), weights).add_(weights, alpha=LOADING)
    passed = power(beamform(vectors.mT, weights))
    rest = torch.linalg.vecdot(weights, echoed).real + NEIGHBOUR * (passed.sum(-1) - 1).relu_()
    return weights, torch.where(rest > 0, 1 / rest, 0), passed.mean(-3)


@cache
def _bands(device: torch.device) -> Tensor:
    """(bands, GROUPS): each group's weight in each band."""
    edges, group = torch.tensor(EDGES)[:, None] * GROUPS / EDGES[-1], torch.arange(GROUPS)
    return (((edges[:-1] <= group) & (group < edges[1:])) / edges.diff(dim=0)).to(device)


def band_means(values: Tensor) -> Tensor:
    """(chunks, GROUPS, rows, HOPS * WIDTH) -> (rows, bands, chunks * HOPS)."""
    means = (_bands(values.device) @ values.flatten(2)).unflatten(2, (-1, HOPS, WIDTH)).mean(4)
    return means.permute(2, 1, 0, 3).flatten(2)


def cues(fit: Tensor, energy: Tensor, audible: Tensor, rising: Tensor) -> Tensor:
    """Per band, the mean fit, and how far audible bins exceed `LEVELS`: all, at onsets, when ahead, and by power.

    Args:
        fit: log(1 + |wᴴz|² / wᴴRw) averaged over arrays, (chunks, GROUPS, people, snapshots).
        energy: each bin's power, (chunks, GROUPS, 1, snapshots).
        audible, rising: from 0 to 1, how far each bin is above the noise floor and the frame before; the same shape.

    Returns:
        (people, 7 * bands, frames), on a logarithmic scale.
    """
    above = [(fit - level).relu_().mul_(audible) for level in LEVELS]
    ahead = (fit - fit.amax(2, keepdim=True)).mul_(4).add_(1).relu_().mul_(above[0])
    loud = band_means(above[1] * energy) / band_means(energy).clamp_min(1e-20)
    return (
        torch.cat([band_means(fit) / 20, *map(band_means, [*above, above[0] * rising, ahead]), loud], 1)
        .mul_(200)
        .log1p_()
    )
