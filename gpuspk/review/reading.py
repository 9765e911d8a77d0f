"""What a page needs of a stored result beyond its turns."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpuspk.batch.outputs import with_tracks
from gpuspk.batch.records import Place, Record, load_record
from gpuspk.batch.result import Result
from gpuspk.batch.text import named_transcript
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript
from gpuspk.report.share import shared_report


def result_of(bank: Bank, path: Path) -> Result:
    """The result of which `path` is the report, the JSON or the RTTM file."""
    stem = path.parent.resolve() / path.stem
    places = [Place(out, stem.relative_to(out).as_posix()) for out in stem.parents]
    place = next(filter(load_record, places), places[0])
    return Result(bank, place.out, place.key)


def source_path(result: Result) -> Path | None:
    """Where its input was last seen."""
    record = load_record(result.place)
    return Path(record.source) if record and record.source else result.timeline().source


def whole_timeline(result: Result) -> Timeline:
    """With its positions."""
    return with_tracks(result.place, _record(result), replace(result.timeline(), source=source_path(result)))


def transcript_of(result: Result, timeline: Timeline) -> Transcript | None:
    with suppress(UserError):  # the index says what is wrong with it
        return named_transcript(result.place, _record(result), timeline)
    return None


def shared_page(result: Result) -> str:
    timeline = whole_timeline(result)
    return shared_report(timeline, result.bank, result.place.output(".html"), transcript_of(result, timeline))


def _record(result: Result) -> Record:
    return load_record(result.place) or Record("")
