"""The bandwidth of a wave: cut it, or find out where it ends."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE

BLOCK, TAIL = 2**14, 1024  # samples per FFT, and on each side of a filter's impulse response
FRAME = 256  # samples per spectrum from which the bandwidth is judged
MIDDLE, TREBLE = slice(40, 52), slice(72, 112)  # bins: 2.5 to 3.25 kHz, and 4.5 to 7 kHz
STEADY, CLIFF = 1.4, 1000.0  # treble that varies less is noise; treble this far below the middle is leakage


def band_pass(wave: Tensor, low: float, high: float = torch.inf, order: int = 4) -> Tensor:
    """(samples) through the magnitude of a Butterworth filter, with no delay, by overlap-save."""
    hertz = torch.linspace(0, RATE / 2, BLOCK // 2 + 1, device=wave.device)
    response = ((1 + (low / hertz) ** (2 * order)) * (1 + (hertz / high) ** (2 * order))).rsqrt()
    hop = BLOCK - 2 * TAIL
    blocks = pad(wave, (TAIL, TAIL + hop - len(wave) % hop)).unfold(0, BLOCK, hop)
    return torch.fft.irfft(torch.fft.rfft(blocks).mul_(response))[:, TAIL:-TAIL].flatten()[: len(wave)]


def is_narrowband(wave: Tensor) -> Tensor:
    """Whether the spectrum of (samples) falls off a cliff near 4 kHz, as that of a telephone call does."""
    middle, treble = _powers(wave)
    return middle.mean() > CLIFF * treble.mean()


def lacks_treble(speech: Tensor) -> Tensor:
    """Whether (..., samples) of speech are narrowband, or have only steady noise above 4 kHz."""
    middle, treble = _powers(speech)
    floor = treble.kthvalue(treble.shape[-1] // 4 + 1).values
    return treble.mean(-1) < (middle.mean(-1) / CLIFF).maximum(STEADY * floor)


def _powers(wave: Tensor) -> list[Tensor]:
    """Of the middle and the treble, per frame."""
    frames = pad(wave, (0, max(0, FRAME - wave.shape[-1]))).unfold(-1, FRAME, FRAME)
    spectra = torch.fft.rfft(frames * torch.hann_window(FRAME, device=wave.device))
    return [torch.view_as_real(spectra[..., bins]).square().mean((-2, -1)) for bins in (MIDDLE, TREBLE)]
