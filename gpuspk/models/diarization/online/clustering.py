"""The voices of a meeting in progress. Each segment joins a voice or begins one. The last minute of them is clustered
anew now and then, and what is older is kept as one sum per voice, so that an early mistake mends itself and memory
stays flat."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from gpuspk.models.calibration import weighted
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online.discriminant import Array
from gpuspk.models.speaker.scoring import Voices, reliability
from gpuspk.ops.tiles import product

WINDOW = 48  # segments that are clustered
REFRESH = 6  # segments after which they are clustered anew
REMEMBERED = 32  # voices; beyond that, the one that has said least is forgotten
OUTLIER = 1.0  # seconds
NOBODY = -1


@dataclass(eq=False)
class Part:
    """A segment, or all the older segments of a voice."""

    embedding: Tensor  # Σ seconds · embedding
    seconds: float
    span: range  # a segment's ticks; empty for older ones
    voice: int = NOBODY  # an id, which a voice keeps from one clustering to the next
    spectrum: Array = field(default_factory=lambda: np.zeros(1, np.float32))  # a spectrum sum


@dataclass
class Moves:
    """What a new segment has changed."""

    segments: list[tuple[range, int, int]] = field(default_factory=list)  # the ticks, from which voice and to which
    merged: dict[int, int] = field(default_factory=dict)  # each voice that is gone, and the one with most of its speech


class OnlineClustering:
    """`voices` are in the order of their `ids`."""

    def __init__(self, clustering: Clustering, size: int) -> None:
        # A newcomer begins as an outlier, so none is given to the nearest voice.
        self._clustering = replace(clustering, calibration=replace(clustering.calibration, least=0.0))
        self.parts: list[Part] = []
        self.ids: list[int] = []
        self.voices = Voices(torch.zeros(0, size), torch.zeros(0))
        self.unused = count()  # ids
        self._added = self._older = 0  # segments; the tick before which they are added up

    def odds(self, segments: Sequence[Part]) -> Array:
        """(segments, voices): the log-odds that two are one. A segment does not vouch for itself: alone, it has 0."""
        calibration, parts = self._clustering.calibration, _stacked(segments)
        own = torch.from_numpy(np.equal.outer([part.voice for part in segments], self.ids))
        size, dots = parts.seconds[:, None], product(parts.sums, self.voices.sums.T)
        seconds = (self.voices.seconds - own * size).relu()
        squares = self.voices.sums.square().sum(1) - own * (2 * dots - size.square())
        cosines = (dots - own * size.square()) / size / squares.clamp_min(1e-6).sqrt()
        sure = reliability(seconds, calibration.settled) * reliability(size, calibration.settled)
        odds = weighted(torch.stack([cosines, sure, torch.ones_like(sure)], -1), calibration.merge)
        return ((odds - self._clustering.threshold) * (seconds > 0.01)).numpy()

    def nearest(self, segment: Part) -> int | None:
        """The place among `voices` of the one that a new segment would join."""
        (odds,) = self.odds([segment])
        return int(odds.argmax()) if odds.max(initial=0) > 0 else None

    def add(self, segment: Part, nearest: int | None) -> Moves:
        segment.voice = next(self.unused) if nearest is None else self.ids[nearest]
        self.parts.append(segment)
        self._added += 1
        moves = self._cluster() if self._added % REFRESH == 0 else Moves()
        moves.segments.append((segment.span, NOBODY, segment.voice))
        self.ids = sorted({part.voice for part in self.parts})
        places = torch.tensor([self.ids.index(part.voice) for part in self.parts])
        self.voices = _stacked(self.parts).grouped(places, len(self.ids))
        return moves

    def _cluster(self) -> Moves:
        owners = self._clustering(_stacked(self.parts)).tolist()
        held: Counter[tuple[int, int]] = Counter()
        for owner, part in zip(owners, self.parts, strict=True):
            held[owner, part.voice] += round(100 * part.seconds)
        ids: dict[int, int] = {}
        heirs: dict[int, int] = {}
        for (owner, old), _ in held.most_common():  # each id goes to the cluster that holds most of its speech
            heirs.setdefault(old, owner)
            if owner not in ids and old not in ids.values():
                ids[owner] = old
        ids |= {owner: next(self.unused) for owner in sorted({*owners} - {*ids})}
        moves = Moves([], {old: ids[owner] for old, owner in heirs.items() if old not in ids.values()})
        for owner, part in zip(owners, self.parts, strict=True):
            if part.voice != ids[owner]:
                moves.segments.append((part.span or range(self._older), part.voice, ids[owner]))
                part.voice = ids[owner]
        self._fold()
        return moves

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


def _stacked(parts: Sequence[Part]) -> Voices:
    return Voices(torch.stack([part.embedding for part in parts]), torch.tensor([part.seconds for part in parts]))
