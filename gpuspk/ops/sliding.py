"""Sliding windows along the first axis."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d, pad


def moving_max(values: Tensor, reach: int) -> Tensor:
    """Of (frames), over `reach` frames on each side."""
    return max_pool1d(values[None], 2 * reach + 1, 1, reach)[0]


def moving_mean(values: Tensor, reach: int) -> Tensor:
    """Of (frames, ...), over `reach` frames on each side, as far as there are any."""
    rows = values.reshape(len(values), -1).T[None]
    return avg_pool1d(rows, 2 * reach + 1, 1, reach, count_include_pad=False)[0].T.reshape(values.shape)


def smooth(values: Tensor, reach: int) -> Tensor:
    """(frames, ...) under a triangle that is 2 · `reach` frames wide on each side."""
    return moving_mean(moving_mean(values, reach), reach)


def half_overlapping(values: Tensor, size: int) -> Tensor:
    """(n, ...) to (windows, size, ...), each half a window after the last. Zeros fill the last one."""
    spare = max(size - len(values), -len(values) % (size // 2))
    return pad(values, (0, 0) * (values.ndim - 1) + (0, spare)).unfold(0, size, size // 2).movedim(-1, 1)


def crossfade(windows: Tensor) -> Tensor:
    """The way back, (windows, size, k) to (n, k), in which each window counts the more the nearer its middle."""
    half = windows.shape[1] // 2
    rising = ((torch.arange(half, device=windows.device) + 0.5) * (torch.pi / 2 / half)).sin().square()
    between = windows[:-1, half:].lerp(windows[1:, :half], rising[:, None])
    return torch.cat([windows[0, :half], between.flatten(0, 1), windows[-1, half:]])
