"""A simulated meeting of the bundled synthetic voices, written as ordinary files."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Tensor

from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.meeting.tracks import Tracks, write_tracks
from gpuspk.io.paths import write_text
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Turn
from gpuspk.simulation.scene import Scene, record, scan, split_sentences

VOICES = Path(__file__).parents[2] / "data" / "voices"


@cache
def sentences(voice: str) -> tuple[Tensor, ...]:
    """The talk of `voice`, a folder of VOICES."""
    return split_sentences(read_audio(VOICES / voice / "talk.opus"))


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
    audio = record(scene, sentences, generator).split([len(array) for array in scene.arrays]) if scene.arrays else ()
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
