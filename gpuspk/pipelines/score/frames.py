"""The array paper's four rates, counted per person and half-second frame."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpuspk.constants import FRAME, UNKNOWN
from gpuspk.io.labels.frames import COLUMNS, frame_middles, frame_positions, frame_speakers, seconds_within
from gpuspk.io.labels.references import Reference
from gpuspk.io.names import is_unknown, name_key
from gpuspk.io.tables import read_table
from gpuspk.io.timeline import Timeline, Turn

if TYPE_CHECKING:
    from gpuspk.io.meeting.tracks import Tracks

RATES = ("detection", "deletion", "insertion", "substitution")
REACH = 0.5  # metres within which a position is a labelled person's


def scored_name(name: str) -> str:
    """A name as identification is scored: every `unknown-N` is `unknown`, and case and `_` do not count."""
    return UNKNOWN if is_unknown(name) else name_key(name)


def _scored_names(names: np.ndarray) -> np.ndarray:
    spellings = {name: scored_name(name) for name in set(names.flat)}
    return np.array([spellings[name] for name in names.flat], object).reshape(names.shape)


@dataclass(frozen=True)
class FrameTruth:
    """What each of P positions should say in each of T frames. It does not depend on any decision.

    A position that is nobody's counts only when it is given a voice, as an insertion. A labelled person whom no
    position stands for counts as called silent.
    """

    wanted: np.ndarray  # (T, P) `scored_name`s; '' for silence and for nobody
    matched: np.ndarray  # (T, P) whether the position is a labelled person's, in a scored frame
    stray: np.ndarray  # (T, P) whether the position is present but nobody's, in a scored frame
    lost_silent: int  # frames of people with no position, while silent: detections
    lost_talking: int  # and while talking: deletions

    def counts(self, given: np.ndarray) -> Counter[str]:
        """The four counts for decisions (T, P): names, and '' for silence."""
        given = _scored_names(given)
        talks, should = given != "", self.wanted != ""
        return Counter(
            detection=int((self.matched & (given == self.wanted)).sum()) + self.lost_silent,
            deletion=int((should & ~talks).sum()) + self.lost_talking,
            insertion=int(((self.matched | self.stray) & ~should & talks).sum()),
            substitution=int((should & talks & (given != self.wanted)).sum()),
        )


def frame_truth(reference: Reference, positions: np.ndarray) -> FrameTruth:
    """Pair positions (T, P, 2 or more; NaN where absent) at the frames' middles with the labelled people.

    Frames after the T-th that the reference still labels count as having no positions.
    """
    from scipy.optimize import linear_sum_assignment

    assert reference.tracks is not None and reference.activity is not None
    labelled = max(end for _, end in reference.uem) if reference.uem else float(reference.tracks.times.max())
    count = len(positions)
    middles = frame_middles(max(labelled, count * FRAME))
    spans = [Turn(start, end, "") for start, end in reference.uem or [(0.0, middles.size * FRAME)]]
    scored = seconds_within(spans, middles - FRAME / 2, middles + FRAME / 2)[:, None] > 0
    truth = reference.tracks.at(middles).numpy()[..., :2]
    names = _scored_names(frame_speakers(reference.activity, reference.tracks.people, middles))
    distance = np.linalg.norm(truth[:count, :, None] - positions[:, None, :, :2], axis=-1)
    distance = np.fmin(distance, REACH)  # (T, labelled people, P); absent is out of reach
    lost = scored & ~np.isnan(truth[..., 0])
    wanted, matched = np.full(positions.shape[:2], "", object), np.zeros(positions.shape[:2], bool)
    for frame in np.flatnonzero(scored[:count]):
        people, places = linear_sum_assignment(distance[frame])
        near = distance[frame, people, places] < REACH
        people, places = people[near], places[near]
        wanted[frame, places], matched[frame, places], lost[frame, people] = names[frame, people], True, False
    stray = scored[:count] & ~matched & ~np.isnan(positions[..., 0])
    return FrameTruth(wanted, matched, stray, int((lost & (names == "")).sum()), int((lost & (names != "")).sum()))


def timeline_counts(reference: Reference, timeline: Timeline, tracks: "Tracks") -> Counter[str]:
    """The four counts of a result that has positions."""
    given = frame_speakers(timeline.turns, tracks.people, frame_middles(timeline.duration))
    return frame_truth(reference, frame_positions(tracks, timeline.duration)).counts(given)


def file_counts(reference: Reference, path: Path) -> Counter[str]:
    """The four counts of a `NAME.frames.csv`. A row speaks for the frames whose middles it spans."""
    table = read_table(path, COLUMNS)
    start, end, x, y = (np.array(table.numbers(column)) for column in ("start", "end", "x", "y"))
    people, columns = np.unique(table.text("person"), return_inverse=True)
    middles = frame_middles(end.max(initial=0))
    positions = np.full((len(middles), len(people), 2), np.nan)
    given = np.full(positions.shape[:2], "", object)
    spans = map(slice, middles.searchsorted(start), middles.searchsorted(end))
    for row, (frames, name) in enumerate(zip(spans, table.text("speaker", blanks=True), strict=True)):
        positions[frames, columns[row]], given[frames, columns[row]] = (x[row], y[row]), name
    return frame_truth(reference, positions).counts(given)
