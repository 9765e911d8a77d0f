"""Triangular filters that are evenly spaced on the mel scale, as both HTK and Kaldi draw them."""

import torch
from torch import Tensor

from gpuspk.constants import RATE

KNEE = 700.0  # Hz: mels are proportional to log(1 + f / KNEE)


def mel_triangles(fft_size: int, count: int, low: float, high: float) -> Tensor:
    """(fft_size / 2 + 1, count) in float64. Each peaks at 1, and together they span `low` to `high` Hz."""
    bins = (torch.fft.rfftfreq(fft_size, 1 / RATE, dtype=torch.float64) / KNEE).log1p()
    first, last = (torch.tensor([low, high], dtype=torch.float64) / KNEE).log1p()
    place = (bins - first) / (last - first) * (count + 1)
    return (1 - (place[:, None] - torch.arange(1, count + 1)).abs()).relu()
