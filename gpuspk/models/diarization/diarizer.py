"""The stages in a row: segment, embed, cluster and resegment a few minutes at a time, then link these pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.device import upload
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.resegmentation import resegment
from gpuspk.models.diarization.segments import Segments, cut_segments
from gpuspk.models.segmentation.segmenter import STEP, Segmentation, Segmenter
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.scoring import Voices, reliability
from gpuspk.ops.decode import nearest
from gpuspk.ops.tiles import product

SILENT = -20.0  # log-odds where nobody can be talking


class Diarization(NamedTuple):
    """Per frame, the first and the second talker."""

    speech: Tensor  # (frames, 2): log-odds that there is one
    talkers: Tensor  # (frames, 2): the likeliest voices; in silence the first is that of the nearest speech
    certainty: Tensor  # (frames, 2): the chance that this voice is among those who talk
    voices: Voices


@dataclass(frozen=True)
class Diarizer:
    segmenter: Segmenter
    embedder: Embedder
    clustering: Clustering

    def __call__(self, waves: Sequence[Tensor], whole: Sequence[bool]) -> list[Diarization]:
        """Diarize pieces of a few minutes at most, each by itself. `whole` marks those that are a whole recording."""
        waves = [pad(wave, (0, max(STEP - len(wave), -len(wave) % STEP))) for wave in waves]
        segmentations = self.segmenter(waves)
        segments = [*map(cut_segments, segmentations)]
        speech = [part for wave, own in zip(waves, segments, strict=True) for part in segment_waves(wave, own)]
        embeddings = self.embedder(speech).split([len(own.frames) for own in segments])
        return [*map(self.diarize, segmentations, segments, embeddings, whole)]

    def link(self, pieces: Sequence[Diarization]) -> Diarization:
        """Join the pieces of one recording."""
        if len(pieces) == 1:
            return pieces[0]
        speech, talkers, certainty, voices = zip(*pieces, strict=True)
        parts = Voices.joined([*voices])
        heard = (parts.seconds > 0).nonzero()[:, 0]  # a piece with no segments has one empty voice
        labels = torch.zeros_like(parts.seconds, dtype=torch.long)
        labels[heard] = self.clustering(parts.at(heard)).to(labels.device)
        maps = labels.int().split([len(own.seconds) for own in voices])
        linked = torch.cat([own[local] for own, local in zip(maps, talkers, strict=True)])
        return Diarization(
            torch.cat(speech), linked, torch.cat(certainty), parts.grouped(labels, int(labels.max()) + 1)
        )

    def shares(self, frames: int, segments: Segments, embeddings: Tensor, whole: bool = True) -> tuple[Tensor, Voices]:
        """The voices of a piece, and the chance of each (frames, voices) in the frames of its segments."""
        device, calibration = embeddings.device, self.clustering.calibration
        parts = Voices.of(embeddings, upload(segments.seconds, device))
        labels = (self.clustering if whole else replace(self.clustering, fewest=1, most=None))(parts, segments.links)
        voices = parts.grouped(upload(labels, device), max(labels.tolist(), default=0) + 1)
        cosines = product(embeddings, voices.embeddings.T) / reliability(voices.seconds, calibration.settled)
        owners = torch.zeros(frames, dtype=torch.long)
        for number, own in enumerate(segments.frames, 1):
            owners[own] = number
        return pad((calibration.merge[0] * cosines).softmax(1), (0, 0, 1, 0))[upload(owners, device)], voices

    def diarize(self, segmentation: Segmentation, segments: Segments, embeddings: Tensor, whole: bool) -> Diarization:
        """The cheap part of a call, for one piece."""
        shares, voices = self.shares(len(segmentation.speech), segments, embeddings, whole)
        speech, chances = resegment(segmentation, shares, self.segmenter.calibration)
        if chances.shape[1] == 1:
            chances, speech[:, 1] = chances.expand(-1, 2), SILENT
        best, talkers = chances.topk(2)
        talkers = talkers.clamp_max(len(voices.seconds) - 1).int()
        talkers[:, 0] = talkers[nearest(speech[:, 0] > 0), 0].where(speech[:, 0] <= 0, talkers[:, 0])
        both = speech[:, 1].sigmoid()
        second = best[:, 1] / (1 - best[:, 0]).clamp_min(best[:, 1]).clamp_min(1e-9)
        certainty = torch.stack([(best[:, 0] + both * best[:, 1]).clamp_max(1), second], 1)
        return Diarization(speech, talkers, certainty, voices)


def segment_waves(wave: Tensor, segments: Segments) -> list[Tensor]:
    """The samples of each segment of (samples)."""
    index = upload(torch.cat([torch.zeros(0, dtype=torch.long), *segments.frames]), wave.device)
    return [*wave.view(-1, STEP)[index].flatten().split([len(own) * STEP for own in segments.frames])]
