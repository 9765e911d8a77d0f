"""The short-time Fourier transform of many channels, and its inverse.

Frames are `size` samples long and `hop = size / 2` apart, under a sine window.
Spectra are (bins, channels, frames), so that a beamformer is one batched product. Bin b is at b / size cycles a sample.
"""

import math

import torch
from torch import Tensor


def sine_window(size: int, device: torch.device | None = None) -> Tensor:
    """w[n] = sin(π (n + ½) / size). The squares of its two halves sum to one, so it also serves for synthesis."""
    return ((torch.arange(size, device=device) + 0.5) * (math.pi / size)).sin()


def frame_spectra(samples: Tensor, window: Tensor, hop: int | None = None) -> Tensor:
    """The DFT of every whole frame under any window: (..., n) -> (..., frames, bins)."""
    return torch.fft.rfft(samples.unfold(-1, len(window), hop or len(window) // 2) * window)


def power(spectra: Tensor) -> Tensor:
    """|x|²."""
    return torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag)


def analyse(samples: Tensor, window: Tensor) -> Tensor:
    """`frame_spectra` with the bins first.

    Args:
        samples: (..., channels, n), with n at least `size`.
        window: (size,).

    Returns:
        (..., size / 2 + 1, channels, n // hop - 1), complex and contiguous.
    """
    return frame_spectra(samples, window).movedim(-1, -3).contiguous()


def pieces(spectra: Tensor) -> Tensor:
    """Each frame back in time: (bins, channels, frames) -> (channels, frames, size)."""
    return torch.fft.irfft(spectra.permute(1, 2, 0))


def overlap_add(pieces: Tensor, window: Tensor) -> Tensor:
    """The samples from the first frame's centre to the last one's: (channels, frames, size) -> (channels, n)."""
    hop = len(window) // 2
    return (pieces[:, :-1, hop:] * window[hop:]).addcmul_(pieces[:, 1:, :hop], window[:hop]).flatten(1)
