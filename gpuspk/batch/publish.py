"""Make one result's outputs agree with its findings, its corrections and the bank."""

import json
import os
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuspk.batch.changed import checksum, set_aside
from gpuspk.batch.findings import FOUND, Findings, follow_bank, load_findings, new_findings, save_findings
from gpuspk.batch.hand_edits import rttm_may_be_edited, turns_stamp, with_hand_edits
from gpuspk.batch.outputs import (
    Beamer,
    FindingsLost,
    beams_are_current,
    drop_derived,
    endings_due,
    missing_outputs,
    spare_changed,
    with_tracks,
    write_outputs,
)
from gpuspk.batch.records import Place, Record, index_name, load_record, save_record
from gpuspk.batch.sound import is_same_sound
from gpuspk.batch.text import current_transcript
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.corrections.file import ENDING, Corrections, read_corrections, write_corrections
from gpuspk.io.stamps import file_stamp
from gpuspk.io.timeline import Timeline
from gpuspk.pipelines.numbering import Numbers


@dataclass(frozen=True)
class Decided:
    """A method's timeline, which replaces the findings."""

    timeline: Timeline
    settings: dict[str, Any]
    basis: dict[str, Any]
    heard: bool = False  # its audio was read, and may be another recording's


def shown_people(bank: Bank, names: Callable[[str], bool] = bool) -> dict[str, list[Any]]:
    """What outputs show of each person: their name and their photo's size and date."""
    return {s.id: [s.name, s.photo and file_stamp(s.photo)[1:]] for s in bank.speakers if names(s.name)}


def corrections_stamp(place: Place) -> int | None:
    return checksum(path) if (path := place.output(ENDING)).is_file() else None


def why_outdated(place: Place, record: Record, people: dict[str, list[Any]]) -> str | None:
    """Why `publish` is due, though the findings hold. `people` are the bank's `shown_people`."""
    if record.begun:
        return "it was left unfinished"
    if record.moved:
        return "it was moved"
    if any(people.get(person) != shown for person, shown in record.people.items()):
        return "a name or photo changed"
    if missing := missing_outputs(place, record):
        return f"its {missing[0]} file is missing"
    if record.seals and rttm_may_be_edited(place, record):
        return "its .rttm file was edited"
    if record.index != index_name(place.out):
        return "its report needs a link to the index"
    return "its corrections changed" if corrections_stamp(place) != record.corrections else None


def publish(
    place: Place, bank: Bank, new: Decided | None = None, beamer: Beamer | None = None, **changes: Any
) -> Record:
    """Write the outputs between two records, so that a kill at any point leaves the result unfinished or whole.

    Outputs that would come out the same are left alone. `changes` are fields of its record.
    """
    with place.writing():
        old = load_record(place) or Record("")
        record = replace(old, transcript=current_transcript(old), index=index_name(place.out), moved=False)
        record = replace(record, **changes)
        with place.correcting():
            edited = rttm_may_be_edited(place, old)
            findings, corrections = _settle(place, bank, old, record, new, edited)
            record = replace(record, corrections=corrections_stamp(place))
        timeline = findings.corrected(corrections)
        record = _described(record, bank, findings, corrections, timeline)
        heard, unread = bool(new and new.heard), "transcript" in changes and old.text_problem
        beamer = beamer if heard or not beams_are_current(place, record) else None
        is_due = heard or edited or beamer or unread or old.begun or record.shown != old.shown
        if not (is_due or missing_outputs(place, old)):
            if record != old:
                save_record(place, record)
            return record
        timeline = timeline if new else with_tracks(place, old, timeline)
        outputs = [*dict.fromkeys(old.outputs + endings_due(record, timeline))]
        seals = spare_changed(place, old, record, timeline)
        if old.basis and old.inputs != record.inputs:
            drop_derived(place, record)
        save_record(place, record := replace(record, outputs=outputs, seals=seals, begun=time.time()))
        record = write_outputs(place, record, bank, timeline, findings.settings, beamer)
        save_record(place, record := replace(record, begun=None))
        return record


def _settle(
    place: Place, bank: Bank, old: Record, record: Record, new: Decided | None, edited: bool
) -> tuple[Findings, Corrections]:
    """Save the findings and the corrections as they are from now on."""
    corrections = stored = read_corrections(path := place.output(ENDING))
    try:
        earlier = findings = load_findings(place, old)
    except UserError as error:
        if not new:
            raise FindingsLost(str(error)) from None
        earlier = None
    if edited and earlier:
        corrections = with_hand_edits(place, old, bank, earlier, corrections)
    elif edited:
        set_aside(place.output(".rttm"), "has nothing left to be compared with")
    if new:
        numbers = earlier.numbers if earlier else Numbers()
        if earlier and not is_same_sound(earlier.timeline.duration, old.sound, new.timeline.duration, record.sound):
            numbers, earlier = Numbers({}, max(numbers.highest, corrections.numbered)), None
            if corrections.corrections:
                write_corrections(path, corrections)
                set_aside(path, "is of the recording that this one replaced", ".replaced")
                corrections = stored = Corrections()
        numbers.highest = max(numbers.highest, corrections.numbered)
        findings = new_findings(bank, new.timeline, new.settings, new.basis, numbers)
    findings, corrections = follow_bank(bank, findings, corrections, earlier)
    if corrections != stored:
        write_corrections(path, corrections)
    if findings is not earlier or not place.state(FOUND).exists():
        save_findings(place, findings)
    return findings, corrections


def _described(record: Record, bank: Bank, findings: Findings, corrections: Corrections, timeline: Timeline) -> Record:
    """`record`, saying what the outputs are about to show."""
    talk = {name: round(seconds, 3) for name, seconds in timeline.talk_time().items()}
    people = shown_people(bank, {*talk, *findings.people, *corrections.people}.__contains__)
    turns, home = turns_stamp(timeline.turns), str(bank.path.resolve())
    details = zlib.crc32(np.array([turn.confidence for turn in timeline.turns]).tobytes())
    made = [(findings.basis or {}).get(key) for key in ("version", "code")]
    shown = [turns, details, talk, str(timeline.source), findings.settings, people, record.transcript, record.index]
    shown += [record.transcribed, record.formats, record.split]
    return replace(
        record,
        source=record.source or os.path.realpath(timeline.source or ""),
        basis=findings.basis,
        people=people,
        duration=timeline.duration,
        talk=talk,
        voiceprints=findings.voiceprints,
        turns=turns,
        shown=zlib.crc32(json.dumps([*shown, home, made]).encode()),
        bank=home,
    )
