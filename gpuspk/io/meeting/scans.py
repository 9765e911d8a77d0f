"""One laser scanner's recording, from an `.npz` file or a ROS bag, read a few scans at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.meeting.scan_files import Reader, open_bag, open_npz
from gpuspk.io.meeting.units import IN_METRES, ROOM_METRES
from gpuspk.io.paths import file_size

BEAMS = (8, 16_384)
NEAREST_METRES = 0.05  # a shorter range is a scanner's code for an error
SLOWEST_RATE = 2.0  # scans a second
LONGEST_PAUSE = 3600.0  # seconds between scans
EPOCH_SECONDS = 1e8  # later times are a clock's, not the meeting's


@dataclass(frozen=True, eq=False)
class Scans:
    """The times and angles of a recording. Its ranges stay on disk."""

    path: Path
    times: np.ndarray  # (T,) rising
    rows: np.ndarray  # (T,) the place of each in the file
    angles: np.ndarray  # (B,) radians, anticlockwise from the scanner's heading
    stamped: bool  # the times are a clock's
    reader: Reader

    @property
    def period(self) -> float:
        """The usual seconds between scans."""
        return float(np.median(np.diff(self.times)))

    def read(self, groups: Sequence[np.ndarray]) -> Iterator[Tensor]:
        """Ranges (len(group), B) for each group of indices into `times`, in one pass. A lost echo is NaN."""
        wanted = [self.rows[group].tolist() for group in groups]
        last_use = {row: index for index, rows in enumerate(wanted) for row in rows}
        source = self.reader(set(last_use))
        held: dict[int, np.ndarray] = {}
        for index, rows in enumerate(wanted):
            for row in rows:
                while row not in held:
                    held.update([next(source)])
            ranges = torch.from_numpy(np.array([held[row] for row in rows], np.float32)).nan_to_num_(0, 0, 0)
            held = {row: scan for row, scan in held.items() if last_use[row] > index}
            farthest = min(float(ranges.max()), ROOM_METRES)  # many scanners give their limit where no echo came
            yield ranges.masked_fill_((ranges < NEAREST_METRES) | (ranges >= farthest), math.nan)


def open_scans(path: Path, topic: str | None = None) -> Scans:
    """Open an `.npz` file, a ROS 1 `.bag`, or a ROS 2 bag's folder, `.db3` or `.mcap` file."""
    if not path.is_dir():
        file_size(path)
    if bag := path.is_dir() or path.suffix.lower() in (".bag", ".db3", ".mcap"):
        times, angles, reader = open_bag(path, topic)
    else:
        times, angles, reader = open_npz(path)
    if not (np.isfinite(times).all() and np.isfinite(angles).all()):
        raise UserError(f"{path} has times or angles that are not finite numbers. Leave those scans or beams out.")
    if not BEAMS[0] <= len(np.unique(angles)) <= len(angles) <= BEAMS[1]:
        raise UserError(f"{path} has {len(np.unique(angles))} angles. Give one per beam, {BEAMS[0]} to {BEAMS[1]:,}.")
    if np.ptp(angles) > 2.1 * math.pi:
        raise UserError(f"{path} has angles from {angles.min():g} to {angles.max():g}. Give radians, not degrees.")
    unique, rows = np.unique(times, return_index=True)
    scans = Scans(path, unique, rows, angles, bag or bool((unique > EPOCH_SECONDS).any()), reader)
    if len(unique) < 3 or scans.period > 1 / SLOWEST_RATE:
        found = f"scans at {len(unique)} different times" if len(unique) < 3 else f"a scan every {scans.period:.4g} s"
        raise UserError(
            f"{path} has {found}, and tracking needs {SLOWEST_RATE:g} or more a second. "
            "Give times in seconds, and as float64 if they count from 1970."
        )
    if (pause := np.diff(unique).max()) > LONGEST_PAUSE:
        raise UserError(f"{path} has no scan for {pause:,.0f} s. If its clock jumped, keep the scans of one side.")
    first = np.concatenate([ranges for _, ranges in reader({0, 1, 2})])
    first = first[(first > 0) & (first < first[np.isfinite(first)].max(initial=0))]
    if len(first) and np.quantile(first, 0.25) > ROOM_METRES:
        raise UserError(f"{path} has ranges of about {np.median(first):.4g} m. {IN_METRES}.")
    return scans


def on_one_clock(recordings: Sequence[Scans], epoch: float | None = None) -> list[Scans]:
    """The recordings in meeting time: time stamps count from `epoch`, or else from the earliest of them."""
    if epoch is None:
        epoch = min((scans.times[0] for scans in recordings if scans.stamped), default=0.0)
    moved = [replace(scans, times=scans.times - epoch) if scans.stamped else scans for scans in recordings]
    longest = max(moved, key=lambda scans: np.ptp(scans.times))
    for scans in moved:
        runs = f"{scans.path} runs from {scans.times[0]:,.1f} to {scans.times[-1]:,.1f} s of the meeting"
        if not 0 < scans.times[-1] <= limits.SECONDS:
            raise UserError(f"{runs}. Check `epoch`, and that all scanners' time stamps come from one clock.")
        if scans.times[0] > longest.times[-1] or scans.times[-1] < longest.times[0]:
            raise UserError(f"{runs}, and shares no time with {longest.path}. Put the scanners on one clock.")
    return moved
