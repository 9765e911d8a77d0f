"""Join the pieces that particle filters followed into one path per person. A piece is rows of (tick, x, y)."""

from collections.abc import Callable

import numpy as np

from gpuspk.models.tracking.particles import TICKS

SEAM_TICKS, SEAM_METRES = 2, 0.25  # a piece that starts this soon and this near continues another
WALK_SECONDS = 4.0  # the longest that a walker may be unseen
PLACE_METRES, SPEED_ERROR, AGILITY = 0.15, 0.25, 0.4  # errors at a piece's end, in m and m/s; m²/s³ of acceleration
WALK_GATE = 12.0  # of a chi-squared with four degrees of freedom
TURN_SECONDS, FASTEST = 1.0, 1.5  # so short a gap may hide a sharp turn, at up to this many m/s
REST_SECONDS, REST_SPEED, REST_METRES = 2.0, 0.2, 0.7
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9

Cost = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of seconds, shifts and two velocities


def _square(vectors: np.ndarray) -> np.ndarray:
    return (vectors**2).sum(-1)


def _seam(seconds: np.ndarray, shift: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    miss = _square(shift - seconds[:, None] * before)
    return np.where(miss < SEAM_METRES**2, miss, np.inf)


def _walk(seconds: np.ndarray, shift: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """-2 log p of going on at a velocity that drifts. One who comes back the way another went is someone else."""
    place = PLACE_METRES**2 + (SPEED_ERROR * seconds) ** 2 / 2 + AGILITY * seconds**3 / 12
    speed = 2 * SPEED_ERROR**2 + AGILITY * seconds
    misfit = _square(shift - seconds[:, None] * (before + after) / 2) / place + _square(after - before) / speed
    reverses = (before * after).sum(-1) < -0.25
    turns = (seconds <= TURN_SECONDS) & (_square(shift) < (SEAM_METRES + FASTEST * seconds) ** 2)
    return np.where(((misfit < WALK_GATE) & ~reverses) | turns, misfit + 2 * np.log(place * speed), np.inf)


def _rest(seconds: np.ndarray, shift: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.where((_square(before) < REST_SPEED**2) & (_square(shift) < REST_METRES**2), seconds, np.inf)


def _velocity(rows: np.ndarray) -> np.ndarray:
    return (rows[-1, 1:] - rows[0, 1:]) * TICKS / max(rows[-1, 0] - rows[0, 0], 1)


def _join(pieces: list[np.ndarray], longest_seconds: float, end_seconds: float, cost: Cost) -> list[np.ndarray]:
    """Link ends to later starts, the cheapest first. Velocities are taken over `end_seconds`."""
    if not pieces:
        return []
    pieces, end = sorted(pieces, key=lambda piece: piece[0, 0]), round(end_seconds * TICKS) + 1
    heads, tails = (np.array([piece[row] for piece in pieces]) for row in (0, -1))
    entering, leaving = (np.array([_velocity(p[part]) for p in pieces]) for part in (slice(end), slice(-end, None)))
    low, high = (heads[:, 0].searchsorted(tails[:, 0] + wait * TICKS, "right") for wait in (0, longest_seconds))
    first = np.arange(len(pieces)).repeat(high - low)
    second = np.arange(len(first)) + (high - (high - low).cumsum())[first]
    gap = heads[second] - tails[first]
    costs = cost(gap[:, 0] / TICKS, gap[:, 1:], leaving[first], entering[second])
    order = costs.argsort(kind="stable")[: np.isfinite(costs).sum()]
    earlier: dict[int, int] = {}
    continued = set()
    for before, after in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if before not in continued and after not in earlier:
            earlier[after] = before
            continued.add(before)
    chains: dict[int, list[np.ndarray]] = {}
    for index, piece in enumerate(pieces):
        chains[index] = chains.pop(earlier.get(index, -1), [])
        chains[index].append(piece)
    return [np.concatenate(chain) for chain in chains.values()]


def _unbroken(piece: np.ndarray) -> int:
    """The most ticks in a row. Stray echoes come and go."""
    return int(np.unique(piece[:, 0] - np.arange(len(piece)), return_counts=True)[1].max())


def _filled(piece: np.ndarray) -> np.ndarray:
    """A row for every tick, straight across gaps, and smoothed without delay."""
    ticks = np.arange(piece[0, 0], piece[-1, 0] + 1)
    axes = (np.pad(np.interp(ticks, piece[:, 0], axis), 2, "reflect", reflect_type="odd") for axis in piece.T[1:])
    return np.column_stack([ticks, *(np.convolve(axis, SMOOTHING, "valid") for axis in axes)])


def link(pieces: list[np.ndarray], hidden_seconds: float, shortest_seconds: float) -> list[np.ndarray]:
    """People's paths in order of appearance: across the seams of spans, then walking unseen, then resting unseen."""
    pieces = _join(pieces, SEAM_TICKS / TICKS, 0.3, _seam)
    pieces = _join([piece for piece in pieces if len(piece) > 3], WALK_SECONDS, 0.6, _walk)
    pieces = [piece for piece in pieces if _unbroken(piece) >= shortest_seconds * TICKS]
    pieces = _join(pieces, hidden_seconds, REST_SECONDS, _rest)
    return sorted(map(_filled, pieces), key=lambda path: tuple(path[0]))
