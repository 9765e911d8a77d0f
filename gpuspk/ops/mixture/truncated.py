"""Truncated posteriors: once EM moves slowly, a frame keeps its few components for a while.

Finding them is most of a pass over many components on the CPU. What is left are two sparse products.
"""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.quick import BOUND, is_worthwhile, screened, served, shifted
from gpuspk.ops.mixture.reference import expand
from gpuspk.ops.mixture.screen import shortlist
from gpuspk.ops.mixture.sparse import Entries, by_column, exceeding
from gpuspk.ops.mixture.types import LN2, Mixtures, Statistics
from gpuspk.ops.threads import each
from gpuspk.ops.tiles import add_up

LEAST = 2.0**-13  # the least posterior that is kept
_TILE = 4096  # frames

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


class _Tile(NamedTuple):
    """Frames with their components, as a sparse matrix by rows and by columns."""

    frames: Tensor  # their places among all
    starts: Tensor  # (frames + 1)
    columns: Tensor  # (entries)
    order: Tensor  # (entries): column by column
    rows: Tensor  # (entries), in that order
    firsts: Tensor  # (components): where each begins in that order


class Shortlists(NamedTuple):
    tiles: list[_Tile]
    others: Tensor  # frames that have no list, such as outliers
    left_out: float  # the log-likelihood that the lists lacked when they were made


def make_shortlists(frames: Tensor, mixture: Mixtures) -> Shortlists | None:
    """For frames (frames, dims) under one model. None where they would not pay."""
    if not (is_worthwhile(frames, mixture) and (found := screened(frames, mixture))):
        return None
    coarse, screen = found
    components = len(screen.matrix)

    def tile(first: int) -> tuple[_Tile, Tensor, float]:
        features, dense = coarse.densities(frames[first : first + _TILE])
        entries, logits, least = shortlist(features, screen)
        listed = logits.clamp_(-BOUND, BOUND).exp2_()
        totals = torch.segment_reduce(listed, "sum", offsets=entries.starts, unsafe=True).add_(dense.sum(1))
        totals = served(totals, least.exp2_() + coarse.least(dense))  # NaN fails every comparison below
        (kept,) = (listed.numpy() > (LEAST * totals).numpy()[entries.rows]).nonzero()
        more = exceeding(dense, LEAST * totals[:, None])
        places = torch.cat([entries.places[kept], more.rows * components + screen.coarse[more.columns]]).numpy()
        places.sort(kind="stable")  # two runs
        shares = (listed[kept] / totals[entries.rows[kept]]).sum(dtype=torch.float64)
        shares += (dense.flatten()[more.places] / totals[more.rows]).sum()
        rows, counts = torch.from_numpy(places // components).unique_consecutive(return_counts=True)
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        own = Entries(starts, torch.repeat_interleave(counts), torch.from_numpy(places % components), starts)
        order, firsts = by_column(own, components)
        parts = (part.int() for part in (starts, own.columns, order, own.rows[order], firsts))
        return _Tile(first + rows, *parts), first + totals.isnan().nonzero()[:, 0], len(rows) - float(shares)

    tiles, others, lacking = zip(*each(tile, range(0, len(frames), _TILE), frames.device), strict=True)
    return Shortlists([own for own in tiles if len(own.frames)], torch.cat(others), sum(lacking))


def truncated_statistics(frames: Tensor, mixture: Mixtures, lists: Shortlists) -> Statistics:
    """`statistics`, with each frame shared among its listed components alone. The sharp ones must be as they were."""
    model = shifted(mixture)

    def tile(own: _Tile) -> tuple[Tensor, Tensor]:
        features = expand(frames.index_select(0, own.frames), model.centre)
        shape, zeros = (len(features), len(model.rows)), features.new_zeros(len(own.columns))
        pattern = torch.sparse_csr_tensor(own.starts, own.columns, zeros, shape, check_invariants=False)
        logits = torch.sparse.sampled_addmm(pattern, features, model.rows.T, out=pattern).values()
        listed = logits.clamp_(-BOUND, BOUND).exp2_()
        totals = torch.segment_reduce(listed, "sum", offsets=own.starts, unsafe=True)
        weights = listed.index_select(0, own.order)
        sums = embedding_bag(
            own.rows, features.div_(totals[:, None]), own.firsts, mode="sum", per_sample_weights=weights
        )
        return sums, totals.log2_().add_(model.shift).sum(dtype=torch.float64)

    sums, likelihoods = zip(*each(tile, lists.tiles, frames.device), strict=True)
    total = torch.stack(likelihoods).sum() * LN2 + lists.left_out
    found = Statistics.uncentred(add_up(sums), model.centre, total)
    return found + statistics(frames[lists.others], mixture) if len(lists.others) else found
