"""The stages in a row: segment, embed, cluster and resegment a few minutes at a time, then link these pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.device import upload
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.discriminant import whitened_spectra
from gpuspk.models.diarization.resegmentation import resegment
from gpuspk.models.diarization.segments import Segments, cut_segments, local_links
from gpuspk.models.segmentation.segmenter import STEP, Segmentation, Segmenter
from gpuspk.models.speaker.embedder import Embedder
from gpuspk.models.speaker.scoring import Voices, reliability
from gpuspk.ops.decode import nearest
from gpuspk.ops.tiles import product

SILENT = -20.0  # log-odds where nobody can be talking
KNOWN = 15.0  # seconds of a voice from which more would add little to its embedding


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
        segments, embeddings = zip(*self.embed(waves, [*map(cut_segments, segmentations)]), strict=True)
        spectra = map(whitened_spectra, waves, segmentations)
        return [*map(self.diarize, segmentations, spectra, segments, embeddings, whole)]

    def embed(self, waves: Sequence[Tensor], segments: Sequence[Segments]) -> list[tuple[Segments, Tensor]]:
        """Of each wave, the segments that are worth embedding, and their embeddings.

        The leaders come first. The others are left to resegmentation if their leader's voice is well known by then.
        """

        def embedded(chosen: list[Tensor]) -> tuple[Tensor, ...]:
            speech = map(segment_waves, waves, map(Segments.at, segments, chosen))
            return self.embedder([part for own in speech for part in own]).split([*map(len, chosen)])

        def doubtful(own: Segments, leaders: Tensor, embeddings: Tensor) -> Tensor:
            known = torch.zeros_like(own.seconds)
            known[leaders] = self.clustering.familiarity(Voices.of(embeddings, own.seconds[leaders].to(embeddings)))
            return ((known[own.leaders] < KNOWN) & (own.leaders != torch.arange(len(known)))).nonzero()[:, 0]

        leaders = [own.leaders.unique() for own in segments]
        first = embedded(leaders)
        others = [*map(doubtful, segments, leaders, first)]
        kept = map(torch.cat, zip(leaders, others, strict=True))
        return [
            *zip(
                map(Segments.at, segments, kept), map(torch.cat, zip(first, embedded(others), strict=True)), strict=True
            )
        ]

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

    def shares(
        self, segmentation: Segmentation, segments: Segments, embeddings: Tensor, whole: bool = True
    ) -> tuple[Tensor, Voices]:
        """The voices of a piece, and the chance of each (frames, voices) in the frames of its segments."""
        device, calibration = embeddings.device, self.clustering.calibration
        parts = Voices.of(embeddings, upload(segments.seconds, device))
        clustering = self.clustering if whole else replace(self.clustering, fewest=1, most=None)
        labels = clustering(parts, local_links(segmentation, segments))
        voices = parts.grouped(upload(labels, device), max(labels.tolist(), default=0) + 1)
        cosines = product(embeddings, voices.embeddings.T) / reliability(voices.seconds, calibration.settled)
        owners = segments.owners(len(segmentation.speech))
        return pad((calibration.merge[0] * cosines).softmax(1), (0, 0, 1, 0))[upload(owners, device)], voices

    def diarize(
        self, segmentation: Segmentation, spectra: Tensor, segments: Segments, embeddings: Tensor, whole: bool
    ) -> Diarization:
        """The cheap part of a call, for one piece."""
        shares, voices = self.shares(segmentation, segments, embeddings, whole)
        speech, chances = resegment(segmentation, spectra, shares, self.segmenter.calibration)
        if not segments.frames:  # a click or a cough, of no voice
            speech.fill_(SILENT)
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
