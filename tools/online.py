"""The figures of docs/accuracy.md for `online=true` and the live page.

    python tools/online.py pretrained|builtin FOLDERS... [--cache FOLDER]

Each folder comes from make_meetings.py or make_scenes.py. A recording goes through the networks once, and is then
decided as often as needed. `--cache` keeps the networks' output between runs; empty it when they change.
"""

import argparse
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, groupby
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from accuracy import shared_tool
from labelled import recordings, who_talks

from gpuspk import Bank, Settings, Timeline, Turn, enroll, write_results
from gpuspk.io.audio import read_audio
from gpuspk.io.labels.references import load_reference
from gpuspk.pipelines.online.front_end import FrontEnd, Tick, embed
from gpuspk.pipelines.online.gallery import Gallery
from gpuspk.pipelines.online.history import seconds
from gpuspk.pipelines.online.stream import Stream

SECOND = 10  # ticks

Figures = Iterator[tuple[str, float]]


@dataclass
class Heard:
    name: str
    ticks: list[Tick]
    people: list[str]
    talking: np.ndarray  # (ticks, people)

    @cached_property
    def solo(self) -> np.ndarray:
        """Who talks alone in each tick, or -1."""
        return np.where(self.talking.sum(1) == 1, self.talking.argmax(1), -1)

    def first_turn(self, person: int) -> np.ndarray:
        """The solo ticks of the first turn that has a second of them."""
        edges = np.flatnonzero(np.diff(self.talking[:, person], prepend=False, append=False)).reshape(-1, 2)
        turns = (start + np.flatnonzero(self.solo[start:end] == person) for start, end in edges)
        return next((turn for turn in turns if len(turn) >= SECOND), edges[:0, 0])

    def changes(self) -> Iterator[tuple[range, int]]:
        """Wherever someone other than the last solo talker talks alone for a second or more."""
        last, start = -1, 0
        for person, run in groupby(self.solo.tolist()):
            ticks = range(start, start := start + len([*run]))
            if person not in (-1, last):
                last = person
                if len(ticks) >= SECOND:
                    yield ticks, person


def hear(root: Path, gallery: Gallery, cache: Path) -> Iterator[Heard]:
    for path in recordings(root):
        if not (kept := cache / f"{gallery.embedder.name}-{root.name}-{path.stem}.pickle").exists():
            embed(gallery, ticks := FrontEnd(gallery).push(read_audio(path), last=True))
            kept.write_bytes(pickle.dumps(ticks))
        ticks = pickle.loads(kept.read_bytes())
        people, talking = who_talks(load_reference(root / "truth", path.stem).turns, 2 * len(ticks))
        yield Heard(path.stem, ticks, people, talking[::2].numpy())


def measure(root: Path, bank: Bank, settings: Settings, cache: Path, out: Path, trials: dict[str, list]) -> Figures:
    """The scorer's figures. Each stranger's first turn and each change of speaker adds to `trials`."""
    gallery, is_scene = Gallery(bank, settings), not (root / "mono").is_dir()
    for heard in hear(root, gallery, cache):
        stream, first, shown = Stream(gallery), list[Turn](), []
        for ticks in [heard.ticks[:1], *batched(heard.ticks[1:], 2, strict=False)]:
            stream.decide(ticks).add_to(first)
            shown += [gallery.names.get(now.speaker or "") if (now := stream.now()[0]) else None] * len(ticks)
        stream.decide([], last=True).add_to(first)
        for kind, turns in (("first", first), ("revised", stream.revision().turns)):
            timeline = Timeline(heard.name, seconds(len(shown)), tuple(turns)).renamed(gallery.names)
            write_results(timeline, out / kind, settings)
        for ticks, person in heard.changes() if heard.name.startswith("single") else ():
            named = (tick for tick in ticks if shown[tick] == heard.people[person])
            trials["delay"].append(next((seconds(tick + 2 + tick % 2 - ticks.start) for tick in named), np.inf))
        for person, name in enumerate(heard.people):
            if len(turn := heard.first_turn(person)):
                without = Gallery(bank, settings, [other for other in gallery.names.values() if other != name])
                decisions = Stream(without).decide(heard.ticks[: turn[-1] + 2 * SECOND], last=True).decisions
                is_named = sum(decisions[tick].speaker in without.names for tick in turn) >= SECOND
                trials["left out of the bank" if bank.find(name) else "never enrolled"].append(is_named)
    scorer, pooled = ("score_scenes", "single (pooled)") if is_scene else ("score_meetings", "mono (pooled)")
    for kind in ("first", "revised"):
        row = shared_tool(scorer).score(root, out / kind)[pooled]
        yield from ((f"{pooled}, {kind}: {key}", value) for key, value in row.items())


def report(figures: dict[str, Sequence[float]], trials: dict[str, list]) -> None:
    for name, values in figures.items():
        print(f"{name:45} {mean(values):6.1f}  ({', '.join(f'{value:.1f}' for value in values)})")
    if delays := trials.pop("delay", None):
        print(f"From a change of speaker to the name shown: {median(delays):.1f} s of audio, {len(delays)} changes")
    for kind, named in trials.items():
        print(f"First turns with an enrolled name for a second, of people {kind}: {sum(named)} of {len(named)}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", choices=("pretrained", "builtin"))
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--cache", type=Path)
    options, figures, trials = parser.parse_args(), defaultdict(list), defaultdict(list)
    settings = Settings(models=options.models, online=True)
    for root in options.folders:
        with TemporaryDirectory() as folder:
            bank, cache = Bank(Path(folder, "bank"), create=True), options.cache or Path(folder)
            enroll(bank, [*root.glob("enrol"), *root.glob("enrol-same-day")], settings=settings)
            for name, value in measure(root, bank, settings, cache, Path(folder), trials):
                figures[name].append(value)
    report(figures, trials)


if __name__ == "__main__":
    main()
