"""Many frames under one model on the CPU, with no maximum per frame.

float32 spans 170 nats, and nearly all frames score within that of the model's typical value. So one shift serves them
all, and a log-density goes straight into the exponential. The few frames that this does not serve are handed back.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpuspk.ops.mixture.reference import SPARSE_FROM, expand
from gpuspk.ops.mixture.screen import Screen, make_screen, shortlist
from gpuspk.ops.mixture.sparse import by_column
from gpuspk.ops.mixture.types import LN2, Mixtures
from gpuspk.ops.onednn import has_linear_8bit
from gpuspk.ops.tiles import AVX512, SPLITS_WELL, Tile, add_up, is_split, over_tiles, product

SCREEN_FROM = 1 << 15  # frames; with fewer, making and trying a screen costs what it saves
SCREEN_COMPONENTS = range(512, 2**15 + 1)
DENSE_UP_TO = 24_000 if AVX512 else 9_000  # components · dims at which dense statistics still beat sparse ones
BOUND = 110.0  # on shifted log₂-densities, so that their sum neither overflows nor meets denormals
_MARGIN = 34.0  # above the lower bound, where even 65,536 clamped components add less than 1e-5 of a sum
_ROUNDING = 2e-6  # the most that float32 moves a log₂-density, as a share of the component's distance
_SHARP_SCORE, _SHARP_MOMENTS = 1e-4, 1e-9  # the share of sharp components from which on a frame is handed back
_PROBE = 128  # frames on which a screen is tried
_ENTRY_COST = 1200  # of a shortlisted component, in the multiplications of a dense product


class _Shifted(NamedTuple):
    """log₂ (weight · density) - shift = row @ [y, y², 1, ...], where y = frame - centre."""

    centre: Tensor
    shift: float
    rows: Tensor  # (components, width)
    sharp: Tensor | None  # places among the rows

    def densities(self, frames: Tensor, by_component: bool = False) -> tuple[Tensor, Tensor, Tensor | float]:
        """The features, the densities (frames, components), and the sum of those of the sharp components."""
        features = expand(frames, self.centre, self.rows.shape[1])
        dense = product(self.rows, features.T, BOUND).T if by_component else product(features, self.rows.T, BOUND)
        return features, dense.exp2_(), 0.0 if self.sharp is None else dense.T.index_select(0, self.sharp).sum(0)

    def results(self, totals: Tensor) -> tuple[Tensor, Tensor]:
        return totals.log2().add_(self.shift), totals.isnan().nonzero()[:, 0]


def is_worthwhile(frames: Tensor, mixtures: Mixtures) -> bool:
    components = mixtures.weights.shape[-1]
    few_sharp = mixtures.sharp is None or 16 * len(mixtures.sharp) <= components
    large = components >= 32 and len(frames) >= max(2048, (1 << 19) // components)
    return frames.is_cpu and mixtures.weights.numel() == components and large and few_sharp


def quick_log_likelihoods(frames: Tensor, mixture: Mixtures) -> tuple[Tensor, Tensor]:
    """log₂ p of frames (frames, dims), and the indices of those that must be scored again by other means."""
    model = shifted(mixture)
    totals, sharp = model.centre.new_empty(2, len(frames))

    def work(share: Sequence[Tile]) -> None:
        for _, span in share:
            _, dense, sharp[span] = model.densities(frames[span])
            torch.sum(dense, 1, out=totals[span])

    over_tiles(work, 1, len(frames), sum(model.rows.shape) // 3, frames.device, 3 * SPLITS_WELL)
    return model.results(served(totals, sharp / _SHARP_SCORE))


def quick_moments(frames: Tensor, mixture: Mixtures, weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor] | None:
    """`reference.moments` of one set (frames, dims), and the indices of the frames that are not in its sums.

    None where that function's own sparse statistics are the faster way.
    """
    components, dims = mixture.means.shape[-2:]
    if components < SPARSE_FROM or components * dims <= DENSE_UP_TO:
        model, fewer, passes = shifted(mixture), 3, 3 * SPLITS_WELL
        posteriors = partial(_dense_posteriors, model)
    elif found := screened(frames, mixture):
        model, fewer, passes = found[0], 12, 12  # passes over bytes allow a larger tile
        posteriors = partial(_screened_posteriors, *found)
    else:
        return None
    totals = model.centre.new_empty(len(frames))

    def tile(span: slice) -> Tensor:
        features, totals[span], times = posteriors(frames[span])
        shares = (1 if weights is None else weights[span]) / totals[span]
        return times(features.mul_(shares[:, None]).nan_to_num_(0))

    def work(share: Sequence[Tile]) -> Tensor:
        return add_up(tile(span) for _, span in share)

    sums = add_up(over_tiles(work, 1, len(frames), (components + 2 * dims) // fewer, frames.device, passes))
    if mixture.sharp is not None:
        sums[mixture.sharp] = 0
    return sums[:, : 2 * dims + 1], *model.results(totals)


def _dense_posteriors(model: _Shifted, frames: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
    """The features; for the densities P (components, frames), `served` sums and the function F -> P @ F."""
    features, dense, sharp = model.densities(frames, not is_split(frames))
    return features, served(dense.sum(1), sharp=sharp), partial(product, dense.T)


def _screened_posteriors(
    coarse: _Shifted, screen: Screen, frames: Tensor
) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
    """The same from the shortlisted components, and from those that cannot be screened."""
    features, dense, sharp = coarse.densities(frames, True)
    entries, logits, least = shortlist(features, screen)
    listed = logits.clamp_(-BOUND, BOUND).exp2_()
    totals = torch.segment_reduce(listed, "sum", offsets=entries.starts, unsafe=True).add_(dense.sum(1))

    def times(scaled: Tensor) -> Tensor:
        order, starts = by_column(entries, len(screen.matrix))
        rows, values = entries.rows.index_select(0, order), listed.index_select(0, order)
        sums = embedding_bag(rows, scaled, starts, mode="sum", per_sample_weights=values)
        return sums.index_add_(0, screen.coarse, product(dense.T, scaled))

    return features, served(totals, least.exp2_(), sharp), times


def served(totals: Tensor, least: Tensor | float = 0.0, sharp: Tensor | float = 0.0) -> Tensor:
    """Sums of densities, with NaN where they are under `least`, left the range, or have too much of `sharp` ones."""
    return totals.where(
        (totals > least + sharp / _SHARP_MOMENTS + 2 ** (_MARGIN - BOUND)) & (totals < 2 ** (BOUND - 1)), torch.nan
    )


def shifted(mixture: Mixtures) -> _Shifted:
    centre, (matrix,) = mixture.exact_densities
    peaks = torch.add(matrix[:, -1], mixture.distances[0], alpha=0.5 / LN2)
    shift, matrix = float(peaks.median()) - len(centre) / 2 / LN2, matrix.clone()
    matrix[:, -1] -= shift
    if mixture.sharp is not None:  # raised by what rounding could take away, so that no frame near one goes unseen
        matrix[mixture.sharp, -1] += _ROUNDING * mixture.distances[0, mixture.sharp]
    return _Shifted(centre.float(), shift, matrix.float(), mixture.sharp)


def screened(frames: Tensor, mixture: Mixtures) -> tuple[_Shifted, Screen] | None:
    """The components that cannot be screened and a screen for the rest, if that pays on a few of the frames."""
    if not (len(frames) >= SCREEN_FROM and mixture.weights.numel() in SCREEN_COMPONENTS and has_linear_8bit()):
        return None
    model = shifted(mixture)
    screen = make_screen(mixture, model.rows)
    sharp = None if model.sharp is None else torch.searchsorted(screen.coarse, model.sharp)
    coarse = model._replace(rows=screen.matrix[screen.coarse], sharp=sharp)
    some = frames[:: len(frames) // _PROBE][:_PROBE]
    features, totals, _ = _screened_posteriors(coarse, screen, some)
    entries, lost = len(shortlist(features, screen)[1]) / _PROBE, float(totals.isnan().float().mean())
    cost = _ENTRY_COST * entries + 2 * (coarse.rows.numel() + lost * model.rows.numel())
    return (coarse, screen) if cost < 2 / 3 * model.rows.numel() else None
