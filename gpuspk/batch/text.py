"""A result's transcript. It stays in `.gpuspk/`: as a copy, for when the recording is deleted, or as Whisper's."""

import json
from pathlib import Path
from typing import Any

from gpuspk.batch.records import Place, Record, write_private
from gpuspk.errors import UserError
from gpuspk.io.paths import write_text
from gpuspk.io.stamps import file_stamp
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts import readable
from gpuspk.io.transcripts.naming import NAMED, Transcript, name_transcript

TEXT, WORDS = ".text", ".words"


def current_transcript(record: Record) -> list[Any] | None:
    """The stamp of the transcript on record, or None if it was deleted while its recording is there."""
    if record.transcript and (path := Path(record.transcript[0])).is_file():
        return file_stamp(path)
    return None if Path(record.source).exists() else record.transcript


def input_stamp(basis: dict[str, Any]) -> list[Any]:
    """What Whisper's words rest on, wherever the files lie."""
    return [[stamp[1:] for stamp in basis["input"]], basis.get("channels.keep")]


def has_own_words(record: Record) -> bool:
    """Whether its text is Whisper's, of the input as it is now."""
    own = record.transcribed
    return bool(own and record.basis and not record.transcript and own["input"] == input_stamp(record.basis))


def save_words(place: Place, content: dict[str, Any]) -> None:
    write_private(place.state(WORDS), json.dumps(content, separators=(",\n", ":")).encode())


def named_transcript(place: Place, record: Record, timeline: Timeline) -> Transcript | None:
    """Raises UserError if the transcript on record is damaged."""
    copy = place.state(TEXT)
    if not record.transcript:
        copy.unlink(missing_ok=True)
        if not has_own_words(record):
            return None
        return name_transcript(place.output(f"{NAMED}.json"), timeline, place.state(WORDS), split=record.split)
    path = Path(record.transcript[0])
    if not path.exists():
        return (
            name_transcript(path, timeline, copy, shifts=record.shifts, split=record.split) if copy.exists() else None
        )
    if _is_original(record, place.output(NAMED + path.suffix.lower())):
        raise UserError(f"{path} would be overwritten by its named copy. Give the original transcript.")
    transcript = name_transcript(path, timeline, shifts=record.shifts, split=record.split)
    write_private(copy, path.read_bytes())
    return transcript


def _is_original(record: Record, path: Path) -> bool:
    return bool(record.transcript and record.transcript[0] == str(path.resolve()))


def text_endings(record: Record) -> list[str]:
    """Of the named transcript and the formats that are due."""
    suffix = Path(record.transcript[0]).suffix.lower() if record.transcript else ".json" * has_own_words(record)
    chosen = [readable.ENDINGS[name] for name in record.formats if suffix or name in readable.WITHOUT_TEXT]
    return [*dict.fromkeys([NAMED + suffix] * bool(suffix) + chosen)]


def write_texts(place: Place, record: Record, timeline: Timeline, transcript: Transcript | None) -> list[Path]:
    """The named transcript, and the formats on record that can be made. None replaces the original."""
    written = []
    if transcript:
        written.append(place.output(NAMED + transcript.path.suffix.lower()))
        write_text(written[0], transcript.text)
    for name in record.formats:
        path = place.output(readable.ENDINGS[name])
        if (transcript or name in readable.WITHOUT_TEXT) and path not in written and not _is_original(record, path):
            readable.write_format(name, path, timeline, transcript.cues if transcript else None)
            written.append(path)
    return written
