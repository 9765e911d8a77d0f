"""The tables of docs/accuracy.md: the default method at one microphone.

    python tools/accuracy.py pretrained|builtin FOLDERS...

Each folder comes from make_meetings.py or make_scenes.py, and is scored by their own scorers. Figures are pooled within
a folder, and their mean is taken over folders. The real AMI clips are always measured.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np
import torch
from labelled import is_right, recordings, who_talks

import gpuspk
from gpuspk import Bank, Settings, Timeline, Turn
from gpuspk.constants import RATE
from gpuspk.io.audio import write_audio
from gpuspk.io.labels.references import load_reference
from gpuspk.models.segmentation.segmenter import STEP, frame_total
from gpuspk.pipelines.score.errors import Score, score_timeline

SHARED = Path(__file__).resolve().parents[2] / "shared"
AMI = SHARED / "data" / "ami" / "reference.rttm"
CONFIDENCES = (0, 0.5, 0.7, 0.85, 0.95, 1.01)

Figures = Iterator[tuple[str, float]]


def shared_tool(name: str) -> ModuleType:
    sys.path.append(str(SHARED / "tools"))
    return import_module(name)


class Measures:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings, self.scratch = settings, scratch
        self.turns: list[tuple[float, bool]] = []  # the confidence of each turn of the meetings, and if it is right

    def bank(self, name: str, *audio: Path, labels: Path | None = None) -> Bank:
        gpuspk.enroll(bank := Bank(self.scratch / name, create=True), audio, labels=labels, settings=self.settings)
        return bank

    def identify(self, bank: Bank, paths: Sequence[Path]) -> list[Timeline]:
        """The results are also written into `scratch`."""
        for timeline in (timelines := [*gpuspk.identify_many(bank, paths, self.settings)]):
            gpuspk.write_results(timeline, self.scratch, self.settings)
        return timelines

    def meetings(self, root: Path) -> Figures:
        bank = self.bank("enrol", root / "enrol")
        enrolled = [speaker.name for speaker in bank.speakers]
        for found in self.identify(bank, recordings(root)):
            truth = who_talks(load_reference(root / "truth", found.name).turns, frame_total(int(found.duration * RATE)))
            self.turns += [(turn.confidence, is_right(turn, *truth, enrolled)) for turn in found.turns]
        self.identify(bank, sorted(root.glob("channels/*.wav")))
        for name, row in shared_tool("score_meetings").score(root, self.scratch).items():
            yield from ((f"{name}: {key}", value) for key, value in row.items())
        alone = self.identify(self.bank("empty"), sorted((root / "enrol").iterdir()))
        yield "Recordings of one person that give one voice", 100 * mean(len(own.talk_time()) == 1 for own in alone)
        yield from self.hard_meetings(bank, int("".join(filter(str.isdigit, root.name)) or 0))

    def hard_meetings(self, bank: Bank, seed: int) -> Figures:
        """Two kinds that make_meetings.py does not render, from its own studio."""
        folders = argparse.Namespace(**{name: SHARED / "data" / name for name in ("speech", "rooms", "turns")})
        maker, names = shared_tool("make_meetings"), [speaker.name for speaker in bank.speakers]
        studio, path = maker.Studio(folders, np.random.default_rng(seed)), self.scratch / "hard.wav"

        def heard(samples: np.ndarray) -> Timeline:
            write_audio(path, torch.from_numpy(samples).float())
            return self.identify(bank, [path])[0]

        counts = torch.zeros(3)
        for room in range(4):
            near, faint = studio.cast(names[2 * room : 2 * room + 2], room, 180)
            found, frames = heard(studio.room([faint, near], 180, room, faint=30)), 180 * RATE // STEP
            own, other = (who_talks([Turn(*span, "") for span in p.turns], frames)[1][:, 0] for p in (faint, near))
            labels, talking = who_talks(found.turns, frames)
            talking = talking[own & ~other]
            named = talking[:, [label == faint.name for label in labels]]
            counts += torch.tensor([talking.any(1).sum(), named.sum(), len(talking)])
        yield "A talker 30 dB down: solo speech found", float(100 * counts[0] / counts[2])
        yield "A talker 30 dB down: solo speech named", float(100 * counts[1] / counts[2])
        starts = np.arange(0, 600, 10).reshape(3, -1).T
        round_table = [maker.Person(n, [(at, at + 9) for at in own], []) for n, own in zip(names, starts, strict=True)]
        yield "Voices found among twenty talkers", len(heard(studio.room(round_table, 600, 0)).talk_time())

    def scenes(self, root: Path) -> Figures:
        def scored(bank: Bank, scenes: str) -> dict[str, dict[str, float]]:
            self.identify(bank, [path for path in recordings(root) if path.stem.startswith(scenes)])
            return shared_tool("score_scenes").score(root, self.scratch)

        same, other = (self.bank(day, root / f"enrol-{day}-day") for day in ("same", "other"))
        table = scored(same, "")
        yield "Same day", table["single (pooled)"]["error"]
        yield "clatter", table["clatter"]["error"]
        yield "stranger", table["stranger"]["error"]
        yield "stranger_found", table["stranger"]["stranger_found"]
        yield "Other day", scored(other, "single")["single (pooled)"]["error"]

    def real_meetings(self) -> Figures:
        def figures(bank: Bank, clips: str, *rule: float | bool) -> dict[str, float]:
            timelines = self.identify(bank, sorted(AMI.parent.glob(f"{clips}.flac")))
            return sum((score_timeline(load_reference(AMI, t.name), t, *rule) for t in timelines), Score()).figures()

        pooled = figures(self.bank("empty"), "*")
        yield from ((f"AMI: {key}", pooled[key]) for key in ("der", "missed", "false_alarm", "confusion"))
        for name in ("dev", "tst"):
            named = figures(self.bank(name, AMI.with_name(f"{name}00.flac"), labels=AMI), f"{name}01", 0.25, True)
            yield from ((f"{name}01: {key}", named[key]) for key in ("identification_error", "scored_seconds"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", choices=("pretrained", "builtin"))
    parser.add_argument("folders", type=Path, nargs="*")
    options, figures, turns = parser.parse_args(), defaultdict(list), []
    for root in (None, *options.folders):
        with TemporaryDirectory() as scratch:
            measures = Measures(Settings(models=options.models), Path(scratch))
            if root is None:
                found = measures.real_meetings()
            else:
                found = measures.meetings(root) if (root / "mono").is_dir() else measures.scenes(root)
            for name, value in found:
                figures[name].append(value)
            turns += measures.turns
    for name, values in figures.items():
        print(f"{name:50} {mean(values):6.1f}  ({', '.join(f'{value:.1f}' for value in values)})")
    for low, high in pairwise(CONFIDENCES):
        if rows := [turn for turn in turns if low <= turn[0] < high]:
            said, right = 100 * np.mean(rows, 0)
            print(f"Confidence from {low}: {len(rows)} turns, mean {said:.0f}, right {right:.0f}")


if __name__ == "__main__":
    main()
