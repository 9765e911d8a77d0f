"""A first look at a meeting's scans: what stands still, how large people are, and whether the scanners agree."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpuspk.device import resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.meeting.load import Laser, Meeting
from gpuspk.io.meeting.scans import Scans, on_one_clock, open_scans
from gpuspk.ops.laser.background import background_ranges, window_ranges
from gpuspk.ops.laser.occupancy import BEARINGS, STEP, Body, occupancy, sightings, usual_width
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

WINDOWS = 160  # at most, spread over the recording
WINDOW_SECONDS, WINDOW_SCANS = 0.4, (4, 16)
OPEN_METRES = 100.0  # the range of a beam that meets nothing
LEG_METRES = 0.18  # what is narrower is a leg
TORSO_RADII = (0.12, 0.28)


def _windows(scans: Scans, moments: np.ndarray, device: torch.device) -> Iterator[Tensor]:
    """(windows, scans, beams) that begin at `moments`, a few at a time."""
    size = min(int(np.clip(WINDOW_SECONDS / scans.period, *WINDOW_SCANS)), len(scans.times))
    rows = scans.times.searchsorted(moments).clip(max=len(scans.times) - size)[:, None] + np.arange(size)
    groups = [rows[first : first + 32].ravel() for first in range(0, len(rows), 32)]
    return (upload(ranges, device).unflatten(0, (-1, size)) for ranges in scans.read(groups))


def _moments(first: float, last: float) -> np.ndarray:
    return np.linspace(first, last, int(np.clip((last - first) / WINDOW_SECONDS, 1, WINDOWS)), endpoint=False)


class Sensor:
    """A scanner with its background model, which turns its scans into views."""

    def __init__(self, laser: Laser, scans: Scans, moments: np.ndarray, settings: Settings) -> None:
        self.scans, self.device = scans, resolve_device(settings.device)
        self.patience = max(0.1, 1.5 * scans.period)  # seconds for which a scan stands for its neighbourhood
        source = open_scans(laser.empty_room, laser.topic) if laser.empty_room else scans
        if source.angles.shape != scans.angles.shape or not np.allclose(source.angles, scans.angles, atol=0.02):
            raise UserError(f"{source.path} has other angles than {scans.path}. Record both with the same settings.")
        self.bearings = scans.angles + math.radians(laser.heading_degrees)
        step = float(np.median(np.diff(np.unique(scans.angles))))
        turn = np.abs((np.arange(BEARINGS)[:, None] * STEP - self.bearings + math.pi) % (2 * math.pi) - math.pi)
        beams = np.where(turn.min(1) < 0.75 * step, turn.argmin(1), len(self.bearings))
        self._beams = torch.from_numpy(beams).to(self.device)

        during = (moments > scans.times[0] - self.patience) & (moments < scans.times[-1] + self.patience)
        means, firsts = zip(
            *((window_ranges(w), w[:, 0].clone()) for w in _windows(scans, moments, self.device)), strict=True
        )
        windows = torch.cat(means)[during]
        if source is not scans or during.mean() < 0.5:
            own = _windows(source, _moments(source.times[0], source.times[-1]), self.device)
            windows = torch.cat([window_ranges(part) for part in own])
        if not windows.isfinite().any():
            raise UserError(f"{source.path} has no steady echoes. Check that the scanner ran and stood still.")
        self.background = background_ranges(windows, step, settings.tracker.sway if source is scans else None)
        self.snapshots = self.view(torch.cat(firsts), during)

    def view(self, ranges: Tensor, fresh: np.ndarray) -> Tensor:
        """(times, beams) to (times, BEARINGS). Nothing is known at times that are not `fresh`."""
        signed = ranges.copysign(self.background - ranges)
        signed = torch.where(ranges.isnan(), self.background.isinf() * -OPEN_METRES, signed)
        signed *= upload(torch.from_numpy(fresh), self.device)[:, None]
        return torch.nn.functional.pad(signed, (0, 1)).gather(1, self._beams.expand(len(ranges), -1))

    def views(self, blocks: Sequence[np.ndarray]) -> Iterator[Tensor]:
        """For each block of times, the views of the nearest scans."""
        times = self.scans.times
        middles = (times[1:] + times[:-1]) / 2
        nearest = [middles.searchsorted(block) for block in blocks]
        for block, rows, ranges in zip(blocks, nearest, self.scans.read(nearest), strict=True):
            yield self.view(upload(ranges, self.device), np.abs(times[rows] - block) <= self.patience)


class Survey:
    """A meeting's scanners, on one clock."""

    def __init__(self, meeting: Meeting, settings: Settings) -> None:
        if not meeting.lasers:
            raise UserError(f"{meeting.path} has no `lasers`. List each with its `scans`, `position` and heading.")
        recordings = on_one_clock([open_scans(laser.scans, laser.topic) for laser in meeting.lasers], meeting.epoch)
        self.start = max(0.0, min(scans.times[0] for scans in recordings))
        self.end = max(scans.times[-1] for scans in recordings)
        moments, device = _moments(self.start, self.end), resolve_device(settings.device)
        self.sensors = [Sensor(*pair, moments, settings) for pair in zip(meeting.lasers, recordings, strict=True)]
        self.origins = torch.tensor([laser.position for laser in meeting.lasers], dtype=torch.float32, device=device)
        self.snapshots = torch.stack([sensor.snapshots for sensor in self.sensors], 1)  # (moments, scanners, BEARINGS)

        width, sees = usual_width(self.snapshots), settings.tracker.sees
        if sees == "legs" or (sees == "auto" and 0 < width < LEG_METRES):
            log.info("%s: following legs, of about %.0f cm.", meeting.name, 100 * width)
            self.body = Body.legs(device)
        else:
            self.body = Body.torso(float(np.clip(width / 2, *TORSO_RADII)), device)

    @cached_property
    def contradicted(self) -> list[int]:
        """The scanners whose people mostly stand where the others see empty space."""
        doubtful = []
        for index in range(len(self.sensors)):
            places = sightings(self.snapshots[:, index, None], self.origins[index, None], self.body, 0.5)
            evidence = occupancy(places.nan_to_num(), self.snapshots, self.origins, self.body)
            evidence[:, index] = 0
            real = places[:, 0].isfinite()
            confirmed = real & (evidence.amax(1) > 0.25)
            if (real & ~confirmed & (evidence.amin(1) < -0.25)).sum() > max(int(confirmed.sum()), 5):
                doubtful.append(index)
        return doubtful

    @property
    def trusted(self) -> list[int]:
        """The scanners to track with: all, less those that a majority contradicts."""
        agreeing = [index for index in range(len(self.sensors)) if index not in self.contradicted]
        return agreeing if len(agreeing) > len(self.contradicted) else list(range(len(self.sensors)))
