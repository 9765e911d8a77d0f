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
    """Povey's window, with zeros up to FFT_SIZE, and the triangles (bins, BANKS)."""
    triangles = mel_triangles(FFT_SIZE, BANKS, LOWEST, RATE / 2)
    window = pad(torch.hann_window(SIZE, periodic=False).pow(0.85), (0, FFT_SIZE - SIZE))
    return window.to(device), triangles.float().to(device)


def fbank(waves: Tensor) -> Tensor:
    """(..., samples) to (..., frames, BANKS), for every whole frame of 25 ms, 10 ms apart."""
    window, triangles = _tables(waves.device)
    # Kaldi emphasises each frame by itself, which differs only at its first sample, where the window is 0.
    emphasised = torch.sub(waves, pad(waves[..., :-1], (1, 0)), alpha=PREEMPHASIS)
    frames = pad(emphasised, (0, FFT_SIZE - SIZE)).unfold(-1, FFT_SIZE, HOP)
    means = waves.unfold(-1, SIZE, HOP).mean(-1, keepdim=True)
    spectra = torch.fft.rfft(torch.sub(frames, means, alpha=1 - PREEMPHASIS).mul_(window))
    return product(power(spectra), triangles).clamp_min_(torch.finfo(torch.float32).eps).log_()
