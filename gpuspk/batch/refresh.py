"""Bring all that an output folder holds up to date with the bank and the corrections, without audio."""

import logging
from collections.abc import Callable, Container
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path

from pydantic import TypeAdapter

from gpuspk.batch.causes import NO_SPACE, explain
from gpuspk.batch.findings import load_findings
from gpuspk.batch.kept import evidence_stamp, has_current_embeddings, load_evidence
from gpuspk.batch.publish import Decided, publish, shown_people, why_outdated
from gpuspk.batch.records import Place, Record, all_records, running
from gpuspk.batch.result import Result
from gpuspk.batch.summary import write_summary
from gpuspk.batch.text import current_transcript
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.corrections.making import turns_of
from gpuspk.io.stamps import settings_stamp
from gpuspk.models.pretrained import model_names, settled
from gpuspk.pipelines.enroll.people import Enrolled, enroll_voice
from gpuspk.pipelines.renaming import Namer
from gpuspk.settings import DEFAULTS, Settings

log = logging.getLogger(__name__)


def refresh_archive(bank: GivenBank, out: str | PathLike) -> Path | None:
    """Name the voices of every result in `out` by the bank as it is now, and return the index, if there is one.

    Each keeps the settings and attendees that it was made with. No audio is read and nothing is downloaded.
    """
    bank = open_bank(bank)
    with running(Path(out)):
        refresh_results(bank, Path(out))
        return write_summary(bank, Path(out))


def name_voice(
    bank: GivenBank, out: str | PathLike, key: str, voice: str, name: str, settings: Settings = DEFAULTS
) -> Enrolled:
    """Enrol a voice of one result under `name`, new or known, and name that person throughout `out`."""
    result = Result(bank := open_bank(bank), out, key)
    timeline = result.timeline()
    voice, name = turns_of(timeline, voice)[0].speaker, known.name if (known := bank.find(name)) else name
    person = enroll_voice(bank, timeline, voice, name, settled(settings, fetch=False))
    result.rename_voice(voice, person.name)  # it holds even where the models disagree
    refresh_archive(bank, out)
    return person


def refresh_results(bank: Bank, out: Path, but: Container[str] = ()) -> None:
    """`publish` those that are due, but not the keys in `but`, nor what another bank made."""
    people, home, fingerprint = shown_people(bank), str(bank.path.resolve()), bank.fingerprint
    namer = cache(lambda settings: Namer(bank, settings))
    for key, record in all_records(out, but).items():
        place = Place(out, key)
        is_foreign = record.bank and record.bank != home and Path(record.bank).exists()
        if is_foreign or not record.basis or not place.output(".json").exists():
            continue
        try:
            is_behind = record.basis["bank"] != fingerprint  # so a name that was only typed may be enrolled by now
            new = _named_again(place, record, bank, namer) if is_behind else None
            is_due = new or (is_behind and record.corrections)
            if is_due or why_outdated(place, record, people) or current_transcript(record) != record.transcript:
                publish(place, bank, new)
        except (UserError, OSError) as error:
            if isinstance(error, OSError) and error.errno in NO_SPACE:
                raise
            log.warning("%s is left as it is. %s", place.output(".*"), explain(error))


@cache
def _settings_reader() -> Callable[[object], Settings]:
    return TypeAdapter(Settings).validate_python


def _named_again(place: Place, record: Record, bank: Bank, namer: Callable[[Settings], Namer]) -> Decided | None:
    """None where there is no evidence, or its embedder is no longer to be had."""
    basis = record.basis or {}
    if not record.evidence or record.evidence != evidence_stamp(basis) or not has_current_embeddings(record):
        return None
    findings = load_findings(place, record)
    try:
        settings = settled(replace(_settings_reader()(findings.settings), device="cpu"), fetch=False)
        if record.models["embedder"] != model_names(settings)["embedder"]:
            settings = replace(settings, models="builtin")
        stamp = settings_stamp(settings, ["voice"])["voice.background"]
        if record.models["embedder"] != model_names(settings)["embedder"] or stamp != basis["voice.background"]:
            return None
    except ValueError:
        return None
    if not (evidence := load_evidence(place, record)):
        return None
    chosen = basis["attendees"]
    speakers = [speaker for speaker in bank.speakers if chosen is None or speaker.id in chosen]
    timeline = namer(settings)(replace(evidence, source=findings.timeline.source or evidence.source), speakers)
    return Decided(timeline, findings.settings, basis | {"bank": bank.fingerprint})
