"""Sound in shoebox rooms: impulse responses by the image method, many rooms at once."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import conv1d, normalize

from gpuspk.constants import RATE
from gpuspk.ops.array.beamform import SOUND_SPEED

ORDER = 6  # mirror images on each side along each axis; they are complete out to ORDER times the shortest side
LATE_ECHOES = 4096  # random echoes that stand for all images beyond those
OVERSAMPLING = 8
SINC_TAPS = 16  # on each side, at the output rate


def impulse_responses(
    size: Tensor, rt60: Tensor, source: Tensor, microphones: Tensor, taps: int, generator: Generator | None = None
) -> Tensor:
    """h(t) = Σ gain / r · δ(t - r / c) over the images of a source, with fractional delays.

    Early images are exact, and lose Eyring's share at each wall. Late ones come from random directions with the same
    energy, 4πc / V · 10^(-6t / rt60) a second, so the tail is diffuse across the microphones and costs the same in any
    room. Leading dimensions broadcast.

    Args:
        size: (..., 3) metres; the room spans 0 to `size`.
        rt60: (...) seconds, above 0.
        source: (..., 3).
        microphones: (..., mics, 3).
        generator: a CPU generator, so that a seed gives the same room on every device.

    Returns:
        (..., mics, taps). The direct sound has gain 1 at one metre.
    """
    batch = (size[..., 0] + rt60 + source[..., 0] + microphones[..., 0, 0]).shape  # `broadcast_shapes` loads sympy
    size, rt60, source = size[..., None, :], rt60[..., None], source[..., None, :]
    centre = microphones.mean(-2, keepdim=True)
    volume, surface = size.prod(-1), 2 * (size * size.roll(1, -1)).sum(-1)
    decay = 3 * math.log(10) / (SOUND_SPEED * rt60)  # nepers a metre
    horizon = ORDER * size.amin(-1)

    steps = torch.arange(-ORDER, ORDER + 1, device=size.device)
    cells = torch.cartesian_prod(steps, steps, steps)
    early = cells * size + torch.where(cells % 2 == 0, source, size - source)
    bounces = cells.abs().sum(-1)
    exact = ((early - centre).norm(dim=-1) < horizon) | (bounces == 0)
    early_gain = torch.exp(-decay * 4 * volume / surface * bounces) * exact

    noise = torch.randn(*batch, LATE_ECHOES, 4, generator=generator).to(size)
    span = (taps * SOUND_SPEED / RATE - horizon).clamp(min=0)
    far = horizon + span * torch.rand(*batch, LATE_ECHOES, generator=generator).to(size)
    late = centre + far[..., None] * normalize(noise[..., :3], dim=-1)
    late_gain = (
        noise[..., 3].sign() * far * torch.exp(-decay * far) * (4 * math.pi * span / volume / LATE_ECHOES).sqrt()
    )

    images = torch.cat([early.expand(*batch, -1, 3), late], -2)
    gain = torch.cat([early_gain.expand(*batch, -1), late_gain], -1)
    distance = (images[..., None, :, :] - microphones[..., None, :]).norm(dim=-1).clamp(min=0.01)
    return _pulses(distance * (RATE / SOUND_SPEED), gain[..., None, :] / distance, taps)


def _pulses(delay: Tensor, gain: Tensor, taps: int) -> Tensor:
    """Σ gain · sinc(t - delay): (..., pulses) in samples to (..., taps), by way of a finer grid."""
    length = (taps + SINC_TAPS) * OVERSAMPLING
    at = (delay * OVERSAMPLING).clamp(max=length - 2)
    index, share = at.long(), at.frac()
    fine = gain.new_zeros(*gain.shape[:-1], length)
    fine.scatter_add_(-1, index, gain * (1 - share)).scatter_add_(-1, index + 1, gain * share)
    half = SINC_TAPS * OVERSAMPLING
    t = torch.arange(-half, half + OVERSAMPLING, device=gain.device, dtype=gain.dtype) / OVERSAMPLING
    kernel = torch.sinc(t) * torch.cos(math.pi / 2 * (t / SINC_TAPS).clamp(max=1)) ** 2
    phases = fine.view(-1, taps + SINC_TAPS, OVERSAMPLING).mT
    heard = conv1d(phases, kernel.view(1, -1, OVERSAMPLING).mT, padding=SINC_TAPS)
    return heard[..., :taps].reshape(*gain.shape[:-1], taps)


def random_responses(
    count: int,
    taps: int,
    generator: Generator | None = None,
    rt60: tuple[float, float] = (0.15, 0.8),
    distance: tuple[float, float] = (0.3, 3.0),
) -> Tensor:
    """(count, taps) responses of unit energy, from a mouth to a microphone in rooms of 3 x 3 to 10 x 8 m."""

    def uniform(low: tuple[float, ...], high: tuple[float, ...]) -> Tensor:
        return torch.tensor(low).lerp(torch.tensor(high), torch.rand(count, len(low), generator=generator))

    size = uniform((3.0, 3.0, 2.4), (10.0, 8.0, 3.6))
    reverberation, apart, bearing, table, mouth = uniform(
        (rt60[0], distance[0], 0.0, 0.7, 1.05), (rt60[1], distance[1], 2 * math.pi, 1.1, 1.7)
    ).T
    microphone = size[:, :2] * uniform((0.25, 0.25), (0.75, 0.75))
    source = (microphone + torch.view_as_real(torch.polar(apart, bearing))).clamp(min=0.3).minimum(size[:, :2] - 0.3)
    source, microphone = torch.column_stack([source, mouth]), torch.column_stack([microphone, table])
    return normalize(impulse_responses(size, reverberation, source, microphone[:, None], taps, generator)[:, 0], dim=-1)


def reverberate(signals: Tensor, responses: Tensor) -> Tensor:
    """What each microphone hears of all sources together, by overlap-add.

    Args:
        signals: (..., sources, samples).
        responses: (..., sources, mics, taps).

    Returns:
        (..., mics, samples).
    """
    samples, hop = signals.shape[-1], 1 << (responses.shape[-1] - 1).bit_length()
    pieces = torch.nn.functional.pad(signals, (0, -samples % hop)).unflatten(-1, (-1, hop))
    spectra, filters = torch.fft.rfft(pieces, 2 * hop), torch.fft.rfft(responses, 2 * hop)
    heard = torch.fft.irfft(torch.einsum("...spf,...smf->...mpf", spectra, filters))
    heard[..., 1:, :hop] += heard[..., :-1, hop:]
    return heard[..., :hop].flatten(-2)[..., :samples]
