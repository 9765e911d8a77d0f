"""A player keeps a recording's late start and its gaps. A recogniser that counts samples drops them."""

from collections.abc import Sequence

import numpy as np

from gpuspk.io.timeline import Turn
from gpuspk.io.transcripts.passages import Passage, Span
from gpuspk.io.transcripts.speakers import Voices, edges

APART = 0.25  # seconds by which two clocks must differ to be told apart


class SampleClock:
    """Made of (seconds of samples so far, seconds that a player's clock gains there)."""

    def __init__(self, shifts: Sequence[Span]) -> None:
        self._places, gains = edges(shifts)
        self._gained = np.cumsum([0, *gains])
        self.apart = float(np.abs(self._gained).max())

    def to_player(self, spans: Sequence[Span]) -> list[Span]:
        starts, ends = edges(spans)
        starts += self._gained[np.searchsorted(self._places, starts, "right")]
        ends += self._gained[np.searchsorted(self._places, ends, "left")]
        return [*zip(starts.round(3).tolist(), ends.clip(starts).round(3).tolist(), strict=True)]

    def from_player(self, turns: Sequence[Turn]) -> list[Turn]:
        knots = np.stack([self._places + self._gained[:-1], self._places + self._gained[1:]], 1).ravel()
        gained = np.stack([self._gained[:-1], self._gained[1:]], 1).ravel()
        times = np.array(edges((turn.start, turn.end) for turn in turns))
        times -= np.interp(times, np.maximum.accumulate(knots), gained)
        return [Turn(start, end, turn.speaker) for start, end, turn in zip(*times.tolist(), turns, strict=True)]


def fit(passages: Sequence[Passage], voices: Voices) -> float:
    """Seconds of text in which its main voice talks. A wrong clock lays text over silence and across changes."""
    spans = [span for passage in passages for span in (passage[:2], *passage.spans)]
    return round(float(voices.seconds(*edges(spans)).max(0).sum(dtype=float)), 2)
