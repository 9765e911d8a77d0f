"""Whole runs of `identify` on decoded audio with nobody enrolled, for `check_gpu.py`. The voices are the demo's."""

import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.meeting.load import Array, Meeting
from gpuspk.io.sources import Source, resolve_source
from gpuspk.io.timeline import Timeline
from gpuspk.pipelines.identify import decide
from gpuspk.pipelines.methods import choose_method
from gpuspk.settings import Settings, Sizes
from tools.gpu_stages import ARRAYS, microphones, noise

CHECKOUT = Path(__file__).resolve().parents[1]
DECODED = CHECKOUT / "voices.safetensors"  # in a packed checkout, for machines that cannot decode Opus
SEATS = ((3.0, 1.8, 1.2), (4.5, 4.2, 1.2), (6.0, 1.8, 1.2), (7.2, 3.0, 1.2))
GPU_SIZES = Sizes(600, 60)  # as conf/sizes/gpu.yaml, which takes Hydra to read
SOUND = 343.0  # m/s


@cache
def voices() -> dict[str, Tensor]:
    if DECODED.exists():
        return {name: talk.float() for name, talk in load_file(DECODED).items()}
    return {path.parent.name: read_audio(path) for path in sorted(CHECKOUT.glob("gpuspk/data/voices/*/talk.opus"))}


def conversation(seconds: int) -> Tensor:
    """(people, samples): turns of 3 to 9 s, half a second apart."""
    talks, draw, start = [*voices().values()], random.Random(0), 0
    tracks = torch.zeros(len(talks), seconds * RATE)
    while start < tracks.shape[1]:
        person, length = draw.randrange(len(talks)), min(draw.randrange(3 * RATE, 9 * RATE), tracks.shape[1] - start)
        tracks[person, start : start + length] = talks[person][draw.randrange(len(talks[person]) - length) :][:length]
        start += length + RATE // 2
    return tracks


def one_microphone(seconds: int) -> Source:
    return resolve_source((conversation(seconds).sum(0) + 1e-3 * noise(seconds * RATE), RATE))


def two_channels(seconds: int) -> Source:
    return resolve_source((conversation(seconds).unflatten(0, (2, -1)).sum(1) + 1e-3 * noise(2, seconds * RATE), RATE))


def arrays(seconds: int) -> Source:
    """58 microphones in 16 bits, in a room with no echo."""
    tracks, hiss, heard = conversation(seconds), 1e-3 * noise(seconds * RATE), []
    for number, count in enumerate(ARRAYS):
        places = microphones(count, number)
        delays = (torch.cdist(places, torch.tensor(SEATS)) * RATE / SOUND).round().int().tolist()
        mixes = (sum(map(torch.roll, tracks, own), hiss.roll(RATE * sum(own))) for own in delays)
        samples = torch.stack([(mix * 2**14).short() for mix in mixes])
        heard.append(
            Array(str(number), places, "ds" if number else "lcmv", 0.0, (Path("audio"),), None, (samples, RATE))
        )
    return Meeting("arrays", Path("audio"), tuple(heard), seats=SEATS)


class Run(NamedTuple):
    source: Callable[[int], Source]
    models: str
    seconds: int  # that are timed
    target: float | None  # seconds for an hour on an H100


RUNS = {
    "An hour of one microphone": Run(one_microphone, "pretrained", 3600, 2.0),
    "An hour of one microphone, built-in models": Run(one_microphone, "builtin", 3600, None),
    "An hour of two separate channels": Run(two_channels, "pretrained", 3600, None),
    "An hour of 58 channels": Run(arrays, "pretrained", 600, 10.0),
}


def identified(source: Source, models: str, device: torch.device) -> Timeline:
    settings = Settings(device=str(device), models=models, sizes=GPU_SIZES if device.type == "cuda" else Sizes())
    no_bank: Any = None  # reading one takes pydantic, and with nobody enrolled it is not opened
    return decide(choose_method(source, settings).gather(no_bank, source, (), settings), settings)


def disagreement(first: Timeline, second: Timeline) -> float:
    """The share of the second one's talk that the two give differently. Voices are numbered as they first talk."""
    one, other = (
        {(turn.speaker, tick) for turn in own.turns for tick in range(round(100 * turn.start), round(100 * turn.end))}
        for own in (first, second)
    )
    return len(one ^ other) / len(other) if other else float("nan")
