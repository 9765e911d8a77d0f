"""One pass through a meeting's audio, with beams on whoever is present."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import FRAME, RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.array.excerpt import Excerpt
from gpuspk.models.array.features import SpatialFeatures, SpatialFeatureStream
from gpuspk.models.spectra import Synthesis
from gpuspk.ops.array.faults import FAULTS
from gpuspk.ops.array.spatial import HOP, HOPS, SIZE
from gpuspk.pipelines.array.blocks import array_parts, span_blocks
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

MOST_PRESENT = 64  # people
NOTED_SECONDS = 5.0  # a shorter gap, or time in line with a talker, is not reported
LOW_METRES, TABLE_METRES = 0.3, 0.75  # microphones that are all this low lie on a table from which heights count


@dataclass(frozen=True)
class Span:
    """Some seconds of every slot. People who are never present together may follow one another in a slot."""

    samples: int  # of the meeting; the last span is padded beyond them
    owners: Tensor  # (slots,) indices of people; any valid index for an empty slot
    features: SpatialFeatures
    streams: Tensor  # (slots, frames * HOP), one hop late


def assign_slots(tracks: Tracks, gap: float) -> Tensor:
    """Each person's slot, (people,): the fewest slots in which people lie more than `gap` seconds apart."""
    times = tracks.times.new_zeros(len(tracks.people))
    first, last = (
        times.scatter_reduce(0, tracks.person, tracks.times, end, include_self=False) for end in ("amin", "amax")
    )
    slots = torch.zeros(len(times), dtype=torch.long)
    free_from: list[float] = []
    for person in first.argsort(stable=True).tolist():
        slots[person] = slot = next((k for k, time in enumerate(free_from) if time < first[person]), len(free_from))
        free_from[slot : slot + 1] = [float(last[person]) + gap + 2 * tracks.margin]
    return slots


class Spans:
    """Iterate once. As many spans are processed together as fit `sizes.array_block_seconds`, and at least one."""

    def __init__(self, meeting: Meeting, tracks: Tracks, settings: Settings) -> None:
        self._meeting, self._tracks, self._settings = meeting, tracks, settings.spatial
        self.device = resolve_device(settings.device)
        self._parts = array_parts(meeting)
        self.excerpts = {part: Excerpt() for part in self._parts}
        self._blocks = span_blocks(meeting, self._parts, settings)
        self._slot = assign_slots(tracks, 2 * self._settings.span_seconds)
        self.slots = max(self._slot.tolist(), default=0) + 1
        if self.slots > MOST_PRESENT:
            raise UserError(
                f"{meeting.path} has {self.slots} people present at about one time, and the limit is {MOST_PRESENT}. "
                "List only the seats in use, give each person one label, or confine the lasers with `area`."
            )
        microphones = [part.microphones(meeting).to(self.device) for part in self._parts]
        self._seconds, self._hidden = 0.0, torch.zeros(max(len(tracks.people), 1), device=self.device)
        self._on_table = bool(torch.cat(microphones)[:, 2].abs().max() < LOW_METRES)
        self.found = tracks.origin is not None
        reach = self._settings.seat_reach if meeting.seats and not self.found else self._settings.track_reach
        self._stream = SpatialFeatureStream(microphones, self.slots, reach, self.found)

    def __iter__(self) -> Iterator[Span]:
        synthesis, owners = Synthesis(SIZE, self.device), torch.zeros(self.slots, dtype=torch.long)
        for blocks, spans, samples in ahead(self._blocks):
            chunks = blocks[0].shape[1] // (spans * HOP * HOPS)
            positions = self._tracks.at(self._seconds + (torch.arange(spans * chunks).double() + 0.5) * FRAME)
            positions[..., 2].nan_to_num_(self._settings.mouth_height - TABLE_METRES * self._on_table)
            places, seated = torch.full((spans, chunks, self.slots, 3), torch.nan), []
            for own, found in zip(places, positions.split(chunks), strict=True):
                here = found[..., 0].isfinite().any(0).nonzero()[:, 0]
                seated.append(owners := owners.index_put((self._slot[here],), here))
                own.index_copy_(1, self._slot[here], found[:, here])
            extracted = self._stream.push(blocks, upload(places, self.device))
            for excerpt, array in zip(self.excerpts.values(), self._stream.front_ends, strict=True):
                excerpt.push(array.onsets(self._stream.novelty), array.levels)
            for features, people in zip(extracted, upload(torch.stack(seated), self.device), strict=True):
                streams = pad(synthesis.push(features.spectra), (0 if self._seconds else HOP, 0))
                self._hidden.index_add_(0, people, FRAME * (features.hidden & features.present[:-1, ::HOPS].T).sum(0))
                yield Span(samples, people, features, streams)
                self._seconds += samples / RATE

    def notes(self) -> list[str]:
        """What was left out or assumed; complete after the pass."""
        notes, arrays = [], self._meeting.arrays
        for index in sorted(set(range(len(arrays))) - {part.array for part in self._parts}):
            notes.append(f"Array {arrays[index].name} was left out: its microphones are all at one place.")
        for part, front_end in zip(self._parts, self._stream.front_ends, strict=True):
            array, channels = arrays[part.array], part.channels(self._meeting)
            if not front_end.sounding_seconds:
                notes.append(f"Array {array.name} was left out: fewer than two of its microphones heard anything.")
            elif (lost := self._seconds - float(front_end.sounding_seconds)) > NOTED_SECONDS:
                notes.append(f"Array {array.name} has no sound for {lost:.0f} s of the meeting.")
            notes += [
                f"Array {array.name}: channel {channels[mic]} (from 0) was {FAULTS[fault]}, "
                f"and was left out for {front_end.faulty[fault, mic]:.0f} s."
                for fault, mic in front_end.faulty.nonzero().tolist()
            ]
        notes += [
            f"For {seconds:.0f} s no array could tell person {person} from a talker in line with them, so turns there "
            "may be misplaced. An array between the two would help."
            for person, seconds in zip(self._tracks.people, self._hidden.tolist(), strict=False)
            if seconds > NOTED_SECONDS
        ]
        if self._on_table and self._tracks.positions[:, 2].isnan().any():
            notes.append(f"All microphones are near z = 0, which was taken to be a table {TABLE_METRES} m high.")
        for note in (notes := list(dict.fromkeys(notes))):
            log.warning("%s: %s", self._meeting.path, note)
        return notes
