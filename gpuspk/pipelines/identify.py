"""Who spoke when: gather an input's evidence by its method, and decide."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeGuard

from gpuspk.errors import UserError, attempt, only
from gpuspk.io.arguments import as_sound, is_one_sound
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.sources import Given, Recording, Source, resolve_source
from gpuspk.io.timeline import Timeline
from gpuspk.memory import shrinking, shrunk_sizes
from gpuspk.models.pretrained import settled
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.evidence_cache import EvidenceCache
from gpuspk.pipelines.methods import MONO, choose_method, method_of
from gpuspk.pipelines.mono.gather import gather_many
from gpuspk.pipelines.online import listen
from gpuspk.settings import DEFAULTS, Settings

log = logging.getLogger(__name__)

Names = Sequence[str] | None
Progress = Callable[[float], object]


def identify(bank: GivenBank, path: Given, settings: Settings = DEFAULTS, attendees: Names = None) -> Timeline:
    """Who spoke when in an audio file, a meeting file or `(samples, rate)`."""
    return only(identify_many(bank, [path], settings, attendees))


def identify_many(
    bank: GivenBank,
    paths: Given | Iterable[Given],
    settings: Settings = DEFAULTS,
    attendees: Names = None,
    progress: Progress | None = None,
    keep: Callable[[Evidence], object] = lambda evidence: None,
) -> Iterator[Timeline | UserError]:
    """`identify` of each path in turn, or what is wrong with it. `progress` is told the seconds of audio done.

    `keep` is handed each one's evidence, where there is any, just before its timeline is yielded.
    """
    bank, settings = open_bank(bank), settled(settings)
    tell: Progress = progress or (lambda seconds: None)
    cache = EvidenceCache(Path(settings.sweep.cache), bank, settings, attendees) if settings.sweep.cache else None

    def is_mono(source: Source | UserError) -> TypeGuard[Recording]:
        return isinstance(source, Recording) and choose_method(source, settings) is MONO

    def is_batched(source: Source | UserError) -> bool:
        return is_mono(source) and not settings.online and not (cache and cache.file(source).exists())

    def gathered(source: Source, evidence: Evidence) -> Timeline:
        return decided(cache.save(source, evidence) if cache else evidence)

    def decided(evidence: Evidence) -> Timeline:
        keep(evidence)
        return decide(evidence, settings)

    def alone(source: Source) -> Timeline:
        if is_mono(source) and settings.online:
            timeline = _noted(listen(bank, source, settings, attendees))
        elif cache and (evidence := cache.load(source)):
            log.info("%s is decided from the evidence that was gathered before.", source.path)
            timeline = decided(evidence)
        else:
            timeline = gathered(source, gather(bank, source, settings, attendees))
        tell(timeline.duration)
        return timeline

    many: Any = [paths] if isinstance(paths, Source) or is_one_sound(paths) else paths
    sources = (attempt(partial(_source, settings), path) for path in many)
    for batched, run in groupby(sources, is_batched):
        if batched:
            for found in gather_many(bank, filter(is_mono, run), bank.select(attendees), settings, tell):
                yield found if isinstance(found, UserError) else gathered(*found)
        else:
            yield from (source if isinstance(source, UserError) else attempt(alone, source) for source in run)


@shrinking
def gather(bank: GivenBank, path: Given, settings: Settings = DEFAULTS, attendees: Names = None) -> Evidence:
    """The costly half of `identify`."""
    bank, source = open_bank(bank), _source(settings, path)
    speakers = bank.select(source.attendees if attendees is None else attendees)
    return choose_method(source, settings).gather(bank, source, speakers, shrunk_sizes(settings))


def decide(evidence: Evidence, settings: Settings = DEFAULTS) -> Timeline:
    """The cheap half of `identify`."""
    return _noted(replace(method_of(evidence).decide(evidence, settings), models=evidence.models))


def _source(settings: Settings, given: Given) -> Source:
    return resolve_source(given if isinstance(given, Source) else as_sound(given), settings.channels)


def _noted(timeline: Timeline) -> Timeline:
    return timeline if timeline.turns else replace(timeline, notes=(*timeline.notes, "No speech was found."))
