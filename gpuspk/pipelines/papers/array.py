"""The array paper (Even and others, 2011): from a meeting's audio to the likelihood ratios of every person's streams.

The first pass finds the moments when nobody talks, which give the noise covariance and each array's noise model. The
second beamforms and scores. `rank_fusion` decides.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, starmap
from typing import Any

import torch
from torch import Tensor

from gpuspk.constants import FRAME, RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.labels.frames import frame_middles
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.array.beams import LENGTH
from gpuspk.models.array.quiet import QuietMoments
from gpuspk.ops.array.fusion import array_weights, class_sizes
from gpuspk.ops.mfcc import mfcc
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.threads import in_threads, worth_threads
from gpuspk.pipelines.evidence import ArrayPaperEvidence
from gpuspk.pipelines.papers.models import band_notes, paper_models, pooled, shared_band
from gpuspk.pipelines.papers.rank_fusion import check_weights, present_first
from gpuspk.pipelines.papers.streams import StreamScorer
from gpuspk.pipelines.track.locate import locate
from gpuspk.settings import Settings
from gpuspk.settings.mfcc import MfccSettings

log = logging.getLogger(__name__)

FEATURES = MfccSettings()  # HTK's MFCC_E_D_A


def gather_scores(bank: Bank, source: Meeting, speakers: Sequence[Speaker], settings: Settings) -> ArrayPaperEvidence:
    """Per array, half second and person: each speaker's model and the noise model against the general one."""
    if settings.online:
        raise UserError(f"{source.path}: the array paper needs the whole meeting. Leave out online=true.")
    device = resolve_device(settings.device)
    check_weights(settings.vote.weights, len(source.audio), source.path)
    tracks = locate(source, settings)
    _check_size(source, tracks, len(speakers), settings)
    band = shared_band(FEATURES, min(audio.bandwidth for audio in source.audio), bank, speakers)
    models = speaker_models(bank, speakers, band, settings)
    block = max(1, round(settings.sizes.array_block_seconds / FRAME))

    # Once so large a piece has been freed, glibc keeps each block's memory, and does not fault it in again.
    torch.empty(31 << 20, dtype=torch.uint8)
    quiet, length = [QuietMoments(len(array.microphones), block * LENGTH, device) for array in source.arrays], 0
    for samples in ahead(source.blocks(block * FRAME)):
        length += samples[0].shape[1]
        _per_array(lambda moments, own: moments.push(upload(own, device)), quiet, samples, device)
    positions = tracks.at(frame_middles(length / RATE))
    slots, filled = present_first(positions[..., 0].isfinite())
    mouths = positions.take_along_dim(slots[..., None], 1).to(device)
    mouths[..., 2].nan_to_num_(settings.paper.mouth_height)

    scores = torch.zeros(len(quiet), *positions.shape[:2], len(speakers) + 2, device=device)
    if filled.any():
        make = partial(StreamScorer, mouths=mouths, filled=filled, band=band, models=models, settings=settings)
        scorers = _per_array(make, source.arrays, quiet, device)
        for samples in ahead(source.blocks(block * FRAME)):
            _per_array(StreamScorer.push, scorers, samples, device)
        packed = torch.stack([scorer.finish() for scorer in scorers])
        scores.scatter_(2, slots.to(device)[..., None].expand_as(packed), packed)
    centres = torch.stack([array.microphones[:, :2].mean(0) for array in source.arrays])
    return ArrayPaperEvidence(
        name=source.name,
        source=source.path,
        duration=length / RATE,
        step=FRAME,
        speakers=tuple(speaker.name for speaker in speakers),
        speech=scores[..., 0] - scores[..., -1],
        voices=scores[..., 1:-1] - scores[..., :1],
        weights=array_weights(positions[..., :2], centres).to(device) * scores[..., 0].any(-1),
        tracks=tracks,
        notes=(*source.notes, *band_notes(band), *_dead_channels(source, quiet)),
    )


def speaker_models(bank: Bank, speakers: Sequence[Speaker], band: MfccSettings, settings: Settings) -> Mixtures:
    """The general model, of everyone's enrolment audio, and then each speaker's."""

    def frames() -> list[Tensor]:
        device = resolve_device(settings.device)
        own = [torch.cat([mfcc(bank.audio(clip).to(device), band) for clip in s.clips]) for s in speakers]
        return [pooled(own), *own]

    return paper_models(bank, speakers, settings, f"array paper {band}", frames)


def _check_size(meeting: Meeting, tracks: Tracks, speakers: int, settings: Settings) -> None:
    _, filled = present_first(tracks.at(frame_middles(meeting.seconds))[..., 0].isfinite())
    if (count := sum(class_sizes(filled.shape[1], speakers))) > (limit := settings.paper.max_configurations):
        raise UserError(
            f"{meeting.path}: {filled.shape[1]} people at once and {speakers} speakers make {count:,} configurations "
            f"for method=paper to rank, and the limit is {limit:,}. Name those who came with --attendees, use "
            "method=default, or raise paper.max_configurations."
        )


def _per_array(work: Callable[[Any, Any], Any], firsts: Sequence, seconds: Sequence, device: torch.device) -> list[Any]:
    """`map`. Where there are a few cores and as many arrays, each array stays on one core from samples to scores."""
    pairs = [*zip(firsts, seconds, strict=True)]
    if len(pairs) >= torch.get_num_threads() and worth_threads(sys.maxsize, device):
        return [*chain.from_iterable(in_threads(lambda share: [*starmap(work, share)], pairs))]
    return [*starmap(work, pairs)]


def _dead_channels(meeting: Meeting, quiet: Sequence[QuietMoments]) -> Iterator[str]:
    for array, moments in zip(meeting.arrays, quiet, strict=True):
        if dead := moments.dead().nonzero()[:, 0].tolist():
            note = f"Array {array.name}: microphone {', '.join(map(str, dead))} (from 0) was silent for long. Check it."
            log.warning("%s: %s", meeting.path, note)
            yield note
