"""Short conversations at one microphone, with who talks when, for training a segmenter."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import avg_pool1d, interpolate, one_hot

from gpuspk.constants import RATE
from gpuspk.simulation.augmentation import LEVEL, Dice, loudspeaker, record, reverberate, telephone_line

TURNS, INTERJECTIONS = 14, 6  # the most in a conversation
HOP = RATE // 200  # samples per step of the turns' envelopes
PLAYERS, NOTES = 3, 56  # of a piece of music


def converse(voices: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Voices (rooms, talkers, samples) at an RMS of 1 to recordings (rooms, samples), and who talks in each `HOP`.

    Some talkers are faint, some call in through a shared loudspeaker, and some rooms have music.
    """
    dice, (rooms, talkers, samples) = Dice(generator, voices.device), voices.shape
    talking = _turns(dice, rooms, talkers, samples // HOP)
    gains = dice.gain(-5, 5, rooms, talkers, 1) * dice.gain(-20, -5, rooms, talkers, 1).where(
        dice.chance(0.1, rooms, talkers, 1), 1
    )
    dry = voices * interpolate(avg_pool1d(talking.float(), 3, 1, 1) * gains, samples, mode="linear")
    if len(rows := dice.some(0.25, rooms)):
        both = dry[rows, 0] + dry[rows, 1]
        called = loudspeaker(telephone_line(both, generator), generator) * both.std(1, keepdim=True)
        dry[rows, 0], dry[rows, 1] = called.where(dice.chance(0.5, len(rows), 1), both), 0
    if len(rows := dice.some(0.12, rooms)):
        dry[rows, -1] += _music(dice, len(rows), samples) * dice.gain(-25, -3, len(rows), 1)
    heard = record(reverberate(dry, generator).sum(1), generator)
    if len(rows := dice.some(0.07, rooms)):
        heard[rows] = LEVEL * telephone_line(heard[rows], generator)
    return heard, talking


def _turns(dice: Dice, rooms: int, talkers: int, steps: int) -> Tensor:
    """(rooms, talkers, steps): turns that follow or overlap one another, and short interjections at any time."""
    seconds = steps * HOP / RATE
    lengths = (0.6 + 0.9 * dice.normal(rooms, TURNS)).exp()
    gaps = dice.uniform(-0.4, 0.9, rooms, 1) + 0.8 * dice.normal(rooms, TURNS)
    gaps = gaps + dice.uniform(1, 8, rooms, TURNS) * dice.chance(0.04, rooms, TURNS)
    starts = (lengths + gaps).cumsum(1) - lengths - 2
    brief = dice.uniform(0.15, 1.3, rooms, INTERJECTIONS)
    brief = brief * (dice.uniform(0, 1, rooms, INTERJECTIONS) < dice.uniform(-0.2, 1, rooms, 1))
    starts = torch.cat([starts, dice.uniform(0, seconds, rooms, INTERJECTIONS)], 1)[..., None]
    lengths = torch.cat([lengths, brief], 1)[..., None]
    present = dice.uniform(1.2, talkers, rooms, 1).ceil().where(dice.chance(0.93, rooms, 1), 1)
    who = one_hot((dice.uniform(0, 0.999, rooms, TURNS + INTERJECTIONS) * present).long(), talkers)
    times = torch.arange(steps, device=dice.device) * (HOP / RATE)
    return who.mT.float() @ ((times >= starts) & (times < starts + lengths)).float() > 0


def _music(dice: Dice, count: int, samples: int) -> Tensor:
    """(count, samples) at an RMS of about 1: a few players of random notes, rich in harmonics, that fade."""
    beats = torch.arange(samples, device=dice.device) / samples * dice.log_uniform(4, NOTES - 1, count, PLAYERS, 1)
    semitones = dice.integers(18, count, PLAYERS, NOTES) + dice.integers(34, count, PLAYERS, 1)
    phase = (65 * 2 ** (semitones / 12)).gather(2, beats.long()).double().cumsum(2).div(RATE).frac().float()
    fading = (-beats.frac() * dice.uniform(0, 5, count, PLAYERS, 1)).exp()
    phase = 2 * math.pi * phase
    return ((phase + dice.uniform(0.3, 4, count, PLAYERS, 1) * phase.sin()).sin() * fading).sum(1) * 1.5
