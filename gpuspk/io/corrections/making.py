"""From what a person asks of the timeline that they see, to a correction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from secrets import token_hex

from gpuspk.errors import UserError
from gpuspk.io.corrections.edits import Correction, Edit, Kind
from gpuspk.io.names import name_key, suggestion
from gpuspk.io.timeline import Timeline, Turn

TOUCHING = 0.05  # seconds within which two times are one boundary


def renaming(timeline: Timeline, start: float, end: float, name: str, speaker: str | None = None) -> Correction:
    """`name` says what `speaker`, or anyone, says in a stretch. Where nobody talks in it, `name` fills it."""
    start, end = _stretch(timeline, start, end)
    turns, parts = _within(timeline, start, end, speaker)
    given = [Turn(part.start, part.end, name) for part in parts] or [Turn(start, end, name)]
    return _correction("turn" if turns and turns == parts else "stretch", timeline, parts, given)


def renaming_voice(timeline: Timeline, voice: str, name: str) -> Correction:
    """`name` has all the turns of `voice`. Those that were doubtful stay so."""
    turns = turns_of(timeline, voice)
    return _correction("voice", timeline, turns, [replace(turn, speaker=name) for turn in turns])


def silencing(timeline: Timeline, start: float, end: float, speaker: str | None = None) -> Correction:
    """`speaker`, or everyone, is silent in a stretch."""
    start, end = _stretch(timeline, start, end)
    turns, parts = _within(timeline, start, end, speaker)
    if speaker is not None:
        return _correction("turn" if turns == parts else "not speech", timeline, parts, [])
    return Correction(token_hex(4), "not speech", (Edit(start, end, tuple(sorted({t.speaker for t in turns})), {}),))


def moving(timeline: Timeline, speaker: str, time: float, to: float) -> Correction:
    """The turn of `speaker` that starts or ends at `time` does so at `to`. A turn that meets it there follows."""
    edges = ((turn, side) for turn in turns_of(timeline, speaker) for side in ("end", "start"))
    turn, side = min(edges, key=lambda edge: abs(getattr(*edge) - time))
    if not abs(getattr(turn, side) - time) <= TOUCHING:
        raise UserError(f"No turn of {speaker} starts or ends at {time:g} s. It may have been corrected meanwhile.")
    time, to = getattr(turn, side), round(min(max(to, 0), timeline.duration), 3)
    moved = replace(turn, end=to) if side == "end" else replace(turn, start=to)
    if not moved.start < moved.end:
        raise UserError(f"A boundary at {to:g} s would leave nothing of the turn. Mark it as not speech instead.")
    taken, given = [turn], [moved]
    facing, forward = ("start", 1) if side == "end" else ("end", -1)
    for other in (other for other in timeline.turns if other.speaker != turn.speaker):
        if -TOUCHING <= forward * (getattr(other, facing) - time) <= max(TOUCHING, forward * (to - time)):
            taken.append(other)
            given.append(replace(other, start=to) if side == "end" else replace(other, end=to))
    return _correction("boundary", timeline, taken, given)


def difference(timeline: Timeline, turns: Iterable[Turn]) -> Correction:
    """What makes `timeline` into `turns`, as read from its RTTM file. It has no edits if they agree."""
    before, after = (
        {Turn(round(turn.start, 3), round(turn.end, 3), turn.speaker) for turn in own}
        for own in (timeline.turns, turns)
    )
    return _correction("rttm", timeline, [*before - after], [*after - before])


def turns_of(timeline: Timeline, speaker: str) -> list[Turn]:
    """The turns of a voice that must be there."""
    if turns := [turn for turn in timeline.turns if name_key(turn.speaker) == name_key(speaker)]:
        return turns
    raise UserError(f"{timeline.name} has no voice {speaker!r}. {suggestion(speaker, timeline.talk_time())}")


def _stretch(timeline: Timeline, start: float, end: float) -> tuple[float, float]:
    first, last = round(max(start, 0), 3), round(min(end, timeline.duration), 3)
    if not first < last:
        raise UserError(f"{start:g} to {end:g} s is no stretch of the {timeline.duration:g} s of {timeline.name}.")
    return first, last


def _within(timeline: Timeline, start: float, end: float, speaker: str | None) -> tuple[list[Turn], list[Turn]]:
    """The turns of `speaker`, or of anyone, that reach into a stretch, and their parts in it."""
    own = timeline.turns if speaker is None else turns_of(timeline, speaker)
    turns = [turn for turn in own if turn.start < end and turn.end > start]
    if speaker is not None and not turns:
        raise UserError(f"{speaker} does not talk from {start:g} to {end:g} s. It may have been corrected meanwhile.")
    return turns, [replace(turn, start=max(turn.start, start), end=min(turn.end, end)) for turn in turns]


def _correction(kind: Kind, timeline: Timeline, taken: Sequence[Turn], given: Sequence[Turn]) -> Correction:
    """An edit for each stretch of `taken` or `given` in which the same people talk."""
    first = min((turn.start for turn in (*taken, *given)), default=0)
    last = max((turn.end for turn in (*taken, *given)), default=0)
    around = [turn for turn in timeline.turns if turn.start < last and turn.end > first]
    talking: list[Counter[tuple[str, float]]] = [Counter(), Counter(), Counter()]
    changes = defaultdict(list)
    for counter, turns in zip(talking, (taken, given, around), strict=True):
        for turn in (turn for turn in turns if turn.end > turn.start):
            changes[round(turn.start, 3)].append((counter, (turn.speaker, turn.confidence), 1))
            changes[round(turn.end, 3)].append((counter, (turn.speaker, turn.confidence), -1))
    edits: list[Edit] = []
    for start, end in pairwise(sorted(changes)):
        for counter, voice, step in changes[start]:
            counter[voice] += step
            if not counter[voice]:
                del counter[voice]
        if talking[0] or talking[1]:
            was, now, everyone = (dict(sorted(counter)) for counter in talking)
            edit = Edit(start, end, tuple(was), now, tuple(n for n in everyone if n not in was and n not in now))
            if edits and edits[-1].end == start and replace(edits[-1], start=start, end=end) == edit:
                edit = replace(edit, start=edits.pop().start)
            edits.append(edit)
    return Correction(token_hex(4), kind, tuple(edits))
