"""Which of the voices heard so far talks in each of the last ticks.

A tick's fine spectrum tells at once, if the voice has been heard before. The embedding of its segment comes up to a
second later, and also tells a newcomer. A softmax weighs what both say at, before and after a tick.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from gpuspk.constants import RATE
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online.clustering import Moves, OnlineClustering, Part
from gpuspk.models.diarization.online.discriminant import WIDTH, Array, OnlineDiscriminant, spectrum_sum
from gpuspk.models.segmentation.vad import TICK

CONTEXT = 20  # ticks that bear on a decision
NEAR, FAR = 1.5, 6.0  # ticks over which evidence fades by 1/e; one of silence counts double
SUREST_TICK, SUREST_SEGMENT = 4.0, 8.0  # log-odds beyond which either says no more
YOUNG = 5.0  # seconds of speech at which a voice is half as likely to talk as a familiar one
ALIKE = 0.7  # the share of the best spectrum's score that a newcomer gets
ALONE = -4.0  # log-odds of overlap where nothing is known
MEMBER = 4.0  # log-odds that a segment adds for the voice that it has joined
WEIGHTS = np.array([1.5, 0.12, 0.1, 1.0, 1.5], np.float32)  # of `terms`


class OnlineDiarizer:
    """Ticks are counted from the start of the stream. Only the last `CONTEXT` can be asked about."""

    def __init__(self, clustering: Clustering, size: int) -> None:
        self._discriminant = OnlineDiscriminant()
        self.clustering = OnlineClustering(clustering, size, self._discriminant)
        self.ticks = 0
        self._spectra = np.zeros((CONTEXT, WIDTH), np.float32)  # these three go round: tick t is at t % CONTEXT
        self._speech, self._overlap = np.zeros(CONTEXT, bool), np.full(CONTEXT, ALONE, np.float32)
        self._evidence = np.zeros((2, CONTEXT, 0), np.float32)  # for each voice, of the spectra and of the segments
        self._recent: deque[Part] = deque(maxlen=3)
        self._familiarity = np.zeros(0, np.float32)
        self._is_newcomer = False  # whether the last voice has just been begun, by a segment that is like no other

    def hear(self, spectrum: Array | None) -> None:
        """Take the next tick's log spectrum, or None for silence."""
        at = self.ticks % CONTEXT
        self._speech[at], self._evidence[:, at] = spectrum is not None, 0
        self._overlap[at] = ALONE if spectrum is None else self._overlap[at - 1]  # until its segment comes
        if spectrum is not None:
            self._spectra[at] = spectrum
            self._evidence[0, at] = self._scores(spectrum)
        self.ticks += 1

    def add(self, span: range, embedding: Array, overlap: Array) -> Moves:
        """Take a segment that has just ended, and the log-odds of overlap in its ticks.

        One in which mostly two people talk is evidence, but joins no voice.
        """
        places, seconds = np.array(span) % CONTEXT, len(span) * TICK / RATE
        self._overlap[places] = overlap
        self._overlap[np.arange(span.stop, self.ticks) % CONTEXT] = overlap[-1]
        spectra = self._spectra[places[self._speech[places]]]
        self._recent.append(part := Part(embedding * seconds, spectrum_sum(spectra), seconds, span))
        moves, clustering = Moves(), self.clustering
        if np.tanh(overlap / 2).mean() < 0:
            self._discriminant.learn(spectra, nearest := clustering.nearest(part))
            moves = clustering.add(part, nearest)
            # The newest is still to be decided, and must not vouch for itself.
            self._discriminant.fit(clustering.spectra - np.outer(np.equal(clustering.ids, part.voice), part.spectrum))
        odds = clustering.odds(self._recent)
        if moves.segments:
            self._is_newcomer = part.voice == clustering.ids[-1] and not odds[-1].max() > 0
        self._weigh(odds)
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
        """(ticks, voices, 5): spectra at a tick; segments before and after; the voice's familiarity; 1."""
        order = np.arange(self.ticks, self.ticks + CONTEXT) % CONTEXT
        clock = np.empty(CONTEXT, np.float32)
        clock[order] = (2 - self._speech[order]).cumsum()
        later = clock - clock[[tick % CONTEXT for tick in ticks], None]
        near, far = np.exp(abs(later) / -NEAR), np.exp(abs(later) / -FAR)
        before, (spectra, segments) = far * (later < 0), self._evidence
        terms = np.ones((len(ticks), len(self._familiarity), len(WEIGHTS)), np.float32)
        for column, term in enumerate([near @ spectra, before @ segments, (far - before) @ segments]):
            terms[..., column] = term
        terms[..., -2] = self._familiarity
        return terms

    def _scores(self, spectra: Array) -> Array:
        """A newcomer has no spectrum yet. It may well be like that of whichever voice fits best."""
        scores = (SUREST_TICK * np.tanh(self._discriminant.scores(spectra) / SUREST_TICK)).astype(np.float32)
        if self._is_newcomer:
            scores[..., -1] = ALIKE * scores.max(-1)
        return scores

    def _weigh(self, recent_odds: Array) -> None:
        """All the evidence anew, for the voices as they are now."""
        ids, seconds = self.clustering.ids, self.clustering.seconds
        self._evidence = np.zeros((2, CONTEXT, len(ids)), np.float32)
        self._evidence[0] = self._scores(self._spectra)
        for part, odds in zip(self._recent, recent_odds, strict=True):
            places = np.arange(max(part.span.start, self.ticks - CONTEXT), part.span.stop) % CONTEXT
            self._evidence[1, places] = SUREST_SEGMENT * np.tanh(odds / SUREST_SEGMENT)
            self._evidence[1, places] += MEMBER * np.equal(ids, part.voice)
        self._evidence *= self._speech[:, None]
        self._familiarity = np.log(seconds / (seconds + YOUNG))
