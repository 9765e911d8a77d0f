"""Take what someone changed in `NAME.rttm` as a correction."""

import logging
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpuspk.batch.changed import is_changed, set_aside
from gpuspk.batch.findings import Findings, enrolled
from gpuspk.batch.records import Place, Record
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.corrections.file import Corrections
from gpuspk.io.corrections.making import difference
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.io.names import clean_name, is_unknown, label, name_key
from gpuspk.io.paths import read_text
from gpuspk.io.results import read_timeline
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.pipelines.numbering import number_of, spans_by_voice

log = logging.getLogger(__name__)

NO_SEAL = [None] * 3  # no file matches it


def turns_stamp(turns: Iterable[Turn]) -> int:
    """The same for a timeline's turns and for those that are read from its RTTM file."""
    voices = sorted((label(voice), spans) for voice, spans in spans_by_voice(turns).items())
    crc = 0
    for voice, spans in voices:
        times = (np.array(sorted(spans)) * 1000).round().astype("<i8")
        crc = zlib.crc32(times[times[:, 1] > times[:, 0]].tobytes(), zlib.crc32(ascii(voice).encode(), crc))
    return crc


def rttm_may_be_edited(place: Place, record: Record) -> bool:
    return is_changed(place.output(".rttm"), record.seals.get(".rttm", NO_SEAL))


def with_hand_edits(place: Place, record: Record, bank: Bank, findings: Findings, kept: Corrections) -> Corrections:
    """`kept`, and one more correction if the RTTM file no longer says what was written. All else in it is set aside."""
    path = place.output(".rttm")
    try:
        files = read_rttm(path)
        turns = next(iter(files.values())) if len(files) == 1 else files.get(label(place.name), [])
        if files and not turns:
            raise UserError(f"It has no turns under the file id {label(place.name)}.")
        if turns_stamp(turns) != record.turns:
            kept = _with_difference(_as_shown(place, record, findings, kept), turns, record, bank, findings, kept)
        if sum(bool(line.strip()) for line in read_text(path).split("\n")) > len(turns):
            set_aside(path, "holds more than turns", copy=True)
    except ValueError as error:
        log.warning("%s", error)
        set_aside(path, "cannot be taken as a correction")
    return kept


def _as_shown(place: Place, record: Record, findings: Findings, kept: Corrections) -> Timeline:
    """The turns that were edited. Corrections that were made since then are not among them, and so are not undone."""
    if ".json" not in record.seals or not is_changed(place.output(".json"), record.seals[".json"]):
        with suppress(UserError):
            return read_timeline(place.output(".json"), positions=False)
    return findings.corrected(kept)


def _with_difference(
    shown: Timeline, turns: list[Turn], record: Record, bank: Bank, findings: Findings, kept: Corrections
) -> Corrections:
    known = {name_key(name): name for name in (*(speaker.name for speaker in bank.speakers), *shown.talk_time())}
    names = {
        own: known.get(name_key(own)) or (name_key(own).replace("_", "-") if is_unknown(own) else clean_name(own))
        for own in {turn.speaker for turn in turns}
    }
    correction = difference(shown, (replace(turn, speaker=names[turn.speaker]) for turn in turns))
    if not correction.edits:
        return kept
    # The file has the names of its day. Those of `kept` are older or newer, but the ids are the same.
    held = {ids[0]: name for name, ids in (findings.people | kept.people).items() if ids}
    then = {name: held.get(person, name) for person, (name, _) in record.people.items()}
    used = Corrections((correction := correction.renamed(then),)).names
    people = enrolled(bank, used) | {then[name]: (person,) for person, (name, _) in record.people.items()}
    log.info("The changes to %s.rttm are taken as a correction", shown.name)
    numbered = max([kept.numbered, *map(number_of, used)])
    return Corrections((*kept.corrections, correction), people | findings.people | kept.people, numbered)
