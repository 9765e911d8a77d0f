"""From statistics to parameters: the M-step of EM, and MAP adaptation."""

import torch
from torch import Tensor

from gpuspk.ops.mixture.types import Mixtures, Statistics

_NO_FRAMES = 1e-15  # keeps an empty component from dividing by zero
_RESOLUTION = 1e-13  # the least variance, as a share of the second moment, that float64 sums can show
_SPLIT = 0.2  # standard deviations from a component to each of its halves


def maximize(statistics: Statistics, variance_floor: float = 0.0, added_variance: float = 1e-6) -> Mixtures:
    """w = n / Σ n, μ = first / n, σ² = max(second / n - μ², variance_floor · variance of all) + added_variance."""
    counts = statistics.counts.unsqueeze(-1) + _NO_FRAMES
    total = counts.sum(-2, keepdim=True)
    means, squares = statistics.first / counts, statistics.second / counts
    variances = torch.addcmul(squares, means, means, value=-1).clamp_min_(squares.mul_(_RESOLUTION).add_(1e-100))
    if variance_floor:
        mean, square = (part.sum(-2, keepdim=True) / total for part in (statistics.first, statistics.second))
        variances.clamp_min_((square - mean * mean) * variance_floor)
    return Mixtures((counts / total).squeeze(-1), means, variances.add_(added_variance))


def blend(statistics: Statistics, mixtures: Mixtures, frames: float) -> Statistics:
    """`statistics` with those added that so many frames drawn from `mixtures` are expected to have."""
    counts = frames * mixtures.weights.unsqueeze(-1)
    first, second = counts * mixtures.means, counts * torch.addcmul(mixtures.variances, mixtures.means, mixtures.means)
    return statistics + Statistics(counts[..., 0], first, second, torch.zeros_like(statistics.log_likelihood))


def reseed(mixtures: Mixtures, starved: Tensor) -> Mixtures:
    """Make each starved component (..., components) one half of another: by weight · variance, each only once."""
    weights, means, variances = mixtures.parameters
    widths = (variances / (weights.unsqueeze(-2) @ variances)).mean(-1)
    order = (weights * widths).masked_fill(starved, -1).argsort(dim=-1, descending=True, stable=True)
    rank = order.argsort(-1)
    pairs = starved.sum(-1, keepdim=True)
    mirror = weights.shape[-1] - 1 - rank  # the first to split faces the last of the starved
    gives, takes = ~starved & (rank < pairs), starved & (mirror < weights.shape[-1] - pairs)
    source = order.gather(-1, torch.where(takes, mirror, rank))
    weights = weights.gather(-1, source) / (1 + (gives | takes))
    means, variances = (part.take_along_dim(source.unsqueeze(-1), -2) for part in (means, variances))
    side = (gives.to(means.dtype) - takes.to(means.dtype)).unsqueeze(-1)
    return Mixtures(weights / weights.sum(-1, keepdim=True), means + _SPLIT * side * variances.sqrt(), variances)


def map_estimate(sums: Tensor, counts: Tensor, prior: Tensor | float, relevance: float) -> Tensor:
    """α · sums / n + (1 - α) · prior, with α = n / (n + relevance) (Reynolds, Quatieri and Dunn, 2000)."""
    return (sums + relevance * prior) / (counts + relevance)


def adapt(prior: Mixtures, statistics: Statistics, relevance: float = 16.0, parts: str = "m") -> Mixtures:
    """MAP adaptation: each component moves toward its frames by `map_estimate`.

    Args:
        prior: one model, or one for each set of statistics.
        parts: which of means, variances and weights move, by their first letters.
    """
    weights, means, variances = prior.parameters
    counts = statistics.counts.unsqueeze(-1)
    mean = map_estimate(statistics.first, counts, means, relevance)
    adapted = mean if "m" in parts else means.expand_as(mean)
    if "v" in parts:
        square = map_estimate(statistics.second, counts, variances + means * means, relevance)
        least = variances * relevance / (counts + relevance)  # what it is for identical frames, but for rounding
        variances = (square - 2 * mean * adapted + adapted * adapted).clamp_min(least)
    if "w" in parts:
        seen = statistics.counts / (statistics.counts.sum(-1, keepdim=True) + _NO_FRAMES)
        weights = map_estimate(statistics.counts * seen, statistics.counts, weights, relevance)
        weights = weights / weights.sum(-1, keepdim=True)
    return Mixtures(weights.expand_as(statistics.counts), adapted, variances.expand_as(mean))
