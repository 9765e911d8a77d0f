"""Corrections, anchored in time so that they hold whatever the models find, and how they change a timeline."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from gpuspk import limits
from gpuspk.io.timeline import Timeline, Turn

Kind = Literal["turn", "stretch", "voice", "not speech", "boundary", "rttm"]
WHOLE_TURNS: tuple[Kind, ...] = ("turn", "voice", "rttm")
SLIVER = 0.3  # seconds: less than this, left of a turn that was corrected whole, is where two models disagree
START = attrgetter("start")


@dataclass(frozen=True)
class Edit:
    """From `start` to `end`, `now` talk in place of `was`, while as many others as `beside` go on."""

    start: float
    end: float
    was: tuple[str, ...]
    now: dict[str, float]  # with the confidence of each
    beside: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0 <= self.start < self.end <= limits.SECONDS and all(0 <= sure <= 1 for sure in self.now.values())):
            raise ValueError("an edit has a start before its end, and confidences of 0 to 1")
        if not all(name.strip() for name in self.names):
            raise ValueError("a name is empty")

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.was, *self.now, *self.beside)

    def renamed(self, names: Mapping[str, str]) -> "Edit":
        was, beside = (tuple(names.get(name, name) for name in own) for own in (self.was, self.beside))
        return Edit(self.start, self.end, was, {names.get(name, name): sure for name, sure in self.now.items()}, beside)


@dataclass(frozen=True)
class Correction:
    """One thing that a person did, and can undo."""

    id: str
    kind: Kind
    edits: tuple[Edit, ...]  # in order of time

    def renamed(self, names: Mapping[str, str]) -> "Correction":
        return replace(self, edits=tuple(edit.renamed(names) for edit in self.edits)) if names else self


def apply_corrections(timeline: Timeline, corrections: Iterable[Correction]) -> Timeline:
    """`timeline` with each correction in turn. Where two cover the same time, the later one holds."""
    turns = _Turns(timeline.turns)
    for correction in corrections:
        _apply(turns, correction, timeline.duration)
    return replace(timeline, turns=tuple(turns.sorted))


class Replay:
    """`apply_corrections` that goes on from its last call, where corrections were only added since."""

    def __init__(self) -> None:
        self._last: tuple[object, tuple[Correction, ...], tuple[Turn, ...]] = None, (), ()

    def __call__(self, timeline: Timeline, corrections: tuple[Correction, ...]) -> Timeline:
        if not corrections:
            return timeline
        base, (earlier, done, turns) = (timeline.duration, timeline.turns), self._last
        if earlier != base or corrections[: len(done)] != done:
            done, turns = (), timeline.turns
        corrected = apply_corrections(replace(timeline, turns=turns), corrections[len(done) :])
        self._last = base, corrections, corrected.turns
        return corrected


class _Turns:
    """Turns in order of their starts, to find those of a stretch without looking at all."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self.sorted = sorted(turns, key=START)
        self.longest = max((turn.end - turn.start for turn in self.sorted), default=0.0)

    def near(self, start: float, end: float) -> slice:
        return slice(
            bisect_left(self.sorted, start - self.longest, key=START), bisect_left(self.sorted, end, key=START)
        )

    def add(self, turn: Turn) -> None:
        insort(self.sorted, turn, key=START)
        self.longest = max(self.longest, turn.end - turn.start)

    def position_of(self, speaker: str, time: float) -> str | None:
        """The track or seat from which `speaker` talks nearest to `time`."""
        own = (turn for turn in self.sorted if turn.speaker == speaker and turn.person is not None)
        return min(((abs(turn.start - time), turn.person) for turn in own), default=(0, None))[1]


def _apply(turns: _Turns, correction: Correction, duration: float) -> None:
    replaced: dict[str, float] = defaultdict(float)  # what the corrected voice is called by now, if not `was`
    positions, channels = {}, {}
    for edit in sorted(correction.edits, key=lambda edit: len(edit.beside)):
        for turn in _clear(turns, edit, replaced, SLIVER if correction.kind in WHOLE_TURNS else 0.0):
            replaced[turn.speaker] += min(turn.end, edit.end) - max(turn.start, edit.start)
            positions[edit.start], channels[edit.start] = turn.person, turn.channel
    placed = any(positions.values()) or any(turn.person for turn in turns.sorted[:8])
    lanes: dict[str, list[Turn]] = defaultdict(list)
    for edit in (edit for edit in correction.edits if edit.start < duration):
        for speaker, confidence in edit.now.items():
            lane, end = lanes[speaker], min(edit.end, round(duration, 3))
            if lane and (lane[-1].end, lane[-1].confidence) == (edit.start, confidence):
                lane[-1] = replace(lane[-1], end=end, person=lane[-1].person or positions.get(edit.start))
            else:
                lane.append(
                    Turn(edit.start, end, speaker, confidence, positions.get(edit.start), channels.get(edit.start))
                )
    for turn in (turn for lane in lanes.values() for turn in lane if turn.end > turn.start):
        if placed and (turn.person is None or correction.kind == "boundary"):
            turn = replace(turn, person=turns.position_of(turn.speaker, turn.start) or turn.person)
        turns.add(turn)


def _clear(turns: _Turns, edit: Edit, replaced: Mapping[str, float], sliver: float) -> list[Turn]:
    """Cut the stretch of `edit` out of all turns but its bystanders', and return those that were cut."""
    near = turns.sorted[window := turns.near(edit.start, edit.end)]
    others = {turn.speaker for turn in near if turn.end > edit.start}.difference(edit.was, edit.now)
    spared = sorted(others, key=lambda name: (name not in edit.beside, replaced.get(name, 0), name))[: len(edit.beside)]
    cut = [turn for turn in near if turn.end > edit.start and turn.speaker not in spared]
    turns.sorted[window] = [turn for turn in near if turn.end <= edit.start or turn.speaker in spared]
    for turn in cut:
        least = 0.0 if turn.speaker in edit.now else sliver
        for start, end in ((turn.start, edit.start), (edit.end, turn.end)):
            if end - start > least:
                turns.add(Turn(start, end, turn.speaker, turn.confidence, turn.person, turn.channel))
    return cut
