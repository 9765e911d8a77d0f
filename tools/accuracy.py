"""The tables of docs/accuracy.md: the default method at one microphone.

    python tools/accuracy.py SCENES...

Each folder comes from make_scenes.py. Figures are pooled within a folder, and their mean is taken over folders.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
import torch

import gpuspk
from gpuspk import Bank, Settings, Timeline, Turn
from gpuspk.constants import RATE, UNKNOWN
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.labels.references import Reference, load_reference
from gpuspk.models.segmentation.vad import HOP, speech_mask
from gpuspk.pipelines.score.errors import Score, score_timeline
from gpuspk.pipelines.score.frames import scored_name

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SINGLES = [f"single-{number}" for number in range(1, 6)]
FORGIVING = (0.25, True)  # collar, and no overlap
SHARES = [f"models.background.TIMBRE_SHARE{kind}" for kind in ("", "_SEATED", "_OF_CELL")]
WITHOUT = {  # each is switched off with the calibration as it is shipped
    "the timbre network": dict.fromkeys(SHARES, 0.0),
    "the mixture": dict.fromkeys(SHARES, 1.0),
    "discounting rooms and kinds of voices": {"models.background.whiten": lambda vectors, basis: vectors},
    "cutting each starting voice in two": {"ops.cluster.HALVED_FROM": 1e9},
    "merging minor voices more readily": {"models.clustering.MINOR_BONUS": 0.0},
    "merging voices that flicker": {"models.clustering.FLICKER_BONUS": 0.0},
    "the lead over runners-up": {"models.likeness.MANY": 1e9, "models.likeness.SECOND_VOICE": 0.0},
    "the sharper last pass": {"models.clustering.FINAL_SHARPNESS": 1.0, "models.clustering.FINAL_SWITCH": 0.0},
}
Results = list[tuple[Reference, Timeline]]
Figures = Iterator[tuple[str, float]]


def pooled(results: Results, key: str = "identification_error", rule: tuple = FORGIVING) -> float:
    return sum((score_timeline(*pair, *rule) for pair in results), Score()).figures()[key]


def talking(turns: Iterable[Turn], seconds: float) -> dict[str, np.ndarray]:
    """Per speaker, whether they talk in each 10 ms."""
    rows = defaultdict(lambda: np.zeros(round(seconds * 100), bool))
    for turn in turns:
        rows[scored_name(turn.speaker)][round(turn.start * 100) : round(turn.end * 100)] = True
    return rows


def solo_seconds(turns: Iterable[Turn], seconds: float) -> list[float]:
    rows = talking(turns, seconds).values()
    return [(row & (sum(rows) == 1)).sum() / 100 for row in rows]


def judged(results: Results) -> Iterator[tuple[float, bool]]:
    """Each turn's confidence, and whether its speaker talks for most of it."""
    for reference, timeline in results:
        truth = talking(reference.turns, timeline.duration)
        for turn in timeline.turns:
            span = slice(round(turn.start * 100), round(turn.end * 100))
            yield turn.confidence, truth[scored_name(turn.speaker)][span].mean() > 0.5


class Scenes:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.same, self.other = (self.bank(day, root / f"enrol-{day}-day") for day in ("same", "other"))
        self.empty = self.bank("empty")

    def bank(self, name: str, *audio: Path) -> Bank:
        gpuspk.enroll(bank := Bank(self.folder / name, create=True), audio)
        return bank

    def run(self, bank: Bank, scenes: Sequence[str] = SINGLES, gain: float = 1.0, online: bool = False) -> Results:
        results = []
        for scene in scenes:
            path = self.root / f"{scene}.wav"
            if gain != 1:
                write_audio(self.folder / path.name, (read_audio(path) * gain).clamp(-1, 1), "PCM_16")
                path = self.folder / path.name
            timeline = gpuspk.identify(bank, path, Settings(online=online))
            results.append((load_reference(self.root / "truth", scene), timeline))
        return results

    def targets(self) -> Figures:
        same, other, empty = map(self.run, (self.same, self.other, self.empty))
        yield "Same day", pooled(same)
        yield "Same day, online", pooled(self.run(self.same, online=True))
        counts = np.concatenate([sum(talking(truth.turns, found.duration).values()) for truth, found in same])
        yield "Same day, error_full", pooled(same, rule=())
        yield "Overlap alone", 100 * (counts - 1).clip(0).sum() / counts.sum()
        yield "Other day", pooled(other)
        named = [
            (truth, replace(found, turns=[t for t in found.turns if UNKNOWN not in t.speaker]))
            for truth, found in other
        ]
        yield "Other day, wrong names alone", pooled(named, "identification_confusion")
        yield "20 dB quieter", pooled(self.run(self.same, gain=0.1))
        yield "10 dB louder", pooled(self.run(self.same, gain=10**0.5))
        yield "clatter", pooled(self.run(self.same, ["clatter"]))
        yield "stranger", pooled(stranger := self.run(self.same, ["stranger"]))
        truth, found = (talking(side.turns, stranger[0][1].duration) for side in stranger[0])
        yield "stranger_found", 100 * found[UNKNOWN][truth[UNKNOWN] & (sum(truth.values()) == 1)].mean()
        for seconds in (240, 100):
            right, wrong = self.one_enrolled(seconds)
            yield f"One of four enrolled, {seconds} s: their speech that has the name", right
            yield f"One of four enrolled, {seconds} s: the others' speech that has it", wrong
        yield "Empty bank, der", pooled(empty, "der")
        yield "Empty bank, meetings of 5 with 4 voices", sum(len(found.talk_time()) == 4 for _, found in empty)
        alone = gpuspk.identify_many(self.empty, sorted((self.root / "enrol-other-day").iterdir()))
        yield "Recordings of 20 of one person with 1 voice", sum(len(found.talk_time()) == 1 for found in alone)
        halves = [*map(self.named_afterwards, SINGLES)]
        yield "Second half, named from the first", pooled(halves)
        full = [pair for pair in halves if min(solo_seconds(pair[0].turns, pair[1].duration / 2)) >= 2]
        yield "The same, meetings of 5 in whose first half all talk alone for 2 s", len(full)
        yield "The same, in those meetings", pooled(full)
        for seconds in (15, 2):
            bank = self.bank(f"{seconds} s")
            for path in sorted((self.root / "enrol-same-day").iterdir()):
                gpuspk.enroll_samples(bank, path.stem, opening_speech(path, seconds), path.name)
            yield f"Same day, enrolled from {seconds} s", pooled(self.run(bank))
        distractors = sorted((DATA / "speech" / "background").iterdir())[:200]
        for day in ("same", "other"):
            crowd = self.bank(f"{day} crowd", self.root / f"enrol-{day}-day", *distractors)
            yield f"{day.title()} day, 200 distractors", pooled(self.run(crowd))

    def one_enrolled(self, seconds: float) -> np.ndarray:
        """With each talker in turn as the whole bank: how much of their solo speech has their name, and of others'."""
        counts = np.zeros((2, 2))
        for scene in SINGLES:
            truth = talking(load_reference(self.root / "truth", scene).turns, seconds)
            alone, path = sum(truth.values()) == 1, self.folder / f"{scene}.wav"
            write_audio(path, read_audio(self.root / path.name)[: round(seconds * RATE)])
            for name, own in truth.items():
                named = talking(gpuspk.identify(self.same, path, attendees=[name]).turns, seconds)[name]
                counts += [(named[part].sum(), part.sum()) for part in (alone & own, alone & ~own)]
        return 100 * counts[:, 0] / counts[:, 1]

    def named_afterwards(self, scene: str) -> tuple[Reference, Timeline]:
        """Call each voice of the first half by the person who talks most in it, as a listener would."""
        reference, bank = load_reference(self.root / "truth", scene), self.bank(f"{scene} named")
        first, second = read_audio(self.root / f"{scene}.wav").chunk(2)
        path, half = self.folder / f"{scene}.wav", len(first) / RATE
        write_audio(path, first)
        gpuspk.write_results(found := gpuspk.identify(bank, path), self.folder, Settings())
        truth = talking(reference.turns, half)
        for voice in found.talk_time():
            own = talking((turn for turn in found.turns if turn.speaker == voice), half)[UNKNOWN]
            name = max((row[own].sum(), name) for name, row in truth.items())[1]
            gpuspk.enroll(bank, [path], name, labels=path.with_suffix(".rttm"), voice=voice)
        write_audio(path, second)
        turns = [replace(t, start=t.start + half, end=t.end + half) for t in gpuspk.identify(bank, path).turns]
        return replace(reference, uem=((half, 2 * half),)), Timeline(scene, 2 * half, tuple(turns))

    def gains(self) -> Figures:
        for part, changes in {"nothing": {}, **WITHOUT}.items():
            with ExitStack() as stack:
                for name, value in changes.items():
                    stack.enter_context(patch(f"gpuspk.{name}", value))
                same, rest = self.run(self.same), self.run(self.same, ["clatter", "stranger"])
                yield f"Without {part}: same day, error_full", pooled(same, rule=())
                yield f"Without {part}: other day", pooled(self.run(self.other))
                yield f"Without {part}: clatter and stranger", pooled(rest)
                yield f"Without {part}: empty bank, der", pooled(self.run(self.empty), "der")


def opening_speech(path: Path, seconds: float) -> torch.Tensor:
    samples = read_audio(path)
    return samples[int(speech_mask(samples).byte().argmax()) * HOP :][: round(seconds * RATE)]


def real_meetings(folder: Path) -> Figures:
    def run(bank: Bank, name: str) -> tuple[Reference, Timeline]:
        return load_reference(labels, name), gpuspk.identify(bank, labels.with_name(f"{name}.flac"))

    labels = DATA / "ami" / "reference.rttm"
    for name in ("dev", "tst"):
        bank = Bank(folder / name, create=True)
        for person in gpuspk.enroll(bank, [labels.with_name(f"{name}00.flac")], labels=labels):
            yield f"{name}00: seconds heard of {person.name}", person.speech_seconds
        result = [run(bank, f"{name}01")]
        for key in ("scored_seconds", "identification_error", "identification_missed", "identification_confusion"):
            yield f"{name}01: {key}", pooled(result, key)
    results = [run(Bank(folder / "empty", create=True), path.stem) for path in sorted(labels.parent.glob("*.flac"))]
    truth, found = (
        np.concatenate([sum(talking(pair[side].turns, 30).values(), np.zeros(3000)) > 0 for pair in results])
        for side in (0, 1)
    )
    yield "All clips: seconds of speech", truth.sum() / 100
    yield "All clips: speech missed", 100 * (truth & ~found).sum() / truth.sum()
    yield "All clips: false speech", 100 * (found & ~truth).sum() / truth.sum()
    for key in ("der", "confusion"):
        yield f"All clips, empty bank: {key}", pooled(results, key)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="*")
    figures, turns = defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder:
        for name, value in real_meetings(Path(folder)):
            print(f"{name:70} {value:6.1f}", flush=True)
        for number, root in enumerate(parser.parse_args().scenes):
            scenes = Scenes(root, Path(folder) / str(number))
            for name, value in (*scenes.targets(), *scenes.gains()):
                figures[name].append(value)
            for bank in (scenes.same, scenes.other):
                turns += judged(scenes.run(bank, [*SINGLES, "clatter", "stranger"]))
    for name, values in figures.items():
        print(f"{name:70} {mean(values):6.1f}  ({', '.join(f'{value:.1f}' for value in values)})")
    for low, high in ((0, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 0.97), (0.97, 1.01)):
        if rows := [turn for turn in turns if low <= turn[0] < high]:
            said, right = np.mean(rows, 0)
            print(f"Confidence from {low}: {len(rows)} turns, mean {said:.2f}, right {right:.2f}")


if __name__ == "__main__":
    main()
