"""The voices at each found seat, and the people they are. A seat may hold several, and a person may change seats."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from gpuspk.constants import FRAME, RATE
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.array.linking import is_one_voice, link_voices
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.models.speaker.pool import Pool
from gpuspk.models.speaker.scoring import Voices
from gpuspk.ops.array.doa import separation
from gpuspk.ops.array.spatial import HOP, HOPS
from gpuspk.ops.decode import nearest
from gpuspk.pipelines.array.scan import Seats
from gpuspk.pipelines.array.spans import Span
from gpuspk.pipelines.array.talk import voice_weights
from gpuspk.settings.spatial import ActivityDecision

MARGIN = 8  # frames of silence that are kept round a turn, so that the diarizer hears where it ends
LITTLE = 4.0  # seconds; a seat with less solo talk in a piece holds one voice, which is heard in overlap too
SAMPLE, AMPLE = 3 * RATE // 2, 20.0  # samples embedded at once; seconds of talk from which every other stretch will do


class _Heard(NamedTuple):
    """Frames of one seat's beam."""

    frames: Tensor  # (n,), in the meeting
    samples: Tensor  # (n, HOP)
    weights: Tensor  # (n,), `voice_weights`
    alone: Tensor  # (n,), whether nobody else talks


@dataclass(frozen=True)
class _Part:
    """One voice at one seat in one piece."""

    piece: int
    seat: int
    voice: Voices
    ceiling: Tensor  # (frames of the piece,): the most log-odds that it talks, whatever the seat does


class SeatedVoices:
    """`add` each span of the seats' beams, and then ask for the `people`."""

    def __init__(self, seats: Seats, diarizer: Diarizer) -> None:
        self._seats, self._diarizer, self._frame, self._piece = seats, diarizer, 0, 0
        self._edges = [edge * HOPS for edge in seats.edges]
        self._heard: dict[int, list[_Heard]] = defaultdict(list)
        self._parts: list[_Part] = []

    def add(self, span: Span, odds: Tensor) -> None:
        """`odds` (slots, frames) are those that each seat talks."""
        talks, frames = (odds > 0).float(), self._frame + torch.arange(odds.shape[1], device=odds.device)
        alone = talks.sum(0) == talks
        kept = (talks > 0) | (alone & (max_pool1d(talks, 2 * MARGIN + 1, 1, MARGIN) > 0))
        rows = span.owners.tolist(), kept, span.streams.unflatten(1, (-1, HOP)), voice_weights(odds), alone
        for seat, keep, *columns in zip(*rows, strict=True):
            if len(index := keep.nonzero()[:, 0]):
                self._heard[seat].append(_Heard(frames[index], *(column[index] for column in columns)))
        self._frame += odds.shape[1]
        if self._frame >= self._edges[self._piece + 1]:
            self._diarize()
            self._piece += 1

    def _diarize(self) -> None:
        heard = {seat: _Heard(*map(torch.cat, zip(*own, strict=True))) for seat, own in sorted(self._heard.items())}
        self._heard.clear()
        start, end = self._edges[self._piece : self._piece + 2]
        single = {seat: self._one_voice(own) for seat, own in heard.items()}
        several = [seat for seat, voice in single.items() if voice is None]
        waves = [heard[seat].samples[heard[seat].alone].flatten() for seat in several]
        found = dict(zip(several, self._diarizer(waves, [False] * len(waves)) if waves else (), strict=True))
        for seat, own in heard.items():
            if seat not in found or not found[seat].voices.seconds.any():
                only = single[seat] or self._pooled(own)
                self._parts.append(_Part(self._piece, seat, only, own.weights.new_full((end - start,), torch.inf)))
                continue
            speech, talkers, _, voices = found[seat]
            marked = own.alone.new_zeros(end - start).index_fill_(0, own.frames[own.alone] - start, True)
            steps = ((marked.cumsum(0)[nearest(marked)] - 0.5) * (HOP / STEP)).long()
            first, second = talkers[steps].T
            beneath = speech[steps, 1].where(marked, -torch.inf)
            for voice in range(len(voices.seconds)):
                ceiling = beneath.where(second == voice, -torch.inf).masked_fill(first == voice, torch.inf)
                self._parts.append(_Part(self._piece, seat, voices.at([voice]), ceiling))

    def _one_voice(self, own: _Heard) -> Voices | None:
        """A seat's voice, or None if samples of its talk suggest several. So most seats need no diarizer."""
        solo = own.samples[own.alone & (own.weights > 0.5)].flatten()
        if len(solo) < LITTLE * RATE:
            return self._pooled(own)
        embeddings = self._diarizer.embedder([*solo.unfold(0, SAMPLE, SAMPLE * (1 + (len(solo) > AMPLE * RATE)))])
        samples = Voices.of(embeddings, embeddings.new_full((len(embeddings),), SAMPLE / RATE))
        if not is_one_voice(self._diarizer.clustering, samples):
            return None
        return Voices(*(part.sum(0, keepdim=True) for part in samples))

    def _pooled(self, own: _Heard) -> Voices:
        pool = Pool(self._diarizer.embedder, 1)
        pool.add(own.samples.view(1, -1), own.weights[None], torch.zeros(1, dtype=torch.long))
        return pool.voices()

    def people(self, speech: Tensor) -> tuple[Tensor, Voices, Tracks]:
        """From the seats' log-odds (frames, seats): each person's, their voices, and their directions over time."""

        def odds_of(part: _Part) -> Tensor:
            own = speech[slice(*self._edges[part.piece : part.piece + 2]), part.seat]
            return own.minimum(part.ceiling[: len(own)])

        parts = [part for part in self._parts if odds_of(part).amax() > ActivityDecision.peak]
        if not parts:
            silent = Pool(self._diarizer.embedder, 1).voices().at(slice(0))
            return speech[:, :0], silent, self._seats.tracks(torch.zeros(0), torch.zeros(0, 0, 3))
        voices = Voices.joined([part.voice for part in parts])
        directions = torch.stack([self._seats.directions[part.piece, part.seat] for part in parts])
        pieces = [torch.stack([odds_of(part) > 0 for part in own]).float() for _, own in groupby(parts, _piece_of)]
        shared = torch.block_diag(*(talks @ talks.T for talks in pieces)).cpu() * (HOP / RATE)
        apart = separation(directions, directions, self._seats.microphones)
        labels = link_voices(self._diarizer.clustering, voices, apart, shared)

        count = int(labels.max()) + 1
        odds = speech.new_full((count, self._edges[-1]), -torch.inf)
        busiest = torch.zeros(count, self._seats.edges[-1])  # frames of each chunk in which a part of theirs talks
        where = torch.zeros_like(busiest, dtype=torch.long)  # and which part
        for index, (part, person) in enumerate(zip(parts, labels.tolist(), strict=True)):
            start, end = self._edges[part.piece : part.piece + 2]
            own = odds_of(part)
            own = pad(own, (0, end - start - len(own)), value=-torch.inf)
            torch.maximum(odds[person, start:end], own, out=odds[person, start:end])
            chunks, talks = slice(start // HOPS, end // HOPS), (own > 0).view(-1, HOPS).sum(1).cpu()
            where[person, chunks].masked_fill_(talks > busiest[person, chunks], index)
            busiest[person, chunks].clamp_(min=talks)
        order = (busiest > 0).int().argmax(1).argsort(stable=True)
        where = where.gather(1, nearest(busiest > 0))[order].T
        moved = (where[1:] != where[:-1]).any(1)
        rows = (pad(moved, (1, 0), value=True) | pad(moved, (0, 1), value=True)).nonzero()[:, 0]
        tracks = self._seats.tracks((rows.double() + 0.5) * FRAME, directions[where[rows]])
        pooled = voices.grouped(order.argsort()[labels].to(speech.device), count)
        return odds[order.to(speech.device), : len(speech)].T.contiguous(), pooled, tracks


def _piece_of(part: _Part) -> int:
    return part.piece
