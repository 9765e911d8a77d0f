"""Simulated meetings: the bundled synthetic voices in a shoebox room, heard by arrays and seen by laser scanners."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Generator, Tensor

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.meeting.tracks import Tracks, write_tracks
from gpuspk.io.paths import write_text
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Turn
from gpuspk.simulation.raycast import cast
from gpuspk.simulation.shoebox import impulse_responses, reverberate

VOICES = Path(__file__).parents[1] / "data" / "voices"
NOISE = 0.004  # RMS of a fan at one metre; the voices have 0.08
GAIN = 0.4


@dataclass(frozen=True)
class Actor:
    """A person, who is present from the first way point to the last, and talks only while at rest."""

    voice: str  # a folder of VOICES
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


@cache
def sentences(voice: str) -> tuple[Tensor, ...]:
    """A voice's talk, split at its long pauses, with each pause cut to 0.12 s."""
    frames = read_audio(VOICES / voice / "talk.opus").unfold(0, 160, 160)
    (kept,) = (torch.max_pool1d(frames.std(1)[None], 13, 1, 6)[0] > 0.004).nonzero(as_tuple=True)
    return frames[kept].flatten().tensor_split(160 * ((kept.diff() > 25).nonzero()[:, 0] + 1))


def hear(scene: Scene, generator: Generator) -> Tensor:
    """(mics, samples) of all arrays: the actors, a fan and each microphone's own noise."""
    samples, size = round(scene.seconds * RATE), torch.tensor(scene.room)
    fan = torch.randn(samples + 7, generator=generator).unfold(0, 8, 1).sum(1) * NOISE / 8**0.5
    sources = {tuple((size * torch.tensor([0.1, 0.85, 0.9])).tolist()): fan}
    for actor in scene.actors:
        (when, *axes), speech, used = zip(*actor.path, strict=True), torch.cat(sentences(actor.voice)), 0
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
    heard = reverberate(torch.stack([*sources.values()]), responses)
    return GAIN * (heard + NOISE / 20 * torch.randn(heard.shape, generator=generator))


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


def write_meeting(scene: Scene, folder: Path, name: str = "meeting") -> Path:
    """Write NAME.yaml, its recordings and `reference/`. Positions come from the scanners, or else from the truth."""
    generator, reference = torch.Generator().manual_seed(scene.seed), folder / "reference"
    times = torch.arange(math.floor(scene.seconds * 10) + 1).double() / 10
    people = [str(index) for index in range(len(scene.actors))]
    write_tracks(reference / f"{name}.tracks.csv", Tracks.from_grid(times, people, scene.places(times)))
    rows = sorted((*turn, index, actor.voice) for index, actor in enumerate(scene.actors) for turn in actor.turns)
    write_table(reference / f"{name}.activity.csv", ("start", "end", "person", "speaker"), rows)
    write_rttm(reference / f"{name}.rttm", name, [Turn(start, end, voice) for start, end, _, voice in rows])
    write_text(reference / f"{name}.uem", f"{name} 1 0 {scene.seconds}\n")

    arrays, lasers = [], []
    audio = hear(scene, generator).split([len(array) for array in scene.arrays]) if scene.arrays else ()
    for index, (microphones, samples) in enumerate(zip(scene.arrays, audio, strict=True)):
        write_audio(path := folder / f"array{index}.wav", samples, "PCM_16")
        arrays.append({"audio": path.name, "microphones": microphones.double().round(decimals=4).tolist()})
    for index, scanner in enumerate(scene.scanners):
        np.savez(path := folder / f"laser{index}.npz", allow_pickle=False, **scan(scene, scanner, generator))
        lasers.append({"scans": path.name, "position": [*scanner.position], "heading_degrees": scanner.heading_degrees})
    positions = {"lasers": lasers} if lasers else {"tracks": f"reference/{name}.tracks.csv"}
    text = yaml.safe_dump({"name": name, "arrays": arrays, **positions}, default_flow_style=None, sort_keys=False)
    write_text(path := folder / f"{name}.yaml", text)
    return path
