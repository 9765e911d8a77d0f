"""A result's turns and cues as columns. Copies are kept in `.gpuspk/`, since the outputs are slow to parse."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuspk.batch.records import STATE, Place, load_record, write_private
from gpuspk.io.results import read_timeline
from gpuspk.io.stamps import file_stamp
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.finding import SUFFIXES
from gpuspk.io.transcripts.naming import NAMED, Cue, Transcript, name_transcript

TURNS, CUES = ".turns", ".cues"


class Columns(NamedTuple):
    starts: Sequence[float] = ()
    ends: Sequence[float] = ()
    speakers: Sequence[str | None] = ()
    people: Sequence[str | None] = ()  # the tracks or seats of turns
    texts: Sequence[str] = ()  # of cues


def named_file(place: Place) -> Path | None:
    return next((path for suffix in SUFFIXES if (path := place.output(NAMED + suffix)).is_file()), None)


def read_turns(place: Place) -> Columns:
    """Those of `NAME.json`. A copy of a result under another name has none, or it would count twice."""
    stamp = _stamp(path := place.output(".json"))
    if kept := _load(place, TURNS, stamp):
        return kept
    timeline = read_timeline(path, positions=False)
    return _keep(place, TURNS, stamp, _of_turns(timeline.turns)) if timeline.name == place.name else Columns()


def read_cues(place: Place) -> Columns:
    """Those of the named transcript, if there is one."""
    if not (path := named_file(place)):
        return Columns()
    if kept := _load(place, CUES, stamp := _stamp(path)):
        return kept
    timeline, record = read_timeline(place.output(".json"), positions=False), load_record(place)
    cues = name_transcript(path, timeline, shifts=record.shifts if record and record.transcript else ()).cues
    return _keep(place, CUES, stamp, _of_cues(cues))


def keep_columns(place: Place, timeline: Timeline, transcript: Transcript | None) -> None:
    """Of outputs that were just written: the next search is quick, and no earlier name or text stays behind."""
    _keep(place, TURNS, _stamp(place.output(".json")), _of_turns(timeline.turns))
    if transcript and (path := named_file(place)):
        _keep(place, CUES, _stamp(path), _of_cues(transcript.cues))
    else:
        place.state(CUES).unlink(missing_ok=True)


def _of_turns(turns: Sequence[Turn]) -> Columns:
    return Columns(*zip(*((turn.start, turn.end, turn.speaker, turn.person) for turn in turns), strict=True))


def _of_cues(cues: Sequence[Cue]) -> Columns:
    return Columns(*zip(*((cue.start, cue.end, cue.speaker, None, cue.text) for cue in cues), strict=True))


def _stamp(path: Path) -> list[int]:
    return file_stamp(path)[1:]


def _load(place: Place, ending: str, stamp: list[int]) -> Columns | None:
    with suppress(OSError, ValueError, TypeError):
        made_from, columns = json.loads(place.state(ending).read_bytes())
        return Columns(**columns) if made_from == stamp else None
    return None


def _keep(place: Place, ending: str, stamp: list[int], columns: Columns) -> Columns:
    if (place.out / STATE).is_dir():
        with suppress(OSError):  # a folder that cannot be written is searched all the same
            write_private(place.state(ending), json.dumps([stamp, columns._asdict()]).encode())
    return columns
