"""Evidence kept on disk, keyed by the input, the bank, and the settings, models and code that make it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from gpuspk.device import resolve_device
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import digest
from gpuspk.io.source_stamp import source_stamp
from gpuspk.io.sources import Source
from gpuspk.io.stamps import code_stamp, settings_stamp
from gpuspk.io.tensor_file import read_tensors, write_tensors
from gpuspk.models.pretrained import model_names, settled
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.evidence_file import from_tensors, to_tensors
from gpuspk.pipelines.identify import gather
from gpuspk.settings import EVIDENCE_SIDE, Settings

log = logging.getLogger(__name__)


def cached_evidence(
    folder: Path, bank: Bank, source: Source, settings: Settings, attendees: Sequence[str] | None = None
) -> Evidence:
    """`gather`, unless `folder` has its result for the same files, people, models, code and evidence-side settings."""
    chosen = None if attendees is None else [speaker.id for speaker in bank.select(attendees)]
    people = bank.fingerprint, [speaker.name for speaker in bank.speakers], chosen
    settings = settled(settings)
    recipe = settings_stamp(settings, EVIDENCE_SIDE) | {"models": model_names(settings)}
    key = digest(ascii([code_stamp(), source_stamp(source), people, recipe]))
    file = folder / f"{key}.safetensors"
    if (tensors := read_tensors(file)) is None:
        log.info("Gathering the evidence of %s", source.path)
        write_tensors(file, tensors := to_tensors(gather(bank, source, settings, attendees)))
    return from_tensors(tensors, source.path, resolve_device(settings.device))
