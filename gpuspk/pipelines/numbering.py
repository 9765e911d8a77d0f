"""Numbers for the unknown voices of one recording that hold from run to run: a voice is known by when it talks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuspk.constants import UNKNOWN
from gpuspk.io.labels.frames import seconds_within
from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Turn

Spans = list[list[float]]  # [start, end] of each turn
PURE, WHOLE = 2 / 3, 1 / 2  # of a voice's talk, what must be an earlier voice's; and of the earlier one's, this one's


def number_of(label: str) -> int:
    """N of `unknown-N`, and 0 for any other label."""
    return int(label[len(UNKNOWN) + 1 :][:18] or 0) if is_unknown(label) else 0


def spans_by_voice(turns: Iterable[Turn]) -> dict[str, Spans]:
    spans = defaultdict(list)
    for turn in turns:
        spans[turn.speaker].append([turn.start, turn.end])
    return dict(spans)


def heirs(earlier: Mapping[str, Spans], turns: Sequence[Turn], pure: float = 0.0) -> dict[str, str]:
    """For each of the `earlier` voices, who has most of its talk in `turns`. The closest matches come first.

    `pure` is the least share of the heir's talk that must be that voice's.
    """
    if not earlier:
        return {}
    starts, ends = np.array([span for spans in earlier.values() for span in spans]).T
    owners = np.repeat(np.arange(len(earlier)), [*map(len, earlier.values())])
    voices = defaultdict(list)
    for turn in turns:
        voices[turn.speaker].append(turn)
    totals, matches = np.bincount(owners, ends - starts).tolist(), []
    for heir, own in voices.items():
        seconds = sum(turn.end - turn.start for turn in own)
        shared = np.bincount(owners, seconds_within(own, starts, ends)).tolist()
        for voice, both, total in zip(earlier, shared, totals, strict=True):
            if both > WHOLE * total and both > pure * seconds:
                matches.append((-both / (total + seconds), voice, heir))
    found: dict[str, str] = {}
    for _, voice, heir in sorted(matches):
        found.setdefault(voice, heir)
    return found


@dataclass
class Numbers:
    """Every number that a recording's unknown voices ever had. None is given to a second voice."""

    voices: dict[str, Spans] = field(default_factory=dict)  # when each talked, as it was first found
    highest: int = 0

    def new(self) -> str:
        self.highest += 1
        return f"{UNKNOWN}-{self.highest}"

    def assign(self, turns: Sequence[Turn], voices: Iterable[str]) -> dict[str, str]:
        """For each of `voices` in `turns`, the number that it had before, or else a new one."""
        spans = spans_by_voice(turns)
        wanted = [voice for voice in voices if voice in spans]
        same = {label: voice for voice in wanted for label, own in self.voices.items() if own == spans[voice]}
        labels = {voice: label for label, voice in same.items()}
        if left := set(wanted).difference(labels):
            free = {label: own for label, own in self.voices.items() if label not in labels.values()}
            for label, voice in heirs(free, [turn for turn in turns if turn.speaker in left], PURE).items():
                labels.setdefault(voice, label)
        for voice in wanted:
            if voice not in labels:
                labels[voice] = self.new()
                self.voices[labels[voice]] = spans[voice]
        return labels

    def named_since(self, turns: Sequence[Turn], labels: Iterable[str]) -> dict[str, str]:
        """Of `labels`, the numbers whose voice has a name in `turns`, with that name."""
        gone = set(labels).intersection(self.voices).difference(turn.speaker for turn in turns)
        found = heirs({label: self.voices[label] for label in gone}, turns)
        return {label: name for label, name in found.items() if not is_unknown(name)}
