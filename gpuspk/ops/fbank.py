"""Kaldi's log mel filter banks, batched. torchaudio's take one wave at a time, and are the oracle."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.ops.mel import mel_triangles
from gpuspk.ops.stft import power
from gpuspk.ops.tiles import product

SIZE, HOP, FFT_SIZE = 400, 160, 512  # samples
BANKS = 80
LOWEST = 20.0  # Hz
PREEMPHASIS = 0.97


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor]:
    """Povey's window (SIZE), and the triangles (bins, BANKS)."""
    triangles = mel_triangles(FFT_SIZE, BANKS, LOWEST, RATE / 2)
    return torch.hann_window(SIZE, periodic=False).pow(0.85).to(device), triangles.float().to(device)


def fbank(waves: Tensor) -> Tensor:
    """(..., samples) to (..., frames, BANKS), for every whole frame of 25 ms, 10 ms apart."""
    frames = waves.unfold(-1, SIZE, HOP)
    window, triangles = _tables(frames.device)
    emphasised = torch.sub(frames, pad(frames[..., :-1], (1, 0)), alpha=PREEMPHASIS)
    emphasised[..., 0] *= 1 - PREEMPHASIS
    emphasised.sub_(frames.mean(-1, keepdim=True), alpha=1 - PREEMPHASIS)
    spectra = torch.fft.rfft(emphasised.mul_(window), FFT_SIZE)
    return product(power(spectra), triangles).clamp_min_(torch.finfo(torch.float32).eps).log_()
