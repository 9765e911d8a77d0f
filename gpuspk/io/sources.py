"""What there is to listen to. A path is resolved once, where it comes in, and its description is passed on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from torch import Tensor

from gpuspk.io.audio import Audio, Part
from gpuspk.io.audio.memory import NAME, Samples, is_samples
from gpuspk.io.meeting.load import Channels, Meeting, device_meeting, read_meeting
from gpuspk.io.paths import is_meeting, printable
from gpuspk.settings.channels import ChannelSettings

AS_RECORDED = ChannelSettings()


@dataclass(frozen=True)
class Recording:
    """Channels at unknown places: an audio or video file, samples in memory, or a meeting file's list of files."""

    path: Path
    keep: tuple[int, ...] | None = None  # only these channels
    samples: Samples | None = field(default=None, compare=False)  # in place of the file
    listed: Channels | None = None  # if `path` is a meeting file

    @property
    def name(self) -> str:
        """NAME, after which its results are called."""
        if self.listed:
            return self.listed.name
        return printable(self.path.stem) if self.path.stem.strip() else "_"

    @property
    def file(self) -> Path | None:
        """`path`, unless it is in memory."""
        return None if self.samples else self.path

    @property
    def attendees(self) -> tuple[str, ...] | None:
        """Only a meeting file says who came."""
        return self.listed.attendees if self.listed else None

    def files(self) -> list[Path]:
        """The other files that it needs."""
        return [part.path for part in self.listed.parts] if self.listed else []

    def open(self) -> Audio:
        """Its audio, whose headers are read."""
        sounds: tuple[Path | Part | Samples, ...] = self.listed.parts if self.listed else (self.samples or self.path,)
        return Audio(sounds, self.keep)

    @property
    def seconds(self) -> float:
        """By the file's header."""
        return self.open().seconds

    def mono_blocks(self, seconds: float) -> Iterator[Tensor]:
        yield from self.open().mono_blocks(seconds)


Source = Recording | Meeting
Given = str | PathLike | Samples | Source


def resolve_source(given: Given, channels: ChannelSettings = AS_RECORDED) -> Source:
    """The description of a path or of `(samples, rate)`, as `channels` has it. A meeting file is read and checked."""
    source = _described(given)
    if isinstance(source, Meeting):
        return source
    if channels.array and not source.listed:
        return device_meeting(source.name, source.path, source.samples or source.path, channels.array, channels.keep)
    return replace(source, keep=channels.keep or source.keep)


def _described(given: Given) -> Source:
    if isinstance(given, Source):
        return given
    if is_samples(given):
        return Recording(NAME, samples=given)
    if not is_meeting(path := Path(given)):  # type: ignore[arg-type]
        return Recording(path)
    return found if isinstance(found := read_meeting(path), Meeting) else Recording(path, listed=found)
