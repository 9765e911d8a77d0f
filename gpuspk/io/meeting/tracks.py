"""Where people are, over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from numpy import ndarray
from torch import Tensor

from gpuspk import limits
from gpuspk.constants import FRAME
from gpuspk.errors import UserError
from gpuspk.io.names import one_spelling
from gpuspk.io.tables import read_table, write_table

BRIDGED_SECONDS = 2.0  # a gap in a file that is this short, or four of the person's usual steps, is no absence
RESTING_SECONDS, RESTING_METRES = 10.0, 0.5  # nor is one up to this long, after which they are still this near
MARGIN_SECONDS = 0.1  # a row holds at least this long beyond the end of a stretch


@dataclass(frozen=True, eq=False)
class Tracks:
    """N rows of (person, time, position) on the CPU, sorted by person and then by time."""

    people: tuple[str, ...]
    person: Tensor  # (N,) index into `people`
    times: Tensor  # (N,) float64
    positions: Tensor  # (N, 3) metres; z is NaN where it is not given
    joined: Tensor  # (N,) whether the person stays present until the next row
    margin: float = MARGIN_SECONDS  # how long a row holds where it is not joined; infinite for seats
    tracked: bool = False  # made from laser scans
    origin: tuple[float, float] | None = None  # if only directions are known: the point that all are put a metre from

    @classmethod
    def from_seats(cls, seats: Tensor | Sequence[Sequence[float]], people: Sequence[str] | None = None) -> "Tracks":
        """People who never move: (P, 2 or 3) positions, labelled from 0 unless `people` is given."""
        positions = torch.stack([_with_height(torch.as_tensor(seat)) for seat in seats])
        person = torch.arange(len(positions))
        labels = tuple(map(str, person.tolist() if people is None else people))
        return cls(labels, person, torch.zeros(len(person)).double(), positions, person < 0, math.inf)

    @classmethod
    def from_grid(cls, times: Tensor, people: Sequence[str], positions: Tensor, tracked: bool = False) -> "Tracks":
        """From rising times (T,) and positions (T, P, 2 or 3) that are NaN where a person is absent."""
        positions = _with_height(positions).transpose(0, 1)
        present = ~positions[..., 0].isnan()
        person, step = present.nonzero(as_tuple=True)
        joined = torch.nn.functional.pad(present, (0, 1))[person, step + 1]
        times = torch.as_tensor(times, dtype=torch.float64).cpu()
        return cls(tuple(map(str, people)), person, times[step], positions[present], joined, tracked=tracked)

    @cached_property
    def _keys(self) -> Tensor:
        """(N,) rising, so that one search finds every person's row."""
        return self.person.double() * 4 * limits.SECONDS + self.times

    def at(self, times: Tensor | ndarray | Sequence[float]) -> Tensor:
        """Positions (T, P, 3) at `times` (T,), on their device: linear between rows, NaN where a person is absent."""
        times = torch.as_tensor(times, dtype=torch.float64)
        if not len(self.times):
            return torch.full((len(times), len(self.people), 3), math.nan, device=times.device)
        now, who = times.cpu()[:, None], torch.arange(len(self.people))
        after = torch.searchsorted(self._keys, who.double() * 4 * limits.SECONDS + now, right=True)
        before, after = (after - 1).clamp(min=0), after.clamp(max=len(self.times) - 1)
        since, until = (
            torch.where(self.person[row] == who, (now - self.times[row]).abs(), math.inf) for row in (before, after)
        )
        between = self.joined[before] & (after > before) & since.isfinite()
        share = (since / (since + until)).float()[..., None]
        moving = self.positions[before].lerp(self.positions[after], share)
        nearest = self.positions[torch.where(since <= until, before, after)]
        held = torch.where((since.minimum(until) < self.margin)[..., None], nearest, math.nan)
        return torch.where(between[..., None], moving, held).to(times.device)

    def bearings(self, people: Sequence[str | None], times: Sequence[float]) -> list[int | None]:
        """Where each of `people` is at their time: degrees round `origin`, anticlockwise from the x axis."""
        if self.origin is None or not self.people:
            return [None] * len(people)
        columns = torch.tensor([self.people.index(name) if name in self.people else -1 for name in people]).long()
        middles = [(time // FRAME + 0.5) * FRAME for time in times]  # between those, one may be between two seats
        x, y = (self.at(middles)[torch.arange(len(columns)), columns, :2] - torch.tensor(self.origin)).T
        degrees = y.atan2(x).rad2deg().where(columns >= 0, math.nan).tolist()
        return [None if math.isnan(angle) else round(angle) % 360 for angle in degrees]


def _with_height(positions: Tensor) -> Tensor:
    return torch.nn.functional.pad(positions.cpu().float(), (0, 3 - positions.shape[-1]), value=math.nan)


def read_tracks(path: Path) -> Tracks:
    """Read `time,person,x,y` and optionally `z`, in any order of rows. A row without x and y is a gap."""
    table = read_table(path, ("time", "person", "x", "y"), ("z",))
    positions = torch.tensor([table.numbers(axis, blanks=True) for axis in "xyz"]).T
    times, labels = torch.tensor(table.numbers("time"), dtype=torch.float64), one_spelling(table.text("person"))
    rows = positions[:, :2].isfinite().all(1).nonzero()[:, 0]
    people = sorted({labels[row] for row in rows.tolist()}, key=lambda label: (len(label) * label.isdecimal(), label))
    if not 0 < len(people) <= limits.POSITIONS:
        raise UserError(
            f"{path} has positions of {len(people)} people, and 1 to {limits.POSITIONS} are taken. "
            "Give each person one label in the column `person`, and a row for each time."
        )
    index = {label: place for place, label in enumerate(people)}
    person = torch.tensor([index.get(label, -1) for label in labels])
    rows = rows[times[rows].argsort(stable=True)]
    rows = rows[person[rows].argsort(stable=True)]
    person, times, positions = person[rows], times[rows], positions[rows]
    if len(rows) == len(people):
        return Tracks.from_seats(positions, people)

    same, steps, moved = person.diff() == 0, times.diff(), positions[:, :2].diff(dim=0).norm(dim=1)
    if len(torn := (same & (steps == 0) & (moved > RESTING_METRES)).nonzero()):
        row = int(rows[torn[0] + 1])
        raise table.error(row, f"{labels[row]!r} is in two places at one time. Give each person their own label.")
    own_steps = torch.where(same & (steps > 0), steps, math.nan).split(person[1:].bincount().tolist())
    usual = torch.stack([torch.cat([own, own.new_full((1,), math.nan)]).nanmedian() for own in own_steps])
    brief = steps <= (4 * usual.nan_to_num()).clamp(min=BRIDGED_SECONDS)[person[1:]]
    resting = (steps <= RESTING_SECONDS) & (moved <= RESTING_METRES)
    joined = torch.nn.functional.pad(same & (brief | resting), (0, 1))
    margin = float(usual.nanmedian().nan_to_num().clamp(MARGIN_SECONDS, BRIDGED_SECONDS))
    return Tracks(tuple(people), person, times, positions, joined, margin)


def write_tracks(path: Path, tracks: Tracks) -> None:
    """Write `time,person,x,y` in order of time, and `z` if any height is known."""
    order = tracks.times.argsort(stable=True)
    axes = "xyz" if tracks.positions[:, 2].isfinite().any() else "xy"
    rows = (
        (f"{time:.3f}", tracks.people[person], *("" if math.isnan(x) else f"{x:.3f}" for x in position))
        for part in order.split(2**14)
        for time, person, position in zip(
            tracks.times[part].tolist(),
            tracks.person[part].tolist(),
            tracks.positions[part, : len(axes)].tolist(),
            strict=True,
        )
    )
    write_table(path, ("time", "person", *axes), rows)
