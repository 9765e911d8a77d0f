"""The files of one result: write them, sparing any that someone changed, and clear away those that are stale."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuspk.batch.changed import is_changed, seal, set_aside
from gpuspk.batch.records import ALWAYS, RECORD, Place, Record
from gpuspk.batch.search.columns import keep_columns
from gpuspk.batch.text import WORDS, named_transcript, text_endings, write_texts
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.inputs import BEAMS
from gpuspk.io.paths import LISTEN_ENDING
from gpuspk.io.results import FRAMES, TRACKS, read_timeline, table_endings, write_results
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import NAMED
from gpuspk.pipelines.array_beams import beam_stems
from gpuspk.pipelines.numbering import heirs, spans_by_voice
from gpuspk.report.page import write_report

log = logging.getLogger(__name__)

Beamer = Callable[[Timeline, Path], list[Path]]  # writes beams into a folder
WRITING_SECONDS = 60  # within which the outputs of one result are written
COPIES = (LISTEN_ENDING,)  # of the input's sound, which a page plays


class FindingsLost(UserError):
    """What is kept of a result is not enough to write it again."""


def missing_outputs(place: Place, record: Record) -> list[str]:
    """Their endings, but for beams. An empty file is what a power cut can leave."""

    def is_there(ending: str) -> bool:
        with suppress(OSError):
            size = place.output(ending).stat().st_size
            return size > 0 or ending not in ALWAYS or (ending == ".rttm" and not record.talk)
        return False

    return [ending for ending in record.outputs if not ending.startswith(BEAMS) and not is_there(ending)]


def beams_are_current(place: Place, record: Record) -> bool:
    files = [place.output(ending) for ending in record.outputs if ending.startswith(BEAMS)]
    return bool(files) and record.beamed == record.turns and all(file.exists() for file in files)


def endings_due(record: Record, timeline: Timeline) -> list[str]:
    return ALWAYS + table_endings(timeline) + text_endings(record)


def with_tracks(place: Place, record: Record, timeline: Timeline) -> Timeline:
    """With the positions in `NAME.json`, if it is a meeting file's."""
    if FRAMES not in record.outputs:
        return timeline
    try:
        return replace(timeline, tracks=read_timeline(place.output(".json")).tracks)
    except UserError as error:
        raise FindingsLost(str(error)) from None


def spare_changed(place: Place, old: Record, new: Record, timeline: Timeline) -> dict[str, list[Any]]:
    """Set aside the outputs that someone changed, and seal the others. Changes to the RTTM file are dealt with."""
    seals = {}
    for ending in dict.fromkeys(old.outputs + endings_due(new, timeline)):
        path = place.output(ending)
        if not path.is_file() or (new.transcript and str(path.resolve()) == new.transcript[0]):
            continue
        if ending != ".rttm" and _was_changed(place, old, ending):
            set_aside(path, copy=ending == TRACKS)  # a meeting file may name it
        if path.exists():
            seals[ending] = seal(path, old.seals.get(ending))
    return seals


def _was_changed(place: Place, record: Record, ending: str) -> bool:
    """By its seal. One that was written without a seal is told by its date."""
    status = (path := place.output(ending)).stat()
    if not status.st_size or (record.begun and -1 <= status.st_mtime - record.begun <= WRITING_SECONDS):
        return False
    if ending in record.seals:
        return is_changed(path, record.seals[ending])
    if record.outputs:
        is_late = status.st_mtime > place.state(RECORD).stat().st_mtime + (0 if record.basis else WRITING_SECONDS)
        return is_late or bool(record.seals) or ending not in record.outputs
    result = place.output(".json")
    return not result.exists() or abs(status.st_mtime - result.stat().st_mtime) > WRITING_SECONDS


def write_outputs(
    place: Place, record: Record, bank: Bank, timeline: Timeline, settings: dict[str, Any], beamer: Beamer | None
) -> Record:
    """Write all, delete those on record that are no longer due, and return the record with their seals."""
    written = [] if beamer else _renamed_beams(place, record, timeline)
    try:
        transcript, problem = named_transcript(place, record, timeline), None
    except UserError as error:  # it costs only the text
        transcript, problem = None, str(error)
    if notes := [note for note in (transcript.notes if transcript else ()) if note not in timeline.notes]:
        timeline = replace(timeline, notes=(*timeline.notes, *notes))
        log.warning("%s", "\n".join(notes))
    written += write_results(timeline, place.folder, settings)
    written += write_texts(place, record, timeline, transcript)
    keep_columns(place, timeline, transcript)
    index = place.out / record.index if record.index else None
    try:
        written.append(write_report(timeline, bank, place.folder, transcript, index))
    except UserError:  # its recording can no longer be read
        written.append(write_report(replace(timeline, source=None), bank, place.folder, transcript, index))
    if beamer:
        (beams := place.output(BEAMS)).mkdir(exist_ok=True)
        written += [beams, *beamer(timeline, beams)]
    endings = [path.relative_to(place.folder).as_posix()[len(place.name) :] for path in written]
    endings += [ending for ending in COPIES if place.output(ending).exists()]
    lasting = [TRACKS] if timeline.tracks is not None else []  # the positions in `NAME.json` are too coarse to write it
    for ending in (ending for ending in record.outputs if ending not in endings):
        path = place.output(ending)
        is_only_text = ending.startswith(NAMED) and record.transcript and not transcript and not problem
        if path.is_file() and (ending in lasting or is_only_text):
            endings.append(ending)
        elif path.is_file() and not _is_input(record, path):
            path.unlink()
    seals = {end: seal(path, record.seals.get(end)) for end in endings if (path := place.output(end)).is_file()}
    beamed = record.turns if beamer else record.beamed
    textless = bool(record.transcript and not (transcript and transcript.cues))
    return replace(record, outputs=endings, seals=seals, text_problem=problem, textless=textless, beamed=beamed)


def drop_derived(place: Place, record: Record) -> None:
    """Delete what was made of an input that has changed since: the copy to listen to, tracks, beams and words."""
    stale = [ending for ending in record.outputs if ending.startswith((TRACKS, BEAMS + "/"))]
    for path in map(place.output, [*stale, *COPIES]):
        if not _is_input(record, path):
            path.unlink(missing_ok=True)
    place.state(WORDS).unlink(missing_ok=True)


def _is_input(record: Record, path: Path) -> bool:
    stamps = [*record.inputs, record.transcript or [None]]
    return str(path.resolve()) in (stamp[0] for stamp in stamps)


def _renamed_beams(place: Place, record: Record, timeline: Timeline) -> list[Path]:
    """Without audio, beams can only follow their voices to new names. Those that no voice takes over are stale."""
    beams = (place.output(ending) for ending in record.outputs if ending.startswith(BEAMS + "/"))
    files = {path.stem: path for path in beams if path.exists()}
    if not files:
        return []
    before = timeline
    with suppress(UserError):
        before = read_timeline(place.output(".json"), positions=False)
    old, new = (dict(zip(talk := own.talk_time(), beam_stems([*talk]), strict=True)) for own in (before, timeline))
    successors = heirs(spans_by_voice(before.turns), timeline.turns)
    moves = {new[heir]: files[old[voice]] for voice, heir in successors.items() if old[voice] in files}
    parked = {stem: path.rename(path.with_name(f".partial-{stem}")) for stem, path in moves.items()}
    return [place.output(BEAMS), *(path.rename(path.with_name(f"{stem}.flac")) for stem, path in parked.items())]
