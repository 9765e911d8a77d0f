"""The products of chosen pairs of rows, without those of all the others."""

import warnings

import torch
from torch import Tensor

from gpuspk.ops.tiles import tile_rows

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


def paired_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """(left @ right.T)[rows, columns], for two lists of indices of one length."""
    if not left.is_cpu:
        size = tile_rows(left.shape[1], left.device)
        tiles = zip(rows.split(size), columns.split(size), strict=True)
        return torch.cat([(left[some] * right[others]).sum(1) for some, others in tiles])
    places, back = (rows * len(right) + columns).unique(return_inverse=True)
    starts = torch.searchsorted(places, torch.arange(len(left) + 1) * len(right))
    shape = len(left), len(right)
    wanted = torch.sparse_csr_tensor(
        starts, places % len(right), left.new_zeros(len(places)), shape, check_invariants=False
    )
    return torch.sparse.sampled_addmm(wanted, left, right.T).values()[back]
