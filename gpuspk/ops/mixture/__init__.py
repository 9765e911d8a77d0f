"""Likelihoods and statistics of diagonal Gaussian mixtures. Nothing here holds frames x components.

All of it runs on the device of its arguments and, unless a model has sharp components, never waits for it.
Logarithms are natural.
"""

import math

import torch
from torch import Tensor

from gpuspk.memory import shrinking
from gpuspk.ops.mixture import reference, relative
from gpuspk.ops.mixture.backend import backend
from gpuspk.ops.mixture.quick import is_worthwhile, quick_log_likelihoods, quick_moments
from gpuspk.ops.mixture.reference import FLOOR, expand
from gpuspk.ops.mixture.types import LN2, Densities, Mixtures, Statistics
from gpuspk.ops.tiles import product


@shrinking
def log_likelihoods(frames: Tensor, mixtures: Mixtures) -> Tensor:
    """log Σₖ wₖ N(x; μₖ, σₖ²) of every frame under every model.

    Args:
        frames: (..., dims).
        mixtures: one, or a batch of `models`.

    Returns:
        (...) or (..., models), in float32.
    """
    flat = frames.reshape(-1, frames.shape[-1])
    if is_worthwhile(flat, mixtures):
        result, again = quick_log_likelihoods(flat, mixtures)
        if len(again):
            result[again] = _log2_likelihoods(flat[again], mixtures)[0]
        result = result[None]
    else:
        result = _log2_likelihoods(flat, mixtures)
    return result.mul_(LN2).T.reshape((*frames.shape[:-1], *mixtures.weights.shape[:-1]))


@shrinking
def statistics(frames: Tensor, mixtures: Mixtures, weights: Tensor | None = None) -> Statistics:
    """The counts and the first and second moments of each set of frames.

    Args:
        frames: (..., frames, dims).
        mixtures: one for all sets, or one for each.
        weights: (..., frames), how much each frame counts.
    """
    sets, (count, dims) = frames.shape[:-2], frames.shape[-2:]
    frames = frames.reshape(math.prod(sets), count, dims)
    weights = None if weights is None else weights.reshape(frames.shape[:2]).float()
    single = len(frames) == 1 and is_worthwhile(frames[0], mixtures)
    if single and (quick := quick_moments(frames[0], mixtures, None if weights is None else weights[0])):
        sums, likelihood, again = quick[0][None], quick[1][None], quick[2]
        if len(again):
            some = frames[:, again], mixtures, None if weights is None else weights[:, again]
            more, likelihood[:, again] = _moments(*some)
            sums += more
    else:
        sums, likelihood = _moments(frames, mixtures, weights)
    total = (likelihood if weights is None else likelihood * weights).sum(-1, dtype=torch.float64).mul_(LN2)
    sums = sums.unflatten(0, sets) if sets else sums[0]
    return Statistics.uncentred(sums, mixtures.centre, total.view(sets))


def component_scores(frames: Tensor, mixture: Mixtures) -> Tensor:
    """log wₖ N(x; μₖ, σₖ²) under one model, for as many frames as fit: (..., dims) to (..., components)."""
    centre, (matrix,) = mixture.densities
    scores = product(expand(frames, centre), matrix.T * LN2)
    if mixture.sharp is not None:
        centre, (matrix,) = _sharp_densities(mixture)
        scores[..., mixture.sharp] = product(expand(frames, centre), matrix.T * LN2).float()
    return scores


def _log2_likelihoods(frames: Tensor, mixtures: Mixtures) -> Tensor:
    densities = mixtures.densities
    result = (relative if relative.pays(frames, densities) else backend(frames, densities)).log_likelihoods(
        frames, densities
    )
    if mixtures.sharp is None:
        return result
    return torch.logaddexp2(result, reference.log_likelihoods(frames, _sharp_densities(mixtures)).float())


def _sharp_densities(mixtures: Mixtures) -> Densities:
    centre, matrix = mixtures.exact_densities
    return Densities(centre, matrix[:, mixtures.sharp])


def _moments(frames: Tensor, mixtures: Mixtures, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """`moments` with any sharp components in float64, so that one of them does not slow all the others."""
    if mixtures.sharp is None:
        return backend(frames, mixtures.densities).moments(frames, mixtures.densities, weights, None)
    if 4 * len(mixtures.sharp) > mixtures.weights.shape[-1]:  # so many that all in float64 is faster
        sums, likelihood = reference.moments(frames, mixtures.exact_densities, weights, None)
        return sums, likelihood.float()
    sharp = _sharp_densities(mixtures)
    if len(sharp.matrix) == 1:
        own = reference.log_likelihoods(frames.flatten(0, 1), sharp).view(frames.shape[:2]).float()
    else:
        own = reference.moments(frames, sharp, None, None)[1].float()
    sums, likelihood = backend(frames, mixtures.densities).moments(frames, mixtures.densities, weights, own)
    share = (own - likelihood).clamp_min_(FLOOR).exp2_()
    near = (share > 1e-12).any(0).nonzero()[:, 0]  # few frames lie near so narrow a component
    share = (share if weights is None else share * weights)[:, near]
    sums[:, mixtures.sharp] = reference.moments(frames[:, near], sharp, share, None)[0]
    return sums, likelihood
