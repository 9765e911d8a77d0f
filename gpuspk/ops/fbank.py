"""Kaldi's log mel filter banks, batched. torchaudio's take one wave at a time, and are the oracle."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.ops.tiles import product

SIZE, HOP, FFT_SIZE = 400, 160, 512  # samples
BANKS = 80
LOWEST = 20.0  # Hz
PREEMPHASIS = 0.97


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)


def centres() -> Tensor:
    """The frequency in Hz at the peak of each bank."""
    return 700 * torch.expm1(_edges()[1:-1] / 1127)


def _edges() -> Tensor:
    low, high = _mel(torch.tensor([LOWEST, RATE / 2], dtype=torch.float64)).tolist()
    return torch.linspace(low, high, BANKS + 2, dtype=torch.float64)


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor]:
    """Povey's window (SIZE), and the triangles (bins, BANKS)."""
    edges, bins = _edges(), _mel(torch.fft.rfftfreq(FFT_SIZE, 1 / RATE, dtype=torch.float64))
    triangles = (1 - (bins[:, None] - edges[1:-1]).abs() / (edges[1] - edges[0])).relu()
    return torch.hann_window(SIZE, periodic=False).pow(0.85).to(device), triangles.float().to(device)


def fbank(waves: Tensor) -> Tensor:
    """(..., samples) to (..., frames, BANKS), for every whole frame of 25 ms, 10 ms apart."""
    return frame_banks(waves.unfold(-1, SIZE, HOP))


def frame_banks(frames: Tensor) -> Tensor:
    """(..., SIZE) samples to (..., BANKS)."""
    window, triangles = _tables(frames.device)
    emphasised = torch.sub(frames, pad(frames[..., :-1], (1, 0)), alpha=PREEMPHASIS)
    emphasised[..., 0] *= 1 - PREEMPHASIS
    emphasised.sub_(frames.mean(-1, keepdim=True), alpha=1 - PREEMPHASIS)
    spectra = torch.fft.rfft(emphasised.mul_(window), FFT_SIZE)
    power = torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag)
    return product(power, triangles).clamp_min_(torch.finfo(torch.float32).eps).log_()
