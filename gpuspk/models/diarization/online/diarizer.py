"""Which of the voices heard so far talks in each of the last ticks.

A tick's fine spectrum tells at once, if the voice has been heard before. The embedding of its segment comes up to a
second later, and also tells a newcomer. A conditional logit weighs what both say at, before and after a tick.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online.clustering import Moves, OnlineClustering, Part
from gpuspk.models.diarization.online.discriminant import WIDTH, Array, OnlineDiscriminant
from gpuspk.models.segmentation.vad import TICK

CONTEXT = 20  # ticks that bear on a decision
NEAR, FAR = 1.5, 6.0  # ticks over which evidence fades by 1/e; one of silence counts double
SUREST_TICK, SUREST_SEGMENT = 4.0, 8.0  # log-odds beyond which either says no more
YOUNG = 5.0  # seconds of speech at which a voice is half as likely to talk as a familiar one
ALONE = -4.0  # log-odds of overlap where nothing is known
MEMBER = 2.0  # log-odds that a segment adds for the voice that it has joined
WEIGHTS = np.array([1.35, 0.23, 0.11, 0.09, 0.41, 1.4], np.float32)  # of `terms`, as tools/online.py fits them


class OnlineDiarizer:
    """Ticks are counted from the start of the stream. Only the last `CONTEXT` can be asked about."""

    def __init__(self, clustering: Clustering, size: int) -> None:
        self.clustering, self._discriminant = OnlineClustering(clustering, size), OnlineDiscriminant()
        self.ticks = 0
        self._spectra = np.zeros((CONTEXT, WIDTH), np.float32)  # these three go round: tick t is at t % CONTEXT
        self._speech, self._overlap = np.zeros(CONTEXT, bool), np.full(CONTEXT, ALONE, np.float32)
        self._evidence = np.zeros((2, CONTEXT, 0), np.float32)  # for each voice, of the spectra and of the segments
        self._recent: deque[Part] = deque(maxlen=3)
        self._familiarity = np.zeros(0, np.float32)

    def hear(self, spectrum: Array | None) -> None:
        """Take the next tick's log spectrum, or None for silence."""
        at = self.ticks % CONTEXT
        self._speech[at], self._evidence[:, at] = spectrum is not None, 0
        self._overlap[at] = ALONE if spectrum is None else self._overlap[at - 1]  # until its segment comes
        if spectrum is not None:
            self._spectra[at] = spectrum
            self._evidence[0, at] = self._scores(spectrum)
        self.ticks += 1

    def add(self, span: range, embedding: Tensor, overlap: Array) -> Moves:
        """Take a segment that has just ended, and the log-odds of overlap in its ticks. Mostly two talkers, and it
        joins no voice."""
        places, seconds = np.array(span) % CONTEXT, len(span) * TICK / RATE
        self._overlap[places] = overlap
        self._overlap[np.arange(span.stop, self.ticks) % CONTEXT] = overlap[-1]
        self._recent.append(part := Part(embedding * seconds, seconds, span))
        moves, clustering = Moves(), self.clustering
        if np.tanh(overlap / 2).mean() < 0:
            nearest = clustering.nearest(part)
            part.spectrum = self._discriminant.learn(self._spectra[places[self._speech[places]]], nearest)
            moves = clustering.add(part, nearest)
            sums = np.zeros((len(clustering.ids), WIDTH + 1), np.float32)
            for earlier in clustering.parts[:-1]:  # the newest is still to be decided, and must not vouch for itself
                sums[clustering.ids.index(earlier.voice)] += earlier.spectrum
            self._discriminant.fit(sums)
        self._weigh()
        return moves

    def is_speech(self, tick: int) -> bool:
        return bool(self._speech[tick % CONTEXT])

    def overlap(self, tick: int) -> float:
        """The log-odds that two people talk."""
        return float(self._overlap[tick % CONTEXT])

    def chances(self, ticks: Sequence[int]) -> list[list[float]]:
        """(ticks, voices + 1): that each voice talks, and last that someone does who has not been heard."""
        scores = np.zeros((len(ticks), len(self._familiarity) + 1))
        scores[:, :-1] = self.terms(ticks) @ WEIGHTS
        odds = np.exp(scores - scores.max(1, keepdims=True))
        return (odds / odds.sum(1, keepdims=True)).tolist()

    def terms(self, ticks: Sequence[int]) -> Array:
        """(ticks, voices, 6): spectra at a tick and before; segments before and after; the voice's familiarity; 1."""
        order = np.arange(self.ticks, self.ticks + CONTEXT) % CONTEXT
        clock = np.empty(CONTEXT, np.float32)
        clock[order] = (2 - self._speech[order]).cumsum()
        later = clock - clock[[tick % CONTEXT for tick in ticks], None]
        near, far = np.exp(abs(later) / -NEAR), np.exp(abs(later) / -FAR)
        before, (spectra, segments) = far * (later < 0), self._evidence
        terms = np.ones((len(ticks), len(self._familiarity), len(WEIGHTS)), np.float32)
        for column, term in enumerate([near @ spectra, before @ spectra, before @ segments, (far - before) @ segments]):
            terms[..., column] = term
        terms[..., -2] = self._familiarity
        return terms

    def _scores(self, spectra: Array) -> Array:
        return SUREST_TICK * np.tanh(self._discriminant.scores(spectra) / SUREST_TICK)

    def _weigh(self) -> None:
        """All the evidence anew, for the voices as they are now."""
        ids, seconds = self.clustering.ids, self.clustering.voices.seconds.numpy()
        self._evidence = np.zeros((2, CONTEXT, len(ids)), np.float32)
        self._evidence[0] = self._scores(self._spectra)
        for part, odds in zip(self._recent, self.clustering.odds(self._recent), strict=True):
            places = np.arange(max(part.span.start, self.ticks - CONTEXT), part.span.stop) % CONTEXT
            self._evidence[1, places] = SUREST_SEGMENT * np.tanh(odds / SUREST_SEGMENT)
            self._evidence[1, places] += MEMBER * np.equal(ids, part.voice)
        self._evidence *= self._speech[:, None]
        self._familiarity = np.log(seconds / (seconds + YOUNG))
