"""Many frames under one model on the CPU, with no maximum per frame.

float32 spans 170 nats, and nearly all frames score within that of the model's typical value. So one shift serves them
all, and a log-density goes straight into the exponential. The few frames that this does not serve are handed back.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpuspk.ops.mixture.reference import SPARSE_FROM, expand
from gpuspk.ops.mixture.screen import Screen, make_screen, shortlist
from gpuspk.ops.mixture.sparse import by_column
from gpuspk.ops.mixture.types import LN2, Mixtures
from gpuspk.ops.onednn import has_linear_8bit
from gpuspk.ops.tiles import AVX512, SPLITS_WELL, Tile, add_up, blas_product, over_tiles, product

SCREEN_FROM = 1 << 15  # frames; with fewer, making and trying a screen costs what it saves
SCREEN_COMPONENTS = range(512, 2**15 + 1)
DENSE_UP_TO = 24_000 if AVX512 else 9_000  # components · dims at which dense statistics still beat sparse ones
BOUND = 110.0  # on shifted log₂-densities, so that their sum neither overflows nor meets denormals
_MARGIN = 34.0  # above the lower bound, where even 65,536 clamped components add less than 1e-5 of a sum
_ROUNDING = 2e-6  # the most that float32 moves a log₂-density, as a share of the component's distance
_SHARP_SCORE, _SHARP_MOMENTS = 1e-4, 1e-9  # the share of sharp components from which on a frame is handed back
_NARROW = 0 if AVX512 else 64  # components up to which BLAS's products are as fast as oneDNN's, and start sooner
_JOINED = 64  # frames that are centred as one row, since short rows are slow
_LIFT = 20.0  # a typical frame's shifted score, if the peaks leave room: outliers lie below
_RAISED = 2.0**44  # the scale of posteriors, which keeps the least of them from being denormals
_PROBE = 128  # frames on which a screen is tried
_ENTRY_COST = 1200  # of a shortlisted component, in the multiplications of a dense product


class _Shifted(NamedTuple):
    """log₂ (weight · density) - shift = row @ [y, y², 1, ...], where y = frame - centre."""

    centre: Tensor
    shift: float
    rows: Tensor  # (components, width)
    sharp: Tensor | None  # places among the rows

    def densities(self, frames: Tensor, by_component: bool = False) -> tuple[Tensor, Tensor]:
        """The features, and the densities (frames, components)."""
        features = expand(frames, self.centre, self.rows.shape[1])
        if by_component:
            logits = product(self.rows, features.T, BOUND).T
        elif len(self.rows) <= _NARROW:
            logits = blas_product(features, self.rows.T).clamp_(-BOUND, BOUND)
        else:
            logits = product(features, self.rows.T, BOUND)
        return features, logits.exp2_()

    def least(self, dense: Tensor, share: float = _SHARP_MOMENTS) -> Tensor | float:
        """For each frame, the sum of densities under which the sharp components have more than `share` of it."""
        return 0.0 if self.sharp is None else dense.T.index_select(0, self.sharp).sum(0).div_(share)


def is_worthwhile(frames: Tensor, mixtures: Mixtures) -> bool:
    components = mixtures.weights.shape[-1]
    few_sharp = mixtures.sharp is None or 16 * len(mixtures.sharp) <= components
    large = components >= 32 and len(frames) >= max(2048, (1 << 17) // components)
    return frames.is_cpu and mixtures.weights.numel() == components and large and few_sharp


def quick_log_likelihoods(frames: Tensor, mixture: Mixtures) -> tuple[Tensor, Tensor]:
    """log₂ p of frames (frames, dims), and the indices of those that must be scored again by other means."""
    model = shifted(mixture)
    totals, least = (model.centre.new_empty(len(frames)) for _ in range(2))
    densities = _narrow_densities(model) if len(model.rows) <= _NARROW else lambda some: model.densities(some)[1]

    def work(share: Sequence[Tile]) -> None:
        for _, span in share:
            dense = densities(frames[span])
            torch.sum(dense, 1, out=totals[span])
            if model.sharp is not None:
                least[span] = model.least(dense, _SHARP_SCORE)

    over_tiles(work, 1, len(frames), sum(model.rows.shape) // 3, frames.device, 3 * SPLITS_WELL)
    return _logarithms(served(totals, 0.0 if model.sharp is None else least), model.shift)


def _narrow_densities(model: _Shifted) -> Callable[[Tensor], Tensor]:
    """From frames to their densities by two products, since to join y and y² would take half as long as both."""
    dims = len(model.centre)
    linear, quadratic, constants = model.rows.T.split([dims, dims, 1])
    centres, constants = model.centre.expand(_JOINED, -1).flatten(), constants.contiguous()

    def densities(frames: Tensor) -> Tensor:
        width = dims * math.gcd(len(frames), _JOINED)
        centred = torch.sub(frames.reshape(-1, width), centres[:width]).float().view_as(frames)
        logits = blas_product(centred, linear, constants.expand(len(frames), -1).clone())
        return blas_product(centred.mul_(centred), quadratic, logits).clamp_(-BOUND, BOUND).exp2_()

    return densities


def quick_moments(frames: Tensor, mixture: Mixtures, weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor] | None:
    """`reference.moments` of one set (frames, dims), and the indices of the frames that are not in its sums.

    None where that function's own sparse statistics are the faster way, or where a sum overflows.
    """
    components, dims = mixture.means.shape[-2:]
    if components < SPARSE_FROM or components * dims <= DENSE_UP_TO:
        model, fewer, passes = shifted(mixture), 2, 2 * SPLITS_WELL
        posteriors = partial(_dense_posteriors, model)
    elif found := screened(frames, mixture):
        model, fewer, passes = found[0], 12, 12  # passes over bytes allow a larger tile
        posteriors = partial(_screened_posteriors, *found)
    else:
        return None
    totals = model.centre.new_empty(len(frames))

    def tile(span: slice) -> Tensor:
        own, times = posteriors(frames[span])
        totals[span] = own
        shares = own.reciprocal_().nan_to_num_(0)
        return times((shares if weights is None else shares.mul_(weights[span]))[:, None])

    def work(share: Sequence[Tile]) -> Tensor:
        return add_up(tile(span) for _, span in share)

    sums = add_up(over_tiles(work, 1, len(frames), (components + 2 * dims) // fewer, frames.device, passes))
    if mixture.sharp is not None:
        sums[mixture.sharp] = 0
    if not math.isfinite(sums.sum()):
        return None
    return sums[:, : 2 * dims + 1], *_logarithms(totals, model.shift)


def _dense_posteriors(model: _Shifted, frames: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """For the densities P (frames, components), `served` sums and the function s -> (s · P)ᵀ @ features."""
    features, dense = model.densities(frames)

    def times(shares: Tensor) -> Tensor:
        if dense.numel() > features.numel():
            return product(features.mul_(shares).T, dense).T
        return product(features.T, dense.mul_(shares * _RAISED)).T.div_(_RAISED)

    return served(dense.sum(1), model.least(dense)), times


def _screened_posteriors(coarse: _Shifted, screen: Screen, frames: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The same from the shortlisted components, and from those that cannot be screened."""
    features, dense = coarse.densities(frames, True)
    entries, logits, least = shortlist(features, screen)
    listed = logits.clamp_(-BOUND, BOUND).exp2_()
    totals = torch.segment_reduce(listed, "sum", offsets=entries.starts, unsafe=True).add_(dense.sum(1))

    def times(shares: Tensor) -> Tensor:
        order, starts = by_column(entries, len(screen.matrix))
        rows, values = entries.rows.index_select(0, order), listed.index_select(0, order)
        sums = embedding_bag(rows, features.mul_(shares), starts, mode="sum", per_sample_weights=values)
        return sums.index_add_(0, screen.coarse, product(dense.T, features))

    return served(totals, least.exp2_() + coarse.least(dense)), times


def served(totals: Tensor, least: Tensor | float = 0.0) -> Tensor:
    """Put NaN into sums of densities that are under `least`, or have left the range."""
    own = totals.numpy()
    np.putmask(own, (own <= np.asarray(least + 2 ** (_MARGIN - BOUND), own.dtype)) | (own >= 2 ** (BOUND - 1)), np.nan)
    return totals


def _logarithms(totals: Tensor, shift: Tensor | float) -> tuple[Tensor, Tensor]:
    """`served` sums as log₂ p, in place, and the flat indices of those that are missing."""
    return totals.log2_().add_(shift), torch.from_numpy(np.flatnonzero(np.isnan(totals.numpy())))


def shifted(mixture: Mixtures) -> _Shifted:
    centre, matrix = mixture.exact_densities
    constants, rows = matrix[0, :, -1], matrix[0].float()
    peaks = constants.add(mixture.distances[0], alpha=0.5 / LN2)
    typical = float(peaks.median()) - len(centre) / 2 / LN2
    shift = min(typical, max(typical - _LIFT, float(peaks.max()) - BOUND + 2))
    constants = constants - shift
    if mixture.sharp is not None:  # raised by what rounding could take away, so that no frame near one goes unseen
        constants[mixture.sharp] += _ROUNDING * mixture.distances[0, mixture.sharp]
    rows[:, -1] = constants
    return _Shifted(mixture.centre, shift, rows, mixture.sharp)


def screened(frames: Tensor, mixture: Mixtures) -> tuple[_Shifted, Screen] | None:
    """The components that cannot be screened and a screen for the rest, if that pays on a few of the frames."""
    if not (len(frames) >= SCREEN_FROM and mixture.weights.numel() in SCREEN_COMPONENTS and has_linear_8bit()):
        return None
    model = shifted(mixture)
    screen = make_screen(mixture, model.rows)
    sharp = None if model.sharp is None else torch.searchsorted(screen.coarse, model.sharp)
    coarse = model._replace(rows=screen.matrix[screen.coarse], sharp=sharp)
    some = frames[:: len(frames) // _PROBE][:_PROBE]
    features, totals = coarse.densities(some)[0], _screened_posteriors(coarse, screen, some)[0]
    entries, lost = len(shortlist(features, screen)[1]) / _PROBE, float(totals.isnan().float().mean())
    cost = _ENTRY_COST * entries + 2 * (coarse.rows.numel() + lost * model.rows.numel())
    return (coarse, screen) if cost < 2 / 3 * model.rows.numel() else None
