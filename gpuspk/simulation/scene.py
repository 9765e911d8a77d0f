"""Simulated meetings: voices in a shoebox room, recorded by arrays and seen by laser scanners."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from gpuspk.constants import RATE
from gpuspk.simulation.raycast import cast
from gpuspk.simulation.shoebox import impulse_responses, reverberate

NOISE = 0.004  # RMS of a fan at one metre; the voices have 0.08
GAIN = 0.4

Sentences = Callable[[str], Sequence[Tensor]]  # what each voice has to say


@dataclass(frozen=True)
class Actor:
    """A person, who is present from the first way point to the last, and talks only while at rest."""

    voice: str
    path: tuple[tuple[float, float, float], ...]  # time, x, y
    turns: tuple[tuple[float, float], ...] = ()  # start, end; filled with the voice's sentences, pauses cut out
    mouth_height: float = 1.2
    torso: tuple[float, float] = (0.14, 0.21)  # half its depth, and half its width
    sway: float = 0.012  # metres


@dataclass(frozen=True)
class Scanner:
    """A laser scanner."""

    position: tuple[float, float]
    heading_degrees: float
    rate: float = 25.0  # scans a second
    view_degrees: float = 180.0
    beams: int = 361
    noise: float = 0.012  # metres


@dataclass(frozen=True)
class Scene:
    """All that a simulated meeting is made from. People face the middle of the room."""

    seconds: float
    actors: tuple[Actor, ...]
    arrays: tuple[Tensor, ...] = ()  # each (mics, 3)
    scanners: tuple[Scanner, ...] = ()
    furniture: tuple[tuple[float, float, float, float, float], ...] = ()  # ellipses, as `cast` takes them
    room: tuple[float, float, float] = (6.0, 5.0, 2.7)
    rt60: float = 0.3
    seed: int = 0

    def places(self, times: Tensor) -> Tensor:
        """Torso centres (T, P, 2), NaN while a person is out of the room."""
        places = torch.empty(len(times), len(self.actors), 2)
        for index, actor in enumerate(self.actors):
            when, *axes = zip(*actor.path, strict=True)
            path = torch.tensor(np.array([np.interp(times.numpy(), when, axis, np.nan, np.nan) for axis in axes])).T
            places[:, index] = path + actor.sway * (times[:, None] * torch.tensor([1.1, 0.7]) + 2 * index).sin()
        return places


def ring(centre: tuple[float, float, float], radius: float, count: int) -> Tensor:
    """(count, 3) microphones on a level circle."""
    angles = torch.arange(count) * 2 * math.pi / count
    return torch.tensor(centre) + radius * torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)


def split_sentences(talk: Tensor) -> tuple[Tensor, ...]:
    """One voice's talk (samples), split at its long pauses, with each pause cut to 0.12 s."""
    frames = talk.unfold(0, 160, 160)
    (kept,) = (torch.max_pool1d(frames.std(1)[None], 13, 1, 6)[0] > 0.004).nonzero(as_tuple=True)
    return frames[kept].flatten().tensor_split(160 * ((kept.diff() > 25).nonzero()[:, 0] + 1))


def record(scene: Scene, sentences: Sentences, generator: Generator) -> Tensor:
    """(mics, samples) of all arrays: the actors, a fan and each microphone's own noise."""
    samples, size = round(scene.seconds * RATE), torch.tensor(scene.room)
    fan = torch.randn(samples + 7, generator=generator).unfold(0, 8, 1).sum(1) * NOISE / 8**0.5
    sources = {tuple((size * torch.tensor([0.1, 0.85, 0.9])).tolist()): fan}
    for actor in scene.actors:
        (when, *axes), speech, used = zip(*actor.path, strict=True), torch.cat([*sentences(actor.voice)]), 0
        for start, end in actor.turns:
            seat = torch.tensor([np.interp(start, when, axis) for axis in axes]).float()
            ahead = seat + 0.1 * torch.nn.functional.normalize(size[:2] / 2 - seat, dim=0)
            signal = sources.setdefault((*ahead.tolist(), actor.mouth_height), torch.zeros(samples))
            turn = signal[round(start * RATE) : round(end * RATE)]
            index = torch.arange(len(turn))
            turn += speech[(used + index) % len(speech)] * (index.minimum(index.flip(0)) / 160).clamp(max=1)
            used += len(turn)
    microphones, taps = torch.cat(scene.arrays), max(1024, round(0.8 * scene.rt60 * RATE))
    responses = impulse_responses(
        size, torch.tensor(scene.rt60), torch.tensor([*sources]), microphones, taps, generator
    )
    mixed = reverberate(torch.stack([*sources.values()]), responses)
    return GAIN * (mixed + NOISE / 20 * torch.randn(mixed.shape, generator=generator))


def scan(scene: Scene, scanner: Scanner, generator: Generator) -> dict[str, np.ndarray]:
    """`times`, `angles` and `ranges`, with noise and one lost echo in a hundred."""
    times = torch.arange(math.floor(scene.seconds * scanner.rate) + 1).double() / scanner.rate
    angles = torch.linspace(-0.5, 0.5, scanner.beams) * math.radians(scanner.view_degrees)
    room, places = torch.tensor(scene.room[:2]), scene.places(times)
    facing = torch.view_as_complex(room / 2 - places).angle()[..., None]
    torsos = torch.tensor([actor.torso for actor in scene.actors]).view(-1, 2).expand(len(times), -1, -1)
    furniture = torch.tensor([(math.nan,) * 5, *scene.furniture]).expand(len(times), -1, -1)
    things = torch.cat([torch.cat([places, facing, torsos], -1), furniture], 1)
    origin, bearings = torch.tensor(scanner.position), angles + math.radians(scanner.heading_degrees)
    ranges = torch.cat([cast(origin, bearings, room, part) for part in things.split(64)])
    ranges += scanner.noise * torch.randn(ranges.shape, generator=generator)
    ranges[torch.rand(ranges.shape, generator=generator) < 0.01] = math.inf
    return {"times": times.numpy(), "angles": angles.numpy(), "ranges": ranges.numpy()}
