"""The costly half: diarize recordings piece by piece, and compare their voices with the enrolled people's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import torch

from gpuspk.constants import RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError, only
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.sources import Recording
from gpuspk.memory import shrinking, shrunk
from gpuspk.models.diarization.diarizer import Diarization, Diarizer
from gpuspk.models.segmentation.segmenter import STEP, frame_total
from gpuspk.pipelines.channels.join import join_channels
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.mono.pieces import Piece, batches, decoded
from gpuspk.pipelines.naming import with_priors
from gpuspk.pipelines.stages import load_diarizer
from gpuspk.settings import Settings

BATCH_BLOCKS = 8  # a batch of pieces, of one recording or many, is about this many blocks long


def gather_mono(bank: Bank, recording: Recording, speakers: Sequence[Speaker], settings: Settings) -> MonoEvidence:
    if settings.online:
        raise UserError(
            "online=true keeps no evidence to sweep. Sweep without it: its `naming` settings hold for both."
        )
    return only(gather_many(bank, [recording], speakers, settings))[1]


def gather_many(
    bank: Bank,
    recordings: Iterable[Recording | Path],
    speakers: Sequence[Speaker],
    settings: Settings,
    progress: Callable[[float], object] = lambda seconds: None,
    diarizer: Diarizer | None = None,
) -> Iterator[tuple[Recording, MonoEvidence] | UserError]:
    """Each with its evidence, or what is wrong with it, by `diarizer` or that of the settings. Decoding runs ahead."""
    diarizer, device = diarizer or load_diarizer(settings), resolve_device(settings.device)
    known = enrolled_voices(bank, speakers, diarizer.embedder, settings)

    def evidence(end: Piece, done: dict[int | None, list[Diarization]]) -> MonoEvidence:
        recording, separation = end.streams.recording, end.streams.separation
        if separation:
            loose = replace(diarizer, clustering=replace(diarizer.clustering, fewest=1, most=None))
            found = [loose.link(done[channel]) for channel in range(len(separation.channels))]
            (whole, names), samples = join_channels(found, separation, diarizer.clustering), separation.samples
        else:
            whole, names, samples = diarizer.link(done[None]), (), end.start + len(end.wave)
        frames = slice(frame_total(samples))
        unnamed = MonoEvidence(
            name=recording.name,
            source=recording.file,
            duration=samples / RATE,
            step=STEP / RATE,
            speakers=tuple(speaker.name for speaker in speakers),
            speech=whole.speech[frames],
            talker=whole.talkers[frames],
            certainty=whole.certainty[frames],
            identity=diarizer.embedder.scoring.identity(whole.voices, known),
            voiceprints=whole.voices.voiceprints,
            sums=whole.voices.sums,
            seconds=whole.voices.seconds,
            turn_weights=diarizer.segmenter.calibration.turn,
            channels=separation.channels if separation else (),
            given_names=names,
            notes=end.streams.notes,
            models={"segmenter": diarizer.segmenter.name, "embedder": diarizer.embedder.name},
        )
        return with_priors(unnamed)

    done: dict[int | None, list[Diarization]] = {}
    described = (Recording(item) if isinstance(item, Path) else item for item in recordings)
    size = BATCH_BLOCKS * settings.sizes.block_seconds * RATE
    for batch in ahead(batches(decoded(described, settings.channels, device), size)):
        found = iter(_diarized(diarizer, [item for item in batch if isinstance(item, Piece)], device))
        for item in batch:
            if isinstance(item, UserError):
                yield item
                continue
            done[item.channel] = [*(done[item.channel] if item.start else ()), next(found)]
            progress(len(item.wave) / RATE)
            if item.last:
                yield item.streams.recording, evidence(item, done)


@shrinking
def _diarized(diarizer: Diarizer, pieces: list[Piece], device: torch.device) -> list[Diarization]:
    found = []
    for some in batched(pieces, shrunk(len(pieces), device)):
        whole = [piece.last and not piece.start and piece.channel is None for piece in some]
        found += diarizer([upload(piece.wave, device) for piece in some], whole)
    return found
