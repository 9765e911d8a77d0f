"""Work in pieces that stay in the cache, with the fastest exact matrix product that the device has."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from gpuspk.memory import shrunk
from gpuspk.ops import onednn
from gpuspk.ops.threads import in_threads, worth_threads

Tile = tuple[int | slice, slice]  # which sets, and which span of their rows

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"  # dense products then cost half as much
SPLITS_WELL = 0.25
_CPU_TILE = 1 << 19  # elements per thread: about its share of the cache
_GPU_TILE = 1 << 26  # enough that a launch costs nothing beside its work
_ONEDNN_FROM = 1 << 21  # multiplications; below this, its set-up costs more than it saves
_EXACT = ("none", "ieee")  # the settings under which float32 is not rounded further
_FLOAT32_TILES = 16  # how many are added up before the sum moves on to float64


def tile_rows(width: int, device: torch.device, threads: int | None = None) -> int:
    """How many rows of `width` elements to work on at once."""
    elements = _CPU_TILE * (threads or torch.get_num_threads()) if device.type == "cpu" else shrunk(_GPU_TILE, device)
    return max(64, elements // max(width, 1) // 64 * 64)


def tiles(sets: int, length: int, rows: int) -> Iterator[Tile]:
    """Cover (sets, length) with indices of at most `rows` entries: spans of one set, or several short sets."""
    together = min(sets, rows // max(length, 1))
    for first in range(0, sets, max(together, 1)):
        for start in range(0, length, rows):
            yield slice(first, first + together) if together > 1 else first, slice(start, start + rows)


def over_tiles[Result](
    work: Callable[[Sequence[Tile]], Result],
    sets: int,
    length: int,
    width: int,
    device: torch.device,
    passes: float = 1,
) -> list[Result]:
    """`work` on shares of the tiles of (sets, length), where a row takes `passes` over `width` elements.

    Work that torch's own splitting serves well counts as `SPLITS_WELL` times its passes.
    """
    if worth_threads(sets * length * width * passes, device):
        return in_threads(work, list(tiles(sets, length, tile_rows(width, device, 1))))
    return [work(list(tiles(sets, length, tile_rows(width, device))))]


def add_up(parts: Iterable[Tensor]) -> Tensor:
    """The sum of one or more tiles' results, in float64. It overwrites them."""
    rest = iter(parts)
    runs = (reduce(Tensor.add_, islice(rest, _FLOAT32_TILES - 1), first).double() for first in rest)
    return reduce(Tensor.add_, runs)


def is_split(tensor: Tensor) -> bool:
    """Whether each operation on it is shared out among cores, row by row. Rows that change cores are slow."""
    return tensor.is_cpu and torch.get_num_threads() > 1


def product(left: Tensor, right: Tensor, bound: float | None = None) -> Tensor:
    """left @ right at the full precision of their type, whatever the caller's TF32 or autocast settings are.

    Args:
        left: (..., rows, inner).
        right: (inner, columns), or (..., inner, columns).
        bound: clamps the result to ±bound, which oneDNN does at no cost.
    """
    backend = torch.backends.mkldnn if left.is_cpu else torch.backends.cuda
    if left.dtype == torch.float32 and backend.matmul.fp32_precision not in _EXACT:
        # The setting is global, and other threads may rely on it.
        return product(left.double(), right.double(), bound).float()
    if torch.is_autocast_enabled(left.device.type):
        with torch.autocast(left.device.type, enabled=False):
            return product(left, right, bound)
    large = right.ndim == 2 and left.numel() * right.shape[1] >= _ONEDNN_FROM
    if large and left.is_cpu and left.dtype == torch.float32 and onednn.has_linear():
        if bound is None and left.ndim == 2 and left.T.is_contiguous() and right.is_contiguous():
            return _summed_outer_products(left.T, right)
        return onednn.linear(left, right.T, bound)
    return left @ right if bound is None else (left @ right).clamp_(-bound, bound)


def blas_product(left: Tensor, right: Tensor, onto: Tensor | None = None) -> Tensor:
    """`product` of matrices on the CPU without oneDNN's set-up. It is added to `onto`, if that is given."""
    if torch.backends.mkldnn.matmul.fp32_precision not in _EXACT:  # type: ignore[attr-defined]
        return product(left, right) if onto is None else onto.add_(product(left, right))
    if onto is None:
        return torch.mm(left, right, out=left.new_empty(0))  # autocast leaves alone what has an `out`
    return onto.addmm_(left, right)


def _summed_outer_products(left: Tensor, right: Tensor) -> Tensor:
    """leftᵀ @ right, such that nothing is transposed and each core keeps its rows."""
    if AVX512 and torch.backends.mkldnn.conv.fp32_precision in _EXACT:  # type: ignore[attr-defined]
        # The gradient of a 1 x 1 convolution is oneDNN's only such product.
        gradient, images = (part[None, None].permute(0, 3, 1, 2) for part in (left, right))
        return conv2d_weight(images, (left.shape[1], right.shape[1], 1, 1), gradient).flatten(1)
    if (cores := math.gcd(len(left), torch.get_num_threads())) == 1:
        return left.T @ right
    return torch.bmm(left.view(cores, -1, left.shape[1]).mT, right.view(cores, -1, right.shape[1])).sum(0)
