"""The products of chosen pairs of rows, without those of all the others."""

import warnings

import torch
from torch import Tensor

from gpuspk.ops.tiles import tile_rows

BLOCK = 1 << 20  # numbers
MOST_BLOCKS = 32

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


def paired_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """(left @ right.T)[rows, columns], for two lists of indices of one length."""
    if not left.is_cpu:
        size = tile_rows(left.shape[1], left.device)
        tiles = zip(rows.split(size), columns.split(size), strict=True)
        return torch.cat([(left[some] * right[others]).sum(1) for some, others in tiles])
    # A block of `right` stays in the cache while `left` goes by.
    width = max(BLOCK // right.shape[1], len(right) // MOST_BLOCKS, 1)
    size = len(left) * width
    places, back = (columns // width * size + rows * width + columns % width).unique(return_inverse=True)
    shares = places.split((places // size).bincount().tolist())
    return torch.cat(
        [_sampled(left, block, own % size, width) for block, own in zip(right.split(width), shares, strict=False)]
    )[back]


def _sampled(left: Tensor, right: Tensor, places: Tensor, width: int) -> Tensor:
    """The entries of left @ right.T at row · width + column, which rise."""
    starts, shape = torch.searchsorted(places, torch.arange(len(left) + 1) * width), (len(left), len(right))
    wanted = torch.sparse_csr_tensor(starts, places % width, left.new_zeros(len(places)), shape, check_invariants=False)
    return torch.sparse.sampled_addmm(wanted, left, right.T).values()
