"""Where people are in a meeting."""

import logging
import math
from array import array

import numpy as np
import torch

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.tracking.linking import link
from gpuspk.models.tracking.particles import LEAD, SPAN, TICKS, ParticleFilters
from gpuspk.ops.laser.occupancy import inside
from gpuspk.pipelines.track.survey import Survey
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

SPANS = {"cpu": 16, "cuda": 256}  # tracked side by side


def locate(meeting: Meeting, settings: Settings) -> Tracks:
    """People's positions, from whichever of `tracks`, `seats` and `lasers` the meeting file gives."""
    if not meeting.lasers:
        return meeting.given_tracks()
    seconds, survey = meeting.seconds, Survey(meeting, settings)
    if survey.start >= seconds or survey.end <= min(own.offset for own in meeting.arrays):
        raise UserError(
            f"{meeting.path}: the scans run from {survey.start:g} to {survey.end:g} s, and share no time with the "
            "audio. Set `epoch`, or give the arrays an `offset`."
        )
    tracks = track(meeting, settings, survey)
    if not tracks.people:
        raise UserError(
            f"{meeting.path}: the lasers see nobody. `gpuspk track` draws what they see; check their poses."
        )
    return tracks


def track(meeting: Meeting, settings: Settings, survey: Survey | None = None) -> Tracks:
    """Follow the people in a meeting's laser scans. Needs no audio."""
    survey = survey or Survey(meeting, settings)
    for index in survey.contradicted:
        log.warning(
            "%s: laser %d (%s) sees people where the others see none%s. Check the `position` and `heading_degrees` of "
            "each on the floor plan of `gpuspk track`.",
            *(
                meeting.path,
                index,
                meeting.lasers[index].scans.name,
                ", and is left out" * (index not in survey.trusted),
            ),
        )
    pieces = _pieces(survey, meeting, settings)
    paths = link(pieces, settings.tracker.hidden_seconds, settings.tracker.shortest_seconds)
    if len(paths) > limits.POSITIONS:
        raise UserError(
            f"{meeting.path}: the lasers see {len(paths)} people come and go, and the limit is {limits.POSITIONS}. "
            "Leave passers-by out with `area`, or raise tracker.shortest_seconds."
        )
    rows = torch.from_numpy(np.concatenate([np.empty((0, 3)), *paths]))
    person = torch.repeat_interleave(torch.tensor([len(path) for path in paths], dtype=torch.long))
    positions = torch.nn.functional.pad(rows[:, 1:].float(), (0, 1), value=math.nan)
    joined = person.diff(append=torch.tensor([-1])) == 0
    return Tracks(tuple(map(str, range(len(paths)))), person, rows[:, 0] / TICKS, positions, joined, tracked=True)


def _pieces(survey: Survey, meeting: Meeting, settings: Settings) -> list[np.ndarray]:
    """Rows of (tick, x, y) for the life of each filter, within the meeting's area."""
    filters = ParticleFilters(survey.origins[survey.trusted], survey.body, settings.tracker.particles, settings.seed)
    first, stop = math.ceil(survey.start * TICKS - 0.5), math.floor(survey.end * TICKS + 0.5) + 1
    size = SPAN * SPANS[survey.origins.device.type]
    blocks = [
        np.arange(start - LEAD, min(start + size, stop + (start - stop) % SPAN)) for start in range(first, stop, size)
    ]
    times = [ticks / TICKS for ticks in blocks]
    lengths: list[int] = []
    kept = array("d")  # one buffer: small arrays left among the large ones would fragment the heap
    for ticks, *views in zip(blocks, *(survey.sensors[index].views(times) for index in survey.trusted), strict=True):
        places, lives = (own[: stop - ticks[LEAD]].cpu() for own in filters.follow(torch.stack(views, 1)))
        seen = inside(places, torch.tensor(meeting.area)) if meeting.area else places[..., 0].isfinite()
        lives, order = lives[seen].sort(stable=True)
        rows = np.column_stack([ticks[LEAD:][seen.nonzero()[:, 0].numpy()], places[seen].numpy()])[order.numpy()]
        kept.frombytes(rows.tobytes())
        lengths += lives.unique_consecutive(return_counts=True)[1].tolist()
    return np.split(np.array(kept).reshape(-1, 3), np.cumsum(lengths, dtype=int))[:-1]
