"""Near-field beamformers. Spectra are (..., bins, mics, frames); steering and weights are (..., bins, people, mics).

A stream is y = wᴴx. A person who is absent (a NaN position) has a steering vector of zeros and a silent stream.
"""

import math

import torch
from torch import Tensor

SOUND_SPEED = 343.0  # metres a second
DEAD = 0.01  # a microphone with less than this share of the median power hears nothing


def steering(positions: Tensor, microphones: Tensor, frequencies: Tensor) -> Tensor:
    """The direct path's phase at each microphone: a = exp(-2πi f (r - r₁) / c), r being the distance to the mouth.

    Args:
        positions: (..., people, 3), metres.
        microphones: (mics, 3), metres.
        frequencies: (bins,), hertz: `torch.fft.rfftfreq(size, 1 / rate)`.

    Returns:
        (..., bins, people, mics), of unit modulus, so a stream is in time with the first microphone.
    """
    distances = torch.linalg.vector_norm(positions[..., None, :, None, :] - microphones, dim=-1).float()
    paths = distances - distances[..., :1]
    phases = paths.nan_to_num() * (frequencies[:, None, None] * (-2 * math.pi / SOUND_SPEED))
    present = paths.isfinite()
    return torch.complex(phases.cos() * present, phases.sin_() * present)


def beamform(spectra: Tensor, weights: Tensor) -> Tensor:
    """y = wᴴx: (..., bins, mics, frames) and (..., bins, people, mics) -> (..., bins, people, frames)."""
    return weights.conj_physical() @ spectra


def delay_and_sum(spectra: Tensor, steering: Tensor) -> Tensor:
    """Align the microphones on each person and average them: y = aᴴx / M. Shapes are those of `beamform`."""
    return beamform(spectra, steering / spectra.shape[-2])


def covariance(spectra: Tensor) -> Tensor:
    """The mean of x xᴴ over frames: (..., bins, mics, frames) -> (..., bins, mics, mics), in double precision."""
    spectra = spectra.to(torch.complex128)
    return spectra @ spectra.mH / spectra.shape[-1]


def dead_microphones(power: Tensor) -> Tensor:
    """Which microphones are 20 dB below those that work, taken to be the loudest quarter or more. Both (..., mics)."""
    mics = power.shape[-1]
    return power < DEAD * power.topk(math.ceil(mics / 4)).values[..., -1:]


def noise_precision(noise: Tensor, loading: float = 0.0, dead: Tensor | None = None) -> Tensor:
    """Γ⁻¹ among the microphones that work, and zero for the rest. Computed once, it serves every position.

    A dead microphone looks free of noise, so a plain inverse would give it all the weight.

    Args:
        noise: Γ, (bins, mics, mics).
        loading: added to the diagonal, as a share of each bin's mean power.
        dead: (..., mics), microphones to leave out besides those that are dead in Γ.

    Returns:
        (..., bins, mics, mics), in double precision.
    """
    noise = noise.to(torch.complex128)
    power = noise.diagonal(dim1=-2, dim2=-1).real
    out = dead_microphones(power.sum(0))
    live = ~(out if dead is None else out | dead)
    pairs = live[..., None, :, None] & live[..., None, None, :]
    floor = (loading + 1e-9) * power.mean(-1, keepdim=True) + 1e-20  # twin channels and digital silence are singular
    return torch.linalg.inv_ex(noise * pairs + torch.diag_embed(floor.expand_as(power))).inverse * pairs


def lcmv(steering: Tensor, precision: Tensor, power: Tensor) -> Tensor:
    """Unit gain toward each person at the least noise and interference: wᵢ = Kᵢ⁻¹aᵢ / aᵢᴴKᵢ⁻¹aᵢ.

    Kᵢ = Γ + Σⱼ σⱼ² aⱼaⱼᴴ over j ≠ i. Adding the term j = i only scales Kᵢ⁻¹aᵢ, so one K = Γ + ASAᴴ serves everyone, and
    by Woodbury's identity K⁻¹A = Γ⁻¹A (I + SG)⁻¹ with G = AᴴΓ⁻¹A: one system of people x people per bin.

    Args:
        steering: (..., bins, people, mics).
        precision: Γ⁻¹, (..., bins, mics, mics), from `noise_precision`.
        power: σ², (..., bins, people). Its leading axes broadcast with those of `steering`.

    Returns:
        (..., bins, people, mics), for `beamform`.
    """
    vectors = steering.to(precision.dtype)
    whitened = torch.einsum("...fmn,...fpn->...fpm", precision, vectors)  # rows of (Γ⁻¹A)ᵀ
    gram = whitened @ vectors.mH  # Gᵀ
    system = gram * power[..., None, :]
    system.diagonal(dim1=-2, dim2=-1).add_(1)
    mixing = torch.linalg.inv_ex(system).inverse
    gain = (mixing * gram.mT).sum(-1, keepdim=True).real
    return ((mixing * gain.clamp_min(1e-100).reciprocal() * (gain > 0)) @ whitened).to(steering.dtype)
