"""A meeting: its arrays, their audio on one clock, and where positions come from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.audio import Audio, Part, in_step
from gpuspk.io.audio.memory import Samples
from gpuspk.io.meeting.devices import find_device
from gpuspk.io.meeting.tracks import Tracks, read_tracks
from gpuspk.io.meeting.units import HEIGHT_METRES, IN_METRES, ROOM_METRES
from gpuspk.io.paths import printable

NO_SOUND = 3e-3  # of the loudest channel's amplitude


@dataclass(frozen=True, eq=False)
class Array:
    """Microphones that are beamformed together."""

    name: str
    microphones: Tensor  # (M, 3)
    beamformer: str  # lcmv or ds
    offset: float  # the meeting time of the first sample
    paths: tuple[Path, ...]
    channels: tuple[int, ...] | None = None
    samples: Samples | None = None  # in place of the files


@dataclass(frozen=True)
class Laser:
    """One scanner and its pose in the room."""

    scans: Path
    topic: str | None
    position: tuple[float, float]
    heading_degrees: float
    empty_room: Path | None = None


@dataclass(frozen=True)
class Channels:
    """A meeting file that lists a file per person."""

    name: str
    parts: tuple[Part, ...]
    names: tuple[str, ...]  # who talks in each, or ""
    attendees: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Meeting:
    """A meeting file, checked. The files that it names are opened when they are first needed."""

    name: str
    path: Path
    arrays: tuple[Array, ...]
    attendees: tuple[str, ...] | None = None
    tracks: Path | None = None
    seats: tuple[tuple[float, ...], ...] | None = None  # each (x, y) or (x, y, z)
    lasers: tuple[Laser, ...] = ()
    area: tuple[tuple[float, float], ...] | None = None  # the corners of a polygon
    epoch: float | None = None

    def files(self) -> list[Path]:
        """Every file that the meeting names, once."""
        audio = [path for array in self.arrays for path in array.paths]
        scans = [path for laser in self.lasers for path in (laser.scans, laser.empty_room)]
        return [path for path in dict.fromkeys([*audio, self.tracks, *scans]) if path and path != self.path]

    @cached_property
    def audio(self) -> tuple[Audio, ...]:
        """Each array's audio, with one channel per microphone."""
        if not self.arrays:
            raise UserError(f"{self.path} has no `arrays`. List each with its `audio` and `microphones`.")
        opened = []
        for array in self.arrays:
            try:
                opened.append(audio := Audio([array.samples] if array.samples else array.paths, array.channels))
            except UserError as error:
                raise UserError(f"{self.path}, array {array.name}: {error}") from None
            if audio.channels != len(array.microphones):
                raise UserError(
                    f"{self.path}, array {array.name}: {len(array.microphones)} `microphones` are listed, but "
                    f"{'`channels` picks' if array.channels else array.paths[0].name + ' gives'} {audio.channels} "
                    "channels. List one position per channel, or pick the microphones' with `channels: [...]`."
                )
        return tuple(opened)

    @property
    def seconds(self) -> float:
        """The meeting time at which the last array ends, by the files' headers."""
        return max(0.0, *(array.offset + audio.seconds for array, audio in zip(self.arrays, self.audio, strict=True)))

    @property
    def notes(self) -> list[str]:
        """What had to be repaired in the audio; complete once it has been read."""
        return [*dict.fromkeys(note for audio in self.audio for note in audio.notes)]

    def blocks(self, seconds: float) -> Iterator[list[Tensor]]:
        """One (M, n) block per array, from meeting time 0. An array is silent before it starts and after it ends."""
        pairs = zip(self.arrays, self.audio, strict=True)
        streams = [map(Tensor.numpy, audio.blocks(seconds, array.offset)) for array, audio in pairs]
        return ([*map(torch.from_numpy, blocks)] for blocks in in_step(streams, [a.channels for a in self.audio]))

    def mono_blocks(self, seconds: float) -> Iterator[Tensor]:
        """(n,) blocks of the first array in meeting time."""
        yield from map(typical_channel, self.audio[0].blocks(seconds, self.arrays[0].offset))

    @property
    def has_positions(self) -> bool:
        return bool(self.seats or self.tracks or self.lasers)

    def given_tracks(self) -> Tracks:
        """The positions of `tracks` or `seats`, checked against the room and the time of the audio."""
        if self.seats:
            return Tracks.from_seats(self.seats)
        if not self.tracks:
            raise UserError(
                f"{self.path} does not say where people are, as method=paper needs. Add `seats`, `tracks` or `lasers`."
            )
        tracks = read_tracks(self.tracks)
        first, last = float(tracks.times.min()), float(tracks.times.max())
        start = max(0.0, min(array.offset for array in self.arrays))
        if self.seconds > start and (last + tracks.margin <= start or first - tracks.margin >= self.seconds):
            raise UserError(
                f"{self.tracks} runs from {first:g} to {last:g} s, and the audio of {self.path} from {start:g} to "
                f"{self.seconds:g} s: they do not overlap. Count times in seconds from the start of the audio, "
                "or give the arrays an `offset`."
            )
        distance = (tracks.positions[:, :2] - self.arrays[0].microphones[0, :2]).norm(dim=1).median()
        height = tracks.positions[:, 2].abs().nanmedian()
        if distance > ROOM_METRES or height > HEIGHT_METRES:
            where = f"{height:.4g} m high" if height > HEIGHT_METRES else f"{distance:.4g} m from the microphones"
            raise UserError(f"{self.tracks} puts people {where}. {IN_METRES}.")
        return tracks


def typical_channel(block: Tensor) -> Tensor:
    """The one of (channels, n) whose level is the median; if that is dead, the faintest that is not."""
    levels, order = block.norm(dim=1).sort()
    dead = (levels < NO_SOUND * levels[-1]).sum()
    return block[order[dead.clamp_min(len(block) // 2)]]


def device_meeting(name: str, path: Path, sound: Path | Samples, device: str, keep: tuple[int, ...] | None) -> Meeting:
    """A recording by one of the arrays that are known by name. It gives no positions."""
    microphones, layouts = find_device(device)
    count = Audio([sound], keep).channels
    if count != len(microphones) and (keep or count not in layouts):
        raise UserError(
            f"{path} gives {count} channel{'s' * (count != 1)}, but --array {device} has {len(microphones)} "
            "microphones. Pick theirs with --channels, or leave --array out."
        )
    samples = None if isinstance(sound, Path) else sound
    array = Array(device, torch.tensor(microphones), "lcmv", 0.0, (path,), keep or layouts.get(count), samples)
    return Meeting(name, path, (array,))


def load_meeting(path: str | PathLike) -> Meeting:
    """Read a meeting file that describes a room."""
    if isinstance(found := read_meeting(Path(path)), Channels):
        raise UserError(f"{path} lists a file per person, and has no `arrays` or `lasers`. Give one that has.")
    return found


def read_meeting(path: Path) -> Meeting | Channels:
    """Read a meeting file. Its paths count from its folder, and may be written with backslashes."""
    from gpuspk.io.meeting.file import read_meeting_file

    given = read_meeting_file(path)
    name, attendees = _name(path, given.name), tuple(given.attendees) if given.attendees else None

    def beside(name: str) -> Path:
        return path.parent / (Path.home() / name[2:] if name.startswith("~/") else name.replace("\\", "/"))

    if given.channels:
        parts = tuple(Part(beside(entry.audio), entry.offset) for entry in given.channels)
        return Channels(name, parts, tuple(entry.name or "" for entry in given.channels), attendees)
    arrays = tuple(
        Array(
            array.name or str(index + 1),
            torch.tensor(array.microphones),
            array.beamformer or ("ds" if index else "lcmv"),
            array.offset,
            tuple(map(beside, array.audio)),
            None if array.channels is None else tuple(array.channels),
        )
        for index, array in enumerate(given.arrays)
    )
    lasers = tuple(
        Laser(
            beside(laser.scans),
            laser.topic,
            (laser.position[0], laser.position[1]),
            laser.heading_degrees,
            beside(laser.empty_room) if laser.empty_room else None,
        )
        for laser in given.lasers
    )
    return Meeting(
        name,
        path,
        arrays,
        attendees,
        beside(given.tracks) if given.tracks else None,
        tuple(map(tuple, given.seats)) if given.seats else None,
        lasers,
        tuple((corner[0], corner[1]) for corner in given.area) if given.area else None,
        given.epoch,
    )


def _name(path: Path, given: str | None) -> str:
    """A meeting's `name`; else its file's stem, or its folder's name for `meeting.yaml`."""
    name = given or (path.resolve().parent.name if path.stem.lower() == "meeting" else path.stem)
    return re.sub(r"^\.|[/\\\x00-\x1f]", "_", printable(name).strip()) or "meeting"
