"""`NAME.frames.csv`: who is where, and whose voice they have, in each half second."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpuspk.constants import FRAME
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Timeline, Turn

if TYPE_CHECKING:
    from gpuspk.io.meeting.tracks import Tracks

COLUMNS = ("start", "end", "person", "x", "y", "speaker")


def frame_middles(duration: float) -> np.ndarray:
    """(T,) the middle of each frame that begins before `duration`."""
    return (np.arange(math.ceil(duration / FRAME - 1e-9)) + 0.5) * FRAME


def seconds_within(turns: Iterable[Turn], starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How many seconds of the turns fall in each span, by differences of their running total."""
    edges = np.sort(np.array([(turn.start, turn.end) for turn in turns]).reshape(-1, 2), axis=0)
    totals = np.concatenate([np.zeros((1, 2)), edges.cumsum(0)])

    def before(times: np.ndarray) -> np.ndarray:
        begun, ended = (np.searchsorted(edges[:, side], times) for side in (0, 1))
        return (begun - ended) * times - totals[begun, 0] + totals[ended, 1]

    return (before(ends) - before(starts)).round(6)


def frame_speakers(turns: Iterable[Turn], people: Sequence[str], middles: np.ndarray) -> np.ndarray:
    """(T, P) names: each person's main voice in frames that they talk for half of, and elsewhere ''."""
    voices: dict[str | None, dict[str, list[Turn]]] = {}
    for turn in turns:
        voices.setdefault(turn.person, {}).setdefault(turn.speaker, []).append(turn)
    names = np.full((len(middles), len(people)), "", dtype=object)
    for column, person in enumerate(people):
        if own := voices.get(person):
            seconds = np.stack([seconds_within(t, middles - FRAME / 2, middles + FRAME / 2) for t in own.values()])
            names[:, column] = np.where(seconds.sum(0) >= FRAME / 2, np.array([*own], object)[seconds.argmax(0)], "")
    return names


def frame_positions(tracks: "Tracks", duration: float) -> np.ndarray:
    """(T, P, 2) to the millimetre, NaN where a person is absent."""
    return tracks.at(frame_middles(duration))[..., :2].double().numpy().round(3)


def write_frames(path: Path, timeline: Timeline, tracks: "Tracks") -> None:
    """One row per frame and person present."""
    middles, people, positions = (
        frame_middles(timeline.duration),
        tracks.people,
        frame_positions(tracks, timeline.duration),
    )
    present = ~np.isnan(positions[..., 0])
    names = frame_speakers(timeline.turns, people, middles)[present]
    rows = (
        (f"{frame * FRAME:.1f}", f"{(frame + 1) * FRAME:.1f}", people[person], f"{x:.3f}", f"{y:.3f}", name)
        for (frame, person), (x, y), name in zip(
            np.argwhere(present).tolist(), positions[present].tolist(), names, strict=True
        )
    )
    write_table(path, COLUMNS, rows)
