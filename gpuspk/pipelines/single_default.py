"""The default method for plain audio."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead
from gpuspk.errors import UserError
from gpuspk.io.audio import Audio, open_audio
from gpuspk.io.bank import Bank
from gpuspk.io.manifest import Speaker
from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Timeline
from gpuspk.models.likeness import turn_confidence
from gpuspk.ops.decode import bridge
from gpuspk.ops.voices import is_narrowband
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.naming import name_voices
from gpuspk.pipelines.single_voices import Piece, evidence, long_pieces, short_pieces
from gpuspk.pipelines.turns import to_turns
from gpuspk.pipelines.voices import WIDE_HERTZ, Voices
from gpuspk.settings import Settings

OPENING = 60 * RATE  # samples by which the bandwidth is judged; shorter recordings are batched
BATCH_BLOCKS = 8  # a batch of short recordings, or of a long one's pieces, is about this many blocks long


@dataclass
class _Recording:
    path: Path
    audio: Audio
    opening: Tensor  # at least OPENING samples, or all
    rest: Iterator[Tensor]
    samples: int = 0  # read so far

    @property
    def short(self) -> bool:
        return len(self.opening) < OPENING

    @property
    def narrow(self) -> bool:
        return self.audio.bandwidth < WIDE_HERTZ or bool(is_narrowband(self.opening[:OPENING]))

    def blocks(self, seconds: float) -> Iterator[Tensor]:
        for block in chain(self.opening.split(round(seconds * RATE)), () if self.short else ahead(self.rest)):
            self.samples += len(block)
            yield block


def gather_many(
    bank: Bank,
    paths: Iterable[Path],
    speakers: Sequence[Speaker],
    settings: Settings,
    progress: Callable[[float], object],
) -> Iterator[Evidence | UserError]:
    """Each path's evidence, or what is wrong with it. Decoding runs ahead, and short files are batched."""
    models = cache(lambda narrow: Voices(bank, speakers, settings, narrow))
    seconds = settings.sizes.block_seconds
    for batch in ahead(_batches(paths, seconds)):
        short = [(item.narrow, item) for item in batch if isinstance(item, _Recording) and item.short]
        ready: dict[int, tuple[Voices, list[Piece]]] = {}
        for narrow in {narrow for narrow, _ in short}:
            items = [item for band, item in short if band == narrow]
            pieces = short_pieces(models(narrow), [torch.cat([*item.blocks(OPENING)]) for item in items])
            ready |= {id(item): (models(narrow), [piece]) for item, piece in zip(items, pieces, strict=True)}
            progress(sum(item.samples for item in items) / RATE)
        for item in batch:
            if isinstance(item, UserError):
                yield item
                continue
            voices, made = ready.get(id(item)) or (models(item.narrow), None)
            try:
                made = made or list(long_pieces(voices, item.blocks(seconds), progress, BATCH_BLOCKS * seconds))
            except UserError as error:  # the file is damaged further in
                yield error
            else:
                found = evidence(voices, made, item.path, item.samples)
                yield replace(found, notes=(*item.audio.notes, *found.notes))


def _batches(paths: Iterable[Path], seconds: float) -> Iterator[list[_Recording | UserError]]:
    batch: list[_Recording | UserError] = []
    longest = RATE
    for path in paths:
        try:
            audio = open_audio(path)
            blocks, opening = audio.mono_blocks(seconds), [torch.zeros(0)]
            while sum(map(len, opening)) < OPENING and (block := next(blocks, None)) is not None:
                opening.append(block)
            batch.append(item := _Recording(path, audio, torch.cat(opening), blocks))
            longest = max(longest, len(item.opening)) if item.short else round(BATCH_BLOCKS * seconds * RATE)
        except UserError as error:
            batch.append(error)
        if len(batch) * longest >= BATCH_BLOCKS * seconds * RATE:
            yield batch
            batch, longest = [], RATE
    yield batch


def frame_states(evidence: Evidence, naming: Any) -> Tensor:
    """(..., frames): the voice that talks, or -1. Fields of `naming` may be tensors (...) of trials."""
    assert evidence.talker is not None
    threshold, pause = (
        torch.as_tensor(value, device=evidence.speech.device, dtype=torch.float64)[..., None]
        for value in (naming.speech_threshold, naming.pause)
    )
    speech = bridge(evidence.speech[0, :, 0] > threshold.float(), evidence.talker, (pause / evidence.step + 1e-6).int())
    return evidence.talker.where(speech, -1)


def decide(evidence: Evidence, settings: Settings) -> Timeline:
    assert evidence.talker is not None and evidence.certainty is not None and evidence.voiceprints is not None
    labels, chances = name_voices(evidence, settings)
    states = frame_states(evidence, settings.naming)
    sure = evidence.certainty * evidence.speech[0, :, 0].sub(settings.naming.speech_threshold).sigmoid()
    turns = to_turns(states, labels, evidence.step, sure, duration=evidence.duration)
    named = dict(sorted(zip(labels, chances, strict=True)))
    turns = [
        replace(turn, confidence=named[turn.speaker] * turn_confidence(turn.confidence, turn.end - turn.start))
        for turn in turns
    ]
    heard = {turn.speaker for turn in turns if is_unknown(turn.speaker)}
    prints = {label: row.tolist() for label, row in zip(labels, evidence.voiceprints, strict=True) if label in heard}
    return Timeline(evidence.name, evidence.duration, tuple(turns), evidence.source, None, evidence.notes, prints)
