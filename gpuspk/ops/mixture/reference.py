"""Likelihoods and moments of mixtures in plain tensor operations, one cache-sized tile at a time.

Logarithms are to base 2 here, because torch's exp2 is several times as fast as its exp. A tile is
(components, frames), so that both products take it as it lies; where cores share a tile, it lies frame by frame.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, starmap
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpuspk.ops.mixture.sparse import exceeding
from gpuspk.ops.mixture.types import LN2, Densities
from gpuspk.ops.tiles import AVX512, SPLITS_WELL, Tile, add_up, is_split, over_tiles, product, tile_rows

FLOOR = -60.0  # of a log₂ posterior: nothing beside the best, yet far from the denormals that slow products
NEGLIGIBLE = -17.0  # log₂ of a posterior over the best one, under which sparse statistics leave it out
SPARSE_FROM = 512 if AVX512 else 256  # components


def expand(frames: Tensor, centre: Tensor, width: int | None = None) -> Tensor:
    """[y, y², 1] with y = frame - centre, in the centre's type: (..., dims) to (..., width).

    The width is 2 · dims + 1, unless more ones are asked for.
    """
    dims = len(centre)
    features = centre.new_empty(*frames.shape[:-1], width or 2 * dims + 1)
    centred = torch.sub(frames, centre, out=features[..., :dims])
    torch.mul(centred, centred, out=features[..., dims : 2 * dims])
    features[..., 2 * dims :].fill_(1)
    return features


def log_likelihoods(frames: Tensor, densities: Densities) -> Tensor:
    """log₂ p of every frame (frames, dims) under every model: (models, frames)."""
    centre, matrix = densities
    models, components, width = matrix.shape
    result = matrix.new_empty(models, len(frames))
    together = max(1, tile_rows(components, frames.device) // max(1, min(512, len(frames))))

    def score(features: Tensor, first: int, span: slice) -> None:
        rows = matrix[first : first + together].flatten(0, 1)
        # The longer side lies along memory.
        logits = product(features, rows.T).T if components >= 32 else product(rows, features.T)
        logits = logits.unflatten(0, (-1, components))
        top = logits.amax(-2)
        torch.add(_dense_posteriors(logits, top)[0].log2_(), top, out=result[first : first + together, span])

    def work(share: Sequence[Tile]) -> None:
        for _, span in share:
            features = expand(frames[span], centre)
            for first in range(0, models, together):
                score(features, first, span)

    held = min(models, together) * components
    larger = 3 if frames.is_cpu else 1  # there, fewer operations gain more than the cache does
    over_tiles(work, 1, len(frames), (held + width) // larger, frames.device, larger * -(-models // together))
    return result


def moments(frames: Tensor, densities: Densities, weights: Tensor | None, rest: Tensor | None) -> tuple[Tensor, Tensor]:
    """Σ weight · posterior · [y, y², 1] over the frames of each set.

    Args:
        frames: (sets, frames, dims).
        densities: of one model, or of one per set.
        weights: (sets, frames).
        rest: (sets, frames), the log₂-likelihood of further components that share the posteriors.

    Returns:
        The sums (sets, components, 2 · dims + 1) in float64, and log₂ p of each frame (sets, frames).
    """
    centre, matrix = densities
    matrix = matrix.expand(len(frames), -1, -1)
    result = matrix.new_empty(frames.shape[:2])
    sparse = frames.is_cpu and matrix.shape[1] >= SPARSE_FROM

    def tile(sets: int | slice, span: slice) -> Tensor:
        features = expand(frames[sets, span], centre)
        by_frame = is_split(features) and features.ndim == 2 and not sparse
        logits = product(features, matrix[sets].T).T if by_frame else product(matrix[sets], features.mT)
        top = logits.amax(-2)
        total, times = (_sparse_posteriors if sparse and logits.ndim == 2 else _dense_posteriors)(logits, top)
        likelihood, share = total.log2().add_(top), total.reciprocal_()
        if rest is not None:
            share *= (likelihood - rest[sets, span]).mul_(LN2).sigmoid_()
            likelihood = torch.logaddexp2(likelihood, rest[sets, span])
        if weights is not None:
            share *= weights[sets, span]
        result[sets, span] = likelihood
        return times(features.mul_(share.unsqueeze(-1)))

    def work(share: Sequence[Tile]) -> list[tuple[int | slice, Tensor]]:
        return [(sets, add_up(starmap(tile, group))) for sets, group in groupby(share, itemgetter(0))]

    width = matrix.shape[1] // (2 if sparse else 1) + matrix.shape[2]  # sparse tiles pass over their logits less
    sums = matrix.new_zeros(matrix.shape, dtype=torch.float64)
    for done in over_tiles(work, len(frames), frames.shape[1], width, frames.device, 2 if sparse else 2 * SPLITS_WELL):
        for sets, part in done:
            sums[sets].add_(part)
    return sums, result


def _dense_posteriors(logits: Tensor, top: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """For P = 2^(logits - top), (..., components, frames): its sum per frame, and the function F -> P @ F."""
    scaled = logits.sub_(top.unsqueeze(-2)).clamp_min_(FLOOR).exp2_()
    return scaled.sum(-2), partial(product, scaled)


def _sparse_posteriors(logits: Tensor, top: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The same without the negligible entries, which are some 98 in 100 for speech. One set, on the CPU."""
    some, bounds = logits[::16].numpy(), top + NEGLIGIBLE
    if 12 * np.count_nonzero(some > bounds.numpy()) > some.size:
        return _dense_posteriors(logits, top)
    places, _, frames, starts = exceeding(logits, bounds)
    values = logits.view(-1).index_select(0, places).sub_(top.index_select(0, frames)).exp2_()
    total = torch.zeros_like(top).scatter_add_(0, frames, values)
    return total, partial(embedding_bag, frames, offsets=starts[:-1], mode="sum", per_sample_weights=values)
