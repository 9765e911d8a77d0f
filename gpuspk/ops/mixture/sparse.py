"""Pick the few large entries of a matrix on the CPU.

This goes through the tensors' array views: torch's own comparison, `nonzero` and `argmax` take longer than dense
products do.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Entries(NamedTuple):
    """Places in a matrix, row by row."""

    places: Tensor  # row · width + column
    rows: Tensor
    columns: Tensor
    starts: Tensor  # (rows + 1): where each row's entries begin


def exceeding(values: Tensor, bounds: Tensor) -> Entries:
    """Where `values` (rows, width) exceed `bounds`, which broadcast."""
    (count, width), flags = values.shape, (values.numpy() > bounds.numpy()).ravel()
    if flags.size % 8:
        (places,) = flags.nonzero()
    else:  # eight flags at a time
        words = flags.view("uint64")
        (busy,) = (words != 0).nonzero()
        (hits,) = words.take(busy).view(bool).nonzero()
        places = (busy << 3).take(hits >> 3)
        places |= hits & 7
    rows, starts = places // width, places.searchsorted(np.arange(count + 1) * width)
    return Entries(*map(torch.from_numpy, (places, rows, places - rows * width, starts)))


def largest(values: Tensor) -> Tensor:
    """`argmax` along the last axis, on any device."""
    return torch.from_numpy(values.numpy().argmax(-1)) if values.is_cpu else values.argmax(-1)


def by_column(entries: Entries, width: int) -> tuple[Tensor, Tensor]:
    """The order that puts the entries column by column, and where each of at most 2¹⁵ columns begins in it."""
    columns = entries.columns.short().numpy()
    order = columns.argsort(kind="stable")  # by radix, at this size of number
    starts = columns.searchsorted(torch.arange(width, dtype=torch.int16).numpy(), sorter=order)
    return torch.from_numpy(order), torch.from_numpy(starts)
