"""Mel-frequency cepstra as HTK's HCopy computes them. Frame t covers samples t·hop to t·hop + size."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.limits import SAMPLE_RATES
from gpuspk.ops.mel import mel_triangles
from gpuspk.ops.tiles import Tile, over_tiles, product
from gpuspk.settings.mfcc import MfccSettings

FULL_SCALE = 32768.0  # HTK's floors presume samples on the 16-bit scale
DELTA_REACH = 2  # frames on each side of a derivative
HTK = MfccSettings()


def mfcc(samples: Any, settings: MfccSettings = HTK) -> Any:
    """Cepstra, energy and their derivatives: (..., samples) to (..., frames, settings.dimensions).

    `samples` is a tensor or an array at 16 kHz, or `(samples, rate)`. The result has its form.
    """
    given, rate = samples if isinstance(samples, tuple) and len(samples) == 2 else (samples, RATE)
    waves = _full_scale(given)
    if given is not samples and waves.ndim == 2 and len(waves) > waves.shape[1] > 0:  # as soundfile gives channels
        waves = waves.T
    features = with_deltas(static_features(_resampled(waves, rate), settings), settings.deltas)
    return features if isinstance(given, Tensor) else features.numpy()


def _full_scale(samples: Any) -> Tensor:
    """In float32 or float64. Integers span their type's range."""
    if not isinstance(samples, Tensor):
        array = np.asarray(samples)
        samples = (
            torch.from_numpy(np.require(array, array.dtype.type, ["C", "W"])) if array.dtype.kind in "fiu" else None
        )
    if samples is None or not samples.ndim or samples.is_complex():
        raise UserError("Give real samples as an array or a tensor, or (samples, rate).")
    if samples.is_floating_point():
        return samples if samples.dtype == torch.float64 else samples.float()
    return samples.float() / 2.0 ** (8 * samples.itemsize - 1) - float(not samples.dtype.is_signed)


def _resampled(waves: Tensor, rate: float) -> Tensor:
    if not np.isscalar(rate) or not SAMPLE_RATES[0] <= rate <= SAMPLE_RATES[1]:  # type: ignore[operator]
        raise UserError(f"Give (samples, rate), with a rate from {SAMPLE_RATES[0]:,} to {SAMPLE_RATES[1]:,} Hz.")
    if rate == RATE or not waves.numel():
        return waves
    import soxr

    columns = soxr.resample(waves.reshape(-1, waves.shape[-1]).T.numpy(force=True), rate, RATE)
    return torch.from_numpy(columns).T.reshape(*waves.shape[:-1], -1).to(waves.device)


def static_features(samples: Tensor, settings: MfccSettings) -> Tensor:
    """`mfcc` without the derivatives, made in cache-sized pieces."""
    count = settings.frames(samples.shape[-1])
    width = settings.dimensions // (settings.deltas + 1)
    streams = samples.reshape(math.prod(samples.shape[:-1]), samples.shape[-1])
    result = samples.new_empty(len(streams), count, width)

    def work(share: Sequence[Tile]) -> None:
        for sets, span in share:
            piece = streams[sets, span.start * settings.hop : (span.stop - 1) * settings.hop + settings.size]
            values = cepstra(mel_energies(power_spectra(piece, settings), settings), settings)
            result[sets, span, : values.shape[-1]] = values
            if settings.energy == "log":
                result[sets, span, -1] = log_energy(piece, settings)

    over_tiles(work, len(streams), count, settings.fft_size, samples.device, 2)
    return result.view(*samples.shape[:-1], count, width)


def power_spectra(samples: Tensor, settings: MfccSettings) -> Tensor:
    """|FFT|² of pre-emphasised Hamming frames on the 16-bit scale: (..., samples) to (..., frames, bins).

    `samples` must hold at least one frame.
    """
    size, hop, k = settings.size, settings.hop, settings.preemphasis
    window = _tables(settings, samples.device, samples.dtype)[0]
    frames = samples.unfold(-1, size, hop)
    padded = samples.new_zeros(*frames.shape[:-1], settings.fft_size)
    emphasised = torch.add(samples[..., 1:], samples[..., :-1], alpha=-k)
    torch.mul(emphasised.unfold(-1, size - 1, hop), window[1:], out=padded[..., 1:size])
    padded[..., 0] = frames[..., 0] * (window[0] * (1 - k))  # HTK looks at no sample before the frame
    parts = torch.view_as_real(torch.fft.rfft(padded)).square_()
    return parts[..., 0] + parts[..., 1]


def mel_energies(power: Tensor, settings: MfccSettings) -> Tensor:
    """Power in each triangular filter: (..., bins) to (..., filters)."""
    return product(power, _tables(settings, power.device, power.dtype)[1])


def cepstra(energies: Tensor, settings: MfccSettings) -> Tensor:
    """The liftered DCT of log max(energy, 1): (..., filters) to (..., cepstra), with c0 last if `energy` is c0."""
    return product(energies.clamp_min(1.0).log_(), _tables(settings, energies.device, energies.dtype)[2])


def log_energy(samples: Tensor, settings: MfccSettings) -> Tensor:
    """log max(Σ s², 1) of each raw frame on the 16-bit scale: (..., samples) to (..., frames)."""
    norms = torch.linalg.vector_norm(samples.unfold(-1, settings.size, settings.hop), dim=-1)
    return norms.mul_(FULL_SCALE).clamp_min_(1.0).log_().mul_(2)


def deltas(features: Tensor) -> Tensor:
    """d[t] = (c[t+1] - c[t-1] + 2 (c[t+2] - c[t-2])) / 10 along (..., frames, dims), with the ends repeated."""
    first, last = features[..., :1, :], features[..., -1:, :]
    padded = torch.cat([first, first, features, last, last], -2)
    near = padded[..., 3:-1, :] - padded[..., 1:-3, :]
    return near.add_(padded[..., 4:, :], alpha=2).sub_(padded[..., :-4, :], alpha=2).mul_(0.1)


def with_deltas(features: Tensor, orders: int) -> Tensor:
    """Append derivatives: (..., frames, dims) to (..., frames, dims · (orders + 1))."""
    parts = [features]
    for _ in range(orders):
        parts.append(deltas(parts[-1]))
    return torch.cat(parts, -1) if orders else features


@lru_cache(maxsize=16)
def _tables(settings: MfccSettings, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The window (size), the filters (bins, filters) and the liftered DCT (filters, cepstra)."""
    window = torch.hamming_window(settings.size, periodic=False, dtype=torch.float64) * FULL_SCALE

    spacing, half = RATE / settings.fft_size, settings.fft_size // 2
    bins = torch.arange(half + 1, dtype=torch.float64)[:, None]
    used = (bins >= int(settings.low / spacing + 1.5)) & (bins < int(settings.high / spacing + 0.5))  # HTK's rounding
    channels = torch.arange(1, settings.filters + 1, dtype=torch.float64)
    filters = mel_triangles(settings.fft_size, settings.filters, settings.low, settings.high) * used

    orders = torch.tensor([*range(1, settings.cepstra + 1)] + [0] * (settings.energy == "c0"), dtype=torch.float64)
    dct = torch.cos(math.pi / settings.filters * (channels[:, None] - 0.5) * orders) * math.sqrt(2 / settings.filters)
    if settings.lifter:
        dct *= 1 + settings.lifter / 2 * torch.sin(math.pi * orders / settings.lifter)
    return window.to(device, dtype), filters.to(device, dtype), dct.to(device, dtype)
