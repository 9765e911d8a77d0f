"""A sweep's evidence: gathered once, and for each further setting of the clustering without the networks."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.errors import only
from gpuspk.io.bank import Bank
from gpuspk.io.sources import Recording, Source
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.pretrained import settled
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.evidence_cache import EvidenceCache
from gpuspk.pipelines.identify import gather
from gpuspk.pipelines.mono.gather import gather_many
from gpuspk.pipelines.stages import clustering, load_diarizer
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

Names = Sequence[str] | None


def cached_evidence(folder: Path, bank: Bank, source: Source, settings: Settings, attendees: Names = None) -> Evidence:
    """`gather`, unless `folder` has its result for the same files, people, models, code and evidence-side settings."""
    settings = settled(settings)
    kept = EvidenceCache(folder, bank, settings, attendees)
    if not (evidence := kept.load(source)):
        log.info("Gathering the evidence of %s", source.path)
        evidence = kept.save(source, gather(bank, source, settings, attendees))
    return evidence


def clustered_evidence(
    folder: Path, bank: Bank, source: Recording, variants: Sequence[Settings], attendees: Names = None
) -> Iterator[Evidence]:
    """`cached_evidence` for each of `variants`, which differ in the clustering alone. No wave meets a network twice."""

    @cache
    def remembering() -> Diarizer:
        log.info("Gathering the evidence of %s", source.path)
        plain = load_diarizer(variants[0])
        stages: Any = _Remembering(plain.segmenter, list), _Remembering(plain.embedder, torch.stack)
        return replace(plain, segmenter=stages[0], embedder=stages[1])

    speakers = bank.select(source.attendees if attendees is None else attendees)
    for settings in variants:
        kept = EvidenceCache(folder, bank, settings, attendees)
        if not (evidence := kept.load(source)):
            diarizer = replace(remembering(), clustering=clustering(remembering().embedder, settings.voice))
            evidence = kept.save(*only(gather_many(bank, [source], speakers, settings, diarizer=diarizer)))
        yield evidence


class _Remembering:
    """A stage that keeps what it made of each wave. `join` turns these parts into its result."""

    def __init__(self, stage: Callable[[Sequence[Tensor]], Any], join: Callable[[list[Any]], Any]) -> None:
        self._stage, self._join = stage, join
        self._known: dict[bytes, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)

    def __call__(self, waves: Sequence[Tensor]) -> Any:
        keys = [hashlib.sha256(wave.cpu().contiguous().numpy().data).digest() for wave in waves]
        if new := {key: wave for key, wave in zip(keys, waves, strict=True) if key not in self._known}:
            self._known.update(zip(new, self._stage([*new.values()]), strict=True))
        return self._join([self._known[key] for key in keys]) if keys else self._stage(waves)
