"""Data augmentation: clean speech as it would come out of random rooms, noises, microphones and codecs.

The rooms are statistical (direct sound, early reflections, a tail that decays at another rate in each band). They cover
far more than the shoeboxes of `simulation.shoebox`, whose walls treat all frequencies alike. Nothing here uses
recorded sound.

Random numbers are drawn on the generator's device, so a CPU generator gives the same audio on every device, and one on
the waves' own device is fastest.
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import interpolate, normalize, pad

from gpuspk.constants import RATE
from gpuspk.ops.filters import bin_hertz, high_pass_gain, low_pass_gain

LEVEL = 0.05  # RMS of what `record` gives
TAPS = 16_384  # of a room's impulse response
REFLECTIONS = 12  # early ones, within 40 ms
BANDS = 6  # with a reverberation time of their own
RIPPLES = 16  # cosines on the mel scale that make up a random frequency response
EVENT_HOP = 64  # samples per step of the envelope of impulsive noise


@dataclass(frozen=True)
class Dice:
    """Random tensors from `generator`, delivered on `device`."""

    generator: Generator
    device: torch.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        drawn = torch.empty(shape, device=self.generator.device).uniform_(low, high, generator=self.generator)
        return drawn.to(self.device)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device).to(self.device)

    def integers(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self.generator, device=self.generator.device).to(self.device)

    def chance(self, share: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < share

    def gain(self, low: float, high: float, *shape: int) -> Tensor:
        """Amplitudes, uniform between two levels in dB."""
        return 10 ** (self.uniform(low, high, *shape) / 20)

    def some(self, share: float, count: int) -> Tensor:
        """The indices below `count` that are drawn, each with the chance `share`."""
        return self.chance(share, count).nonzero()[:, 0]


def degrade(waves: Tensor, generator: Generator, telephone: bool = False) -> Tensor:
    """Each wave (..., samples) in a room, noise and channel of its own: same shape and timing, at an RMS of `LEVEL`.

    With `telephone`, half are recorded off the line, and half are played through a loudspeaker into a noisy room.
    Babble is made from the other waves of the batch.
    """
    if not waves.numel():
        return waves.clone()
    dice, rows = Dice(generator, waves.device), waves.reshape(-1, waves.shape[-1]).float()
    played = dice.chance(0.5, len(rows), 1)
    if telephone:
        rows = loudspeaker(telephone_line(rows, generator), generator).where(played, rows)
    rows = record(reverberate(rows[:, None], generator)[:, 0], generator)
    if telephone:
        rows = rows.where(played, LEVEL * telephone_line(rows, generator))
    return rows.reshape(waves.shape).to(waves.dtype)


def reverberate(waves: Tensor, generator: Generator) -> Tensor:
    """(rooms, talkers, samples): each talker from a seat of their own in the room, as loud as they were."""
    responses = room_responses(waves.shape[0], waves.shape[1], Dice(generator, waves.device))
    size = _fft_size(waves.shape[-1] + TAPS)
    return _filtered(waves, rfft(responses, size), size) * _rms(waves)


def room_responses(rooms: int, seats: int, dice: Dice) -> Tensor:
    """(rooms, seats, TAPS), with the direct sound at the first tap. One room in eight has close microphones."""
    seconds, hertz = torch.arange(TAPS, device=dice.device) / RATE, bin_hertz(TAPS, dice.device)
    centres = torch.linspace(0, 1, BANDS, device=dice.device)[:, None]
    bands = (1 - (_mel(hertz) - centres).abs() * (BANDS - 1)).clamp_min(0)
    slope = dice.uniform(-1.2, 0.2, rooms, 1, 1, 1) * (centres - 0.3)
    rt60 = dice.log_uniform(0.15, 1.2, rooms, 1, 1, 1) * (slope + 0.15 * dice.normal(rooms, 1, BANDS, 1)).exp()
    noise = irfft(rfft(dice.normal(rooms, seats, 1, TAPS)) * bands)
    onset = (seconds / dice.uniform(0.002, 0.03, rooms, seats, 1)).clamp_max(1)
    tail = normalize((noise * (-math.log(1000) * seconds / rt60).exp()).sum(2) * onset, dim=-1)

    delays = dice.log_uniform(0.0005, 0.04, rooms, seats, REFLECTIONS)
    gains = dice.normal(rooms, seats, REFLECTIONS) * (-delays / 0.04).exp()
    early = normalize(torch.zeros_like(tail).scatter_add_(-1, (delays * RATE).long(), gains), dim=-1)
    echoes = normalize(tail + early * dice.uniform(0.1, 1.1, rooms, seats, 1), dim=-1)

    wet = dice.gain(-8, 7, rooms, 1, 1) * dice.gain(-5, 5, rooms, seats, 1)  # the inverse direct-to-reverberant ratio
    wet = dice.gain(-35, -12, rooms, 1, 1).where(dice.chance(1 / 8, rooms, 1, 1), wet)
    facing = 10 ** (dice.uniform(-8, 2, rooms, seats, 1) * _mel(hertz) ** 2 / 20)  # a mouth beams its treble forward
    colour = _colours(dice, hertz, 2.0, rooms, 1) * _colours(dice, hertz, 1.5, rooms, seats)
    spectrum = facing + wet * colour * rfft(echoes)
    # Filters without phase ring before the first tap, which comes round to the last ones.
    return irfft(spectrum) * (seconds < 0.95 * TAPS / RATE)


def record(waves: Tensor, generator: Generator) -> Tensor:
    """(batch, samples) with noise, through a microphone and at times a codec, at an RMS of `LEVEL`."""
    dice, (count, samples) = Dice(generator, waves.device), waves.shape
    size = _fft_size(samples + 1024)
    hertz, speech = bin_hertz(size, waves.device), _unit(waves)
    heard = speech + _steady_noise(dice, count, size)[:, :samples]
    if len(rows := dice.some(0.3, count)):
        heard[rows] += _impulses(dice, len(rows), size)[:, :samples] * dice.gain(-28, -8, len(rows), 1)
    if len(rows := dice.some(0.15, count)):
        heard[rows] += _babble(dice, speech, len(rows)) * dice.gain(-28, -11, len(rows), 1)

    top = dice.uniform(3800, 7600, count, 1).where(dice.chance(0.15, count, 1), 2.0 * RATE)
    response = _colours(dice, hertz, 4.0, count) * high_pass_gain(hertz, dice.log_uniform(20, 250, count, 1), 2)
    response = response * low_pass_gain(hertz, top, dice.uniform(4, 30, count, 1))
    heard = _filtered(heard, response, size)
    if len(rows := dice.some(0.08, count)):
        heard[rows] = _saturated(dice, heard[rows])
    if len(rows := dice.some(0.3, count)):
        heard[rows] = _coded(dice, heard[rows])
    return LEVEL * _unit(heard)


def telephone_line(waves: Tensor, generator: Generator) -> Tensor:
    """(batch, samples) in a band of about 300 to 3400 Hz, with the noise of companding, at an RMS of 1."""
    dice, (count, samples) = Dice(generator, waves.device), waves.shape
    size = _fft_size(samples + 1024)
    hertz = bin_hertz(size, waves.device)
    band = high_pass_gain(hertz, dice.uniform(220, 340, count, 1), dice.uniform(4, 8, count, 1))
    band = band * low_pass_gain(hertz, dice.uniform(3300, 3600, count, 1), dice.uniform(12, 30, count, 1))
    rough = waves * (1 + dice.gain(-45, -22, count, 1) * dice.normal(count, samples))
    return _filtered(rough, band, size)


def loudspeaker(waves: Tensor, generator: Generator) -> Tensor:
    """(batch, samples) from a small loudspeaker, at an RMS of 1."""
    dice, (count, samples) = Dice(generator, waves.device), waves.shape
    size = _fft_size(samples + 1024)
    driven = _saturated(dice, _unit(waves)).where(dice.chance(0.3, count, 1), waves)
    return _filtered(driven, _colours(dice, bin_hertz(size, waves.device), 2.5, count), size)


def _steady_noise(dice: Dice, count: int, size: int) -> Tensor:
    """Hiss, rumble and hum, (count, size), for speech at an RMS of 1."""
    hertz = bin_hertz(size, dice.device)
    hiss = (hertz + dice.log_uniform(50, 600, count, 1)) ** dice.uniform(-1.3, 0.1, count, 1)
    rumble = low_pass_gain(hertz, dice.log_uniform(50, 250, count, 1), dice.uniform(2, 6, count, 1))
    mains = dice.log_uniform(50, 400, count, 1)
    hum = (((hertz + mains / 2) % mains - mains / 2).abs() < 1) * _colours(dice, hertz, 8.0, count) / (hertz + mains)
    parts = (
        _unit(hiss * _colours(dice, hertz, 3.0, count)) * dice.gain(-42, -7, count, 1),
        _unit(rumble) * dice.gain(-10, 20, count, 1) * dice.chance(0.25, count, 1),
        _unit(hum) * dice.gain(-35, -12, count, 1) * dice.chance(0.12, count, 1),
    )
    return irfft(rfft(dice.normal(count, size)) * torch.stack(parts).square().sum(0).sqrt(), size)


def _impulses(dice: Dice, count: int, size: int) -> Tensor:
    """Clicks, knocks and ringing bursts, (count, size), at an RMS of 1 if there are any."""
    steps, hertz = size // EVENT_HOP, bin_hertz(size, dice.device)
    rate = dice.log_uniform(0.3, 6, count, 1) * (EVENT_HOP / RATE)
    onsets = (dice.uniform(0, 1, count, steps) < rate) * dice.gain(-15, 0, count, steps)
    decay = (-torch.arange(steps, device=dice.device) / dice.log_uniform(1, 50, count, 1)).exp()
    envelope = irfft(rfft(onsets) * rfft(decay), steps)
    ringing = 1 + 10 * (_mel(hertz) * dice.uniform(10, 60, count, 1)).sin() ** 200 * dice.chance(0.5, count, 1)
    sound = irfft(rfft(dice.normal(count, size)) * _colours(dice, hertz, 9.0, count) * ringing, size)
    return _unit(sound * interpolate(envelope[:, None], size, mode="linear")[:, 0])


def _babble(dice: Dice, speech: Tensor, count: int) -> Tensor:
    """Six rows of `speech` at once, each from a random place: (count, samples)."""
    samples = speech.shape[1]
    windows = speech.repeat(1, 2).unfold(1, samples, 1)
    return _unit(windows[dice.integers(len(speech), count, 6), dice.integers(samples, count, 6)].sum(1))


def _saturated(dice: Dice, waves: Tensor) -> Tensor:
    limit = dice.uniform(2, 8, len(waves), 1)
    return (waves / limit).tanh() * limit


def _coded(dice: Dice, waves: Tensor) -> Tensor:
    """What codecs and noise suppressors do: coarse magnitudes, holes where a frame is weak, and a gated floor."""
    count, samples = waves.shape
    window = torch.hann_window(512, device=waves.device)
    spectra = torch.stft(pad(waves, (0, 512)), 512, 256, window=window, return_complex=True)
    power = spectra.abs().square() + 1e-12
    floor = power[..., ::4].sort(-1).values[..., power.shape[-1] // 20, None] * dice.gain(0, 24, count, 1, 1)
    gate = (power / (power + floor)).maximum(dice.gain(-25, 0, count, 1, 1))
    audible = power > power.mean(1, keepdim=True) * dice.gain(-60, -28, count, 1, 1) ** 2
    coarse = (dice.uniform(0, 0.35, count, 1, 1) * dice.normal(*power.shape)).exp()
    return torch.istft(spectra * (gate * coarse * (0.1 + 0.9 * audible)), 512, 256, window=window)[:, :samples]


def _colours(dice: Dice, hertz: Tensor, decibels: float, *shape: int) -> Tensor:
    """Random smooth frequency responses (*shape, bins), whose tilt has a scale of about `decibels`."""
    ripples = torch.arange(1.0, RIPPLES + 1, device=dice.device)
    weights = dice.normal(*shape, RIPPLES) * dice.uniform(0.2, 1.4, *shape, 1) * (decibels / 20) / ripples**0.8
    return 10 ** (weights @ (math.pi * ripples[:, None] * _mel(hertz)).cos())


def _filtered(waves: Tensor, response: Tensor, size: int) -> Tensor:
    """(..., samples) through a frequency response of an FFT of `size`, at an RMS of 1."""
    return _unit(irfft(rfft(waves, size) * response, size)[..., : waves.shape[-1]])


def _mel(hertz: Tensor) -> Tensor:
    """From 0 to 1."""
    return (hertz / 500).log1p() / math.log1p(RATE / 2 / 500)


def _fft_size(samples: int) -> int:
    """The least size with only small prime factors that holds `samples`."""
    step = max(1 << (samples - 1).bit_length() >> 3, EVENT_HOP)
    return -(-samples // step) * step


def _rms(waves: Tensor) -> Tensor:
    return torch.linalg.vector_norm(waves, dim=-1, keepdim=True) / math.sqrt(waves.shape[-1])


def _unit(waves: Tensor) -> Tensor:
    return waves / _rms(waves).clamp_min(1e-12)
