"""The tables of docs/arrays.md: the default method on the array scenes, with faults added and with arrays left out.

python tools/array_accuracy.py 'scenes=[s101,s102]'
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from hydra_launch import launch
from omegaconf import MISSING

from gpuspk.io.audio import open_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.references import load_reference
from gpuspk.io.meeting.load import Meeting, load_meeting
from gpuspk.pipelines.enroll.people import enroll
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.score.errors import score_timeline

SCENES = ("array-pair", "array-trio", "array-meeting", "array-open")


@dataclass
class Run:
    scenes: list[Path] = MISSING  # folders from make_scenes.py; figures are means over them


def zeroed(meeting: Meeting, folder: Path) -> Meeting:
    """The first channel of the first array is zeros."""
    samples = torch.cat([*open_audio(meeting.arrays[0].paths).blocks(60)], 1)
    samples[0] = 0
    write_audio(folder / "zeroed.wav", samples, "PCM_16")
    return replace(meeting, arrays=(replace(meeting.arrays[0], paths=(folder / "zeroed.wav",)), *meeting.arrays[1:]))


def rough(meeting: Meeting, seed: int) -> Meeting:
    """The first array alone, and seats that are each 30 cm off in a random direction."""
    seats = meeting.given_tracks().at(np.arange(meeting.seconds))[..., :2].nanmean(0).numpy()
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(seats))
    seats = seats + 0.3 * np.column_stack([np.cos(angles), np.sin(angles)])
    return replace(meeting, arrays=meeting.arrays[:1], tracks=None, seats=tuple(map(tuple, seats.tolist())))


def measure(root: Path, seed: int, folder: Path) -> dict[tuple[str, str], list[float]]:
    """Detection, error_full and der per scene and condition."""
    rows = {}
    bank, empty = Bank(folder / "bank", create=True), Bank(folder / "empty", create=True)
    enroll(bank, [root / "enrol-nine"])
    for scene in SCENES:
        given, reference = load_meeting(root / scene / "true-tracks.yaml"), load_reference(root / "truth", scene)
        runs = [
            ("as given", given, bank),
            ("one channel of T zeroed", zeroed(given, folder), bank),
            ("empty bank", given, empty),
        ]
        if scene == "array-trio":
            runs += [
                ("T alone", replace(given, arrays=given.arrays[:1]), bank),
                ("T alone, seats 30 cm off", rough(given, seed), bank),
            ]
        for condition, meeting, own in runs:
            timeline = identify(own, meeting)
            full, forgiving = (score_timeline(reference, timeline, *rule).figures() for rule in ((), (0.25, True)))
            rows[scene, condition] = [full["detection"], full["identification_error"], forgiving["der"]]
    return rows


ConfigStore.instance().store("run", Run)


@hydra.main(config_name="run", version_base="1.3")
def main(run: Run) -> None:
    tables = []
    for seed, root in enumerate(run.scenes):
        with tempfile.TemporaryDirectory() as folder:
            tables.append(measure(root, seed, Path(folder)))
    print("| Scene | Condition | `detection` | `error_full` | `der` | Worst `detection` |\n" + "| --- " * 6 + "|")
    for scene, condition in tables[0]:
        values = np.array([table[scene, condition] for table in tables])
        cells = [f"{value:.1f}" for value in (*values.mean(0), values[:, 0].min())]
        print(f"| `{scene}` | {condition} | {' | '.join(cells)} |")


if __name__ == "__main__":
    launch(main)
