"""Bring a faint talker up toward a loud one, since a VAD takes what is far below its neighbours for noise."""

import torch
from torch import Tensor

from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.ops.sliding import moving_max, moving_mean
from gpuspk.ops.tiles import product

NEAR, AROUND = 7, 100  # frames on each side that give a sound's own level, and the loudest and faintest around it
BELOW_PEAK, ABOVE_FLOOR = 15.0, 10.0  # dB: where a faint sound is brought to, and from where it is more than noise
FAINT, LOUD = 10.0, 20.0  # dB: the gain from which a frame is clearly faint, and how far the loud ones reach down
REACH, LEAST = 600, 80  # frames on each side, and how many of them must be faint speech to show a faint talker


def frame_levels(wave: Tensor) -> Tensor:
    """In dB, for each frame of (samples)."""
    return 10 * moving_mean(wave.view(-1, STEP).square().mean(1), 1).clamp_min(1e-20).log10()


def faint_gains(levels: Tensor) -> Tensor:
    """The gain in dB for each frame. It is 0 unless something within 5 s is far louder."""
    own = moving_max(levels, NEAR).maximum(ABOVE_FLOOR - moving_max(-levels, AROUND))
    return (moving_max(levels, AROUND) - BELOW_PEAK - own).clamp(0, 40)


def near_faint_talker(gains: Tensor, speech: Tensor) -> Tensor:
    """(frames): whether someone says more than a few words around here that need `gains`, by the log-odds `speech`."""
    heard = ((gains > FAINT) & (speech > 0)).float()
    return moving_mean(heard, REACH) * min(len(heard), 2 * REACH + 1) >= LEAST


def is_faint(levels: Tensor) -> Tensor:
    return levels <= moving_max(levels, REACH) - LOUD


def amplified(wave: Tensor, gains: Tensor) -> Tensor:
    """With the factor of each frame interpolated linearly between their middles."""
    factors = 10 ** (moving_mean(gains, 2) / 20)
    around = torch.cat([factors[:1], factors, factors[-1:]]).unfold(0, 3, 1)
    times = (torch.arange(STEP, device=wave.device) + 0.5) / STEP - 0.5
    triangles = torch.stack([(-times).relu(), 1 - times.abs(), times.relu()])
    return product(around, triangles).flatten().mul_(wave)


def heeding(speech: Tensor, faint: Tensor) -> Tensor:
    """The opinions (frames, opinions), with the first raised to `faint`, the log-odds of a faint talker."""
    return torch.cat([speech[:, :1].maximum(faint[:, None]), speech[:, 1:]], 1)
