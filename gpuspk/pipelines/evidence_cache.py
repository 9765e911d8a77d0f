"""Evidence kept on disk, keyed by the input, the bank, and the settings, models and code that make it."""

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
from gpuspk.settings import EVIDENCE_SIDE, Settings


class EvidenceCache:
    def __init__(self, folder: Path, bank: Bank, settings: Settings, attendees: Sequence[str] | None = None) -> None:
        chosen = None if attendees is None else [speaker.id for speaker in bank.select(attendees)]
        people = bank.fingerprint, [speaker.name for speaker in bank.speakers], chosen
        recipe = settings_stamp(settings := settled(settings), EVIDENCE_SIDE) | {"models": model_names(settings)}
        self._folder, self._device, self._basis = folder, settings.device, digest(ascii([code_stamp(), people, recipe]))

    def file(self, source: Source) -> Path:
        return self._folder / f"{digest(ascii([self._basis, source.name, source_stamp(source)]))}.safetensors"

    def load(self, source: Source) -> Evidence | None:
        """None if it is missing or damaged."""
        tensors = read_tensors(self.file(source))
        return (
            from_tensors(tensors, getattr(source, "file", source.path), resolve_device(self._device))
            if tensors
            else None
        )

    def save[Kind: Evidence](self, source: Source, evidence: Kind) -> Kind:
        write_tensors(self.file(source), to_tensors(evidence))
        return evidence
