"""A result's transcript. A copy stays in `.gpuspk/`, for when it is deleted together with its recording."""

from pathlib import Path
from typing import Any

from gpuspk.batch.records import Place, Record, write_private
from gpuspk.errors import UserError
from gpuspk.io.stamps import file_stamp
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript, name_transcript

NAMED = ".named"  # between NAME and the suffix of a named transcript
TEXT = ".text"


def current_transcript(record: Record) -> list[Any] | None:
    """The stamp of the transcript on record, or None if it was deleted while its recording is there."""
    if record.transcript and (path := Path(record.transcript[0])).is_file():
        return file_stamp(path)
    return None if Path(record.source).exists() else record.transcript


def named_transcript(place: Place, record: Record, timeline: Timeline) -> Transcript | None:
    """Raises UserError if the transcript on record is damaged."""
    copy = place.state(TEXT)
    if not record.transcript:
        copy.unlink(missing_ok=True)
        return None
    path = Path(record.transcript[0])
    if not path.exists():
        return name_transcript(path, timeline, copy) if copy.exists() else None
    if path == place.output(NAMED + path.suffix.lower()).resolve():
        raise UserError(f"{path} would be overwritten by its named copy. Give the original transcript.")
    transcript = name_transcript(path, timeline)
    write_private(copy, path.read_bytes())
    return transcript
