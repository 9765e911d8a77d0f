"""The voices of a meeting in progress. Each segment joins a voice or begins one. The last minute of them is clustered
anew now and then, and what is older is kept as one sum per voice, so that an early mistake mends itself and memory
stays flat."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from gpuspk.constants import RATE
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online.discriminant import WIDTH, Array, OnlineDiscriminant, times
from gpuspk.models.segmentation.vad import TICK
from gpuspk.models.speaker.scoring import Voices, reliability

WINDOW = 48  # segments that are clustered
REFRESH = 6  # segments after which they are clustered anew
REMEMBERED = 32  # voices; beyond that, the one that has said least is forgotten
JOIN = 3.0  # log-odds at which a segment joins a voice before they are clustered anew
DILUTION = 0.037  # what the noise of the spectra takes from a cosine
SEAT = 1.6  # the length of a tick's whitened spectrum, beside an embedding's 1
OPENING = 4  # segments
OUTLIER = 1.0  # seconds
NOBODY = -1


@dataclass(eq=False)
class Part:
    """A segment, or all the older segments of a voice."""

    embedding: Array  # Σ seconds · embedding
    spectrum: Array  # a spectrum sum
    seconds: float
    span: range  # a segment's ticks; empty for older ones
    voice: int = NOBODY  # an id, which a voice keeps from one clustering to the next


class Move(NamedTuple):
    """What has been given to one voice is another's."""

    ticks: range | None  # None for all
    old: int | None  # None for whoever was taken for the first talker
    new: int


@dataclass
class Moves:
    """What a new segment has changed."""

    segments: list[Move] = field(default_factory=list)
    merged: dict[int, int] = field(default_factory=dict)  # each voice that is gone, and the one with most of its speech


class OnlineClustering:
    """`voices`, their `seconds` and their `spectra` are in the order of their `ids`."""

    def __init__(self, clustering: Clustering, size: int, discriminant: OnlineDiscriminant) -> None:
        threshold = clustering.threshold - DILUTION * clustering.calibration.merge[0]
        # A newcomer begins as an outlier, so none is given to the nearest voice.
        self._clustering = Clustering(replace(clustering.calibration, least=0.0), threshold)
        self.parts: list[Part] = []
        self.ids: list[int] = []
        self._discriminant = discriminant
        self._embeddings, self.spectra = np.zeros((0, size), np.float32), np.zeros((0, WIDTH + 1), np.float32)
        self._compared, self.seconds = np.zeros((0, size + WIDTH), np.float32), np.zeros(0, np.float32)
        self._unused = count()  # ids
        self._added = self._older = 0  # segments; the tick before which they are added up

    @property
    def voices(self) -> Voices:
        return Voices(torch.from_numpy(self._embeddings), torch.from_numpy(self.seconds))

    def odds(self, segments: Sequence[Part]) -> Array:
        """(segments, voices): the log-odds that two are one. A segment does not vouch for itself: alone, it has 0."""
        calibration, (embeddings, spectra, size) = self._clustering.calibration, _stacked(segments)
        parts, voices = self._vectors(embeddings, spectra), self._compared
        own = np.equal.outer([part.voice for part in segments], self.ids)
        dots, squares = parts @ voices.T, np.vecdot(parts, parts)[:, None]
        others = np.vecdot(voices, voices) - own * (2 * dots - squares)
        cosines = (dots - own * squares) / np.sqrt(squares * others.clip(1e-6))
        seconds = (self.seconds - own * size[:, None]).clip(0)
        first, second = (reliability(torch.from_numpy(side), calibration.settled).numpy() for side in (size, seconds))
        slope, doubt, constant = calibration.merge
        odds = slope * cosines + doubt * first[:, None] * second + constant - self._clustering.threshold
        return odds * (seconds > 0.01)

    def nearest(self, segment: Part) -> int | None:
        """The place among `voices` of the one that a new segment would join."""
        (odds,) = self.odds([segment])
        return int(odds.argmax()) if odds.max(initial=0) > JOIN else None

    def add(self, segment: Part, nearest: int | None) -> Moves:
        segment.voice = next(self._unused) if nearest is None else self.ids[nearest]
        self.parts.append(segment)
        self._added += 1
        moves = self._cluster() if self._added % REFRESH == 0 else Moves()
        moves.segments += [Move(segment.span, NOBODY, segment.voice), *self._opening(segment.voice)]
        self.ids = sorted({part.voice for part in self.parts})
        embeddings, spectra, seconds = _stacked(self.parts)
        members = np.equal.outer(self.ids, [part.voice for part in self.parts]).astype(np.float32)
        self._embeddings, self.spectra = times(members, embeddings), times(members, spectra)
        self._compared, self.seconds = self._vectors(self._embeddings, self.spectra), members @ seconds
        return moves

    def _opening(self, voice: int) -> list[Move]:
        """A newcomer's opening words were decided before there was a voice to give them to."""
        own = [part for part in self.parts if part.voice == voice]
        if not 2 <= len(own) <= OPENING or own != self.parts[-len(own) :] or not own[0].span:
            return []
        return [Move(part.span, None, voice) for part in own]

    def _vectors(self, embeddings: Array, spectra: Array) -> Array:
        """What is compared: the embedding, and the fine spectrum, which tells similar voices apart by their seats."""
        return np.concatenate([embeddings, SEAT * TICK / RATE * self._discriminant.whitened(spectra)], 1)

    def _cluster(self) -> Moves:
        embeddings, spectra, seconds = _stacked(self.parts)
        parts = Voices(torch.from_numpy(self._vectors(embeddings, spectra)), torch.from_numpy(seconds))
        owners = self._without_strays(self._clustering(parts).tolist())
        held: Counter[tuple[int, int]] = Counter()
        for owner, part in zip(owners, self.parts, strict=True):
            held[owner, part.voice] += round(100 * part.seconds)
        ids: dict[int, int] = {}
        heirs: dict[int, int] = {}
        for (owner, old), _ in held.most_common():  # each id goes to the cluster that holds most of its speech
            heirs.setdefault(old, owner)
            if owner not in ids and old not in ids.values():
                ids[owner] = old
        ids |= {owner: next(self._unused) for owner in sorted({*owners} - {*ids})}
        moves = Moves([], {old: ids[owner] for old, owner in heirs.items() if old not in ids.values()})
        for owner, part in zip(owners, self.parts, strict=True):
            if part.voice != ids[owner]:
                moves.segments.append(Move(part.span or range(self._older), part.voice, ids[owner]))
                part.voice = ids[owner]
        self._fold()
        return moves

    def _without_strays(self, owners: list[int]) -> list[int]:
        """One odd segment does not leave its voice, unless it is the newest, which may be a newcomer's."""
        sizes, pairs = Counter(owners), [*zip(owners, self.parts, strict=True)]
        homes = {part.voice: owner for owner, part in sorted(pairs, key=lambda pair: sizes[pair[0]])}
        kept = [homes[part.voice] if sizes[owner] == 1 and part.span else owner for owner, part in pairs]
        return kept[:-1] + owners[-1:]

    def _fold(self) -> None:
        """Add up the segments that leave the window. An outlier that nothing has joined by then is forgotten."""
        recent = [part for part in self.parts if part.span][-WINDOW:]
        older: dict[int, Part] = {}
        for part in self.parts[: -len(recent)]:
            if (total := older.setdefault(part.voice, part)) is not part:
                total.embedding, total.seconds = total.embedding + part.embedding, total.seconds + part.seconds
                total.spectrum = total.spectrum + part.spectrum
            total.span = range(0)
        self._older = recent[0].span.start
        talking = {part.voice for part in recent}
        kept = [part for part in older.values() if part.seconds > OUTLIER or part.voice in talking]
        self.parts = sorted(kept, key=lambda part: -part.seconds)[:REMEMBERED] + recent


def _stacked(parts: Sequence[Part]) -> list[Array]:
    """Their embeddings, spectra and seconds."""
    columns = zip(*((part.embedding, part.spectrum, part.seconds) for part in parts), strict=True)
    return [np.array(column, np.float32) for column in columns]
