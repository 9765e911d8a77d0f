"""The costly half: diarize recordings piece by piece, and compare their voices with the enrolled people's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError, only
from gpuspk.io.audio import Audio
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.sources import Recording
from gpuspk.models.diarization.diarizer import Diarization, Diarizer
from gpuspk.models.segmentation.segmenter import STEP, frame_total
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.naming import contested
from gpuspk.pipelines.stages import load_diarizer
from gpuspk.settings import Settings

PIECE = 300 * RATE  # samples that are diarized together; a recording's last piece may be half as long again
BATCH_BLOCKS = 8  # a batch of pieces, of one recording or many, is about this many blocks long


class _Piece(NamedTuple):
    recording: Recording
    audio: Audio
    wave: Tensor
    start: int  # samples before it
    last: bool


def gather_mono(bank: Bank, recording: Recording, speakers: Sequence[Speaker], settings: Settings) -> MonoEvidence:
    if settings.online:
        raise UserError(
            "online=true keeps no evidence to sweep. Sweep without it: its `naming` settings hold for both."
        )
    return only(gather_many(bank, [recording], speakers, settings))


def gather_many(
    bank: Bank,
    recordings: Iterable[Recording | Path],
    speakers: Sequence[Speaker],
    settings: Settings,
    progress: Callable[[float], object] = lambda seconds: None,
    diarizer: Diarizer | None = None,
) -> Iterator[MonoEvidence | UserError]:
    """Each one's evidence, or what is wrong with it, by `diarizer` or that of the settings. Decoding runs ahead."""
    diarizer, device = diarizer or load_diarizer(settings), resolve_device(settings.device)
    known = enrolled_voices(bank, speakers, diarizer.embedder, settings)

    def evidence(end: _Piece, whole: Diarization) -> MonoEvidence:
        samples = end.start + len(end.wave)
        frames = slice(frame_total(samples))
        return MonoEvidence(
            name=end.recording.name,
            source=end.recording.file,
            duration=samples / RATE,
            step=STEP / RATE,
            speakers=tuple(speaker.name for speaker in speakers),
            speech=whole.speech[frames],
            talker=whole.talkers[frames],
            certainty=whole.certainty[frames],
            identity=contested(diarizer.embedder.scoring.identity(whole.voices, known)),
            voiceprints=whole.voices.voiceprints,
            sums=whole.voices.sums,
            seconds=whole.voices.seconds,
            turn_weights=diarizer.segmenter.calibration.turn,
            notes=tuple(end.audio.notes),
            models={"segmenter": diarizer.segmenter.name, "embedder": diarizer.embedder.name},
        )

    done: list[Diarization] = []
    described = (Recording(item) if isinstance(item, Path) else item for item in recordings)
    for batch in ahead(_batches(described, BATCH_BLOCKS * settings.sizes.block_seconds * RATE)):
        pieces = [item for item in batch if isinstance(item, _Piece)]
        waves, whole = [upload(p.wave, device) for p in pieces], [p.last and not p.start for p in pieces]
        found = iter(diarizer(waves, whole) if pieces else ())
        for item in batch:
            if isinstance(item, UserError):
                yield item
                continue
            done = [*(done if item.start else ()), next(found)]
            progress(len(item.wave) / RATE)
            if item.last:
                yield evidence(item, diarizer.link(done))


def _batches(recordings: Iterable[Recording], samples: float) -> Iterator[list[_Piece | UserError]]:
    """Pieces in order, as many at a time as make `samples` if each were as long as their longest."""
    batch: list[_Piece | UserError] = []
    longest = RATE
    for item in (item for recording in recordings for item in _pieces(recording)):
        length = len(item.wave) if isinstance(item, _Piece) else 0
        if batch and (len(batch) + 1) * max(longest, length) > samples:
            yield batch
            batch, longest = [], RATE
        batch.append(item)
        longest = max(longest, length)
    yield batch


def _pieces(recording: Recording) -> Iterator[_Piece | UserError]:
    """The pieces of one recording. If it is damaged, an error stands in place of the rest."""
    held, start = [torch.zeros(0)], 0
    try:
        audio = recording.open()
        for block in audio.mono_blocks(PIECE / RATE / 10):
            held.append(block)
            if sum(map(len, held)) > 1.5 * PIECE:
                yield _Piece(recording, audio, torch.cat(held[:11]), start, False)
                del held[1:11]
                start += PIECE
        yield _Piece(recording, audio, torch.cat(held), start, True)
    except UserError as error:
        yield error
