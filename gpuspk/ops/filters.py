"""The bandwidth of a wave: cut it, or find out where it ends."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.ops.stft import frame_spectra

BLOCK, TAIL = 2**14, 1024  # samples per FFT, and on each side of a filter's impulse response
FRAME = 256  # samples per spectrum from which the bandwidth is judged
MIDDLE, TREBLE = slice(40, 52), slice(72, 112)  # bins: 2.5 to 3.25 kHz, and 4.5 to 7 kHz
STEADY, CLIFF = 1.4, 1000.0  # treble that varies less is noise; treble this far below the middle is leakage


def bin_hertz(size: int, device: torch.device) -> Tensor:
    """The frequencies of a real FFT of `size` samples, an even number."""
    return torch.linspace(0, RATE / 2, size // 2 + 1, device=device)


def low_pass_gain(hertz: Tensor, corner: Tensor | float, order: Tensor | float) -> Tensor:
    """A Butterworth filter's magnitude."""
    return _butterworth(hertz / corner, order)


def high_pass_gain(hertz: Tensor, corner: Tensor | float, order: Tensor | float) -> Tensor:
    return _butterworth(corner / hertz.clamp_min(1e-3), order)


def band_pass(wave: Tensor, low: float, high: float = torch.inf, order: int = 4) -> Tensor:
    """(samples) through the magnitude of a Butterworth filter, with no delay, by overlap-save."""
    hertz = bin_hertz(BLOCK, wave.device)
    response = high_pass_gain(hertz, low, order) * low_pass_gain(hertz, high, order)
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


def _butterworth(ratio: Tensor, order: Tensor | float) -> Tensor:
    return (1 + ratio ** (2 * order)).rsqrt()


def _powers(wave: Tensor) -> list[Tensor]:
    """Of the middle and the treble, per frame."""
    padded = pad(wave, (0, max(0, FRAME - wave.shape[-1])))
    spectra = frame_spectra(padded, torch.hann_window(FRAME, device=wave.device), FRAME)
    return [torch.view_as_real(spectra[..., bins]).square().mean((-2, -1)) for bins in (MIDDLE, TREBLE)]
