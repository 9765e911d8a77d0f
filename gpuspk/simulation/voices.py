"""New voices from recorded ones, for training: other pitches, vocal tracts and ways of speaking."""

import math

import torch
from torch import Generator, Tensor
from torch.fft import irfft, rfft

from gpuspk.simulation.augmentation import Dice

SIZE, HOP = 512, 128  # samples per frame, and between frames
QUEFRENCIES = 32  # cepstra of the spectral envelope: shorter than the pitch period of any voice
SHAPES = 10  # low cepstra that tell one speech sound from another


def change_speed(waves: Tensor, samples: int) -> Tensor:
    """Resample looped waves (..., any) to (..., samples). Pitch, formants and tempo all scale by the same factor."""
    return irfft(rfft(waves, norm="forward"), samples, norm="forward")


def change_tract(waves: Tensor, scale: Tensor, generator: Generator, accent: float = 1.0) -> Tensor:
    """Move the formants of waves (batch, samples) by the factors `scale` (batch), and keep the pitch.

    `accent` scales two random changes on top: formants move unevenly, and each speech sound gets its own colour. Unlike
    a fixed filter, neither can be mistaken for a microphone.
    """
    dice, count, bins = Dice(generator, waves.device), len(waves), SIZE // 2 + 1
    window = torch.hann_window(SIZE, device=waves.device)
    spectra = torch.stft(waves, SIZE, HOP, window=window, return_complex=True).mT
    magnitude = spectra.abs()
    logs = (magnitude + 1e-3 * magnitude.mean((1, 2), keepdim=True) + 1e-12).log()
    place = torch.linspace(0, 1, bins, device=waves.device)
    cosines = (math.pi * torch.arange(QUEFRENCIES, device=waves.device)[:, None] * place).cos()
    smooth = torch.linalg.pinv(cosines)
    envelope = logs @ smooth @ cosines
    for _ in range(3):  # the true envelope (Röbel and Rodet) rests on the harmonics and not between them
        envelope = logs.maximum(envelope) @ smooth @ cosines

    mel = (place * 16).log1p() / math.log(17)
    shapes = (math.pi * torch.arange(1, SHAPES + 1, device=waves.device)[:, None] * mel).cos()
    strength = accent * dice.uniform(0, 1, count, 1)
    uneven = (0.035 * strength * dice.normal(count, 5) @ shapes[:5]).exp()
    source = (place / (scale[:, None] * uneven)).clamp_max(1)[:, None].expand_as(envelope) * (bins - 1)
    below = source.long().clamp_max(bins - 2)
    moved = envelope.gather(2, below).lerp(envelope.gather(2, below + 1), source - below)

    sounds = envelope @ torch.linalg.pinv(shapes)
    sounds = (sounds - sounds.mean(1, keepdim=True)) / sounds.std(1, keepdim=True).clamp_min(1e-6)
    colour = sounds.tanh() @ (0.07 * strength[..., None] * dice.normal(count, SHAPES, SHAPES)) @ shapes
    changed = spectra * (moved - envelope + colour).clamp(-4, 4).exp()
    return torch.istft(changed.mT, SIZE, HOP, window=window, length=waves.shape[1])
