"""What there is to listen to. A path is resolved once, where it comes in, and its description is passed on."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from torch import Tensor

from gpuspk.io.audio import open_audio
from gpuspk.io.meeting.load import Meeting, load_meeting
from gpuspk.io.paths import is_meeting, printable


@dataclass(frozen=True)
class Recording:
    """An audio or video file, whose channels are heard as one microphone."""

    path: Path

    @property
    def name(self) -> str:
        """NAME, after which its results are called."""
        return printable(self.path.stem) if self.path.stem.strip() else "_"

    @property
    def attendees(self) -> None:
        """Only a meeting file says who came."""

    def files(self) -> list[Path]:
        """The other files that it needs."""
        return []

    @property
    def seconds(self) -> float:
        """By the file's header."""
        return open_audio(self.path).seconds

    def mono_blocks(self, seconds: float) -> Iterator[Tensor]:
        yield from open_audio(self.path).mono_blocks(seconds)


Source = Recording | Meeting


def resolve_source(given: str | PathLike | Source) -> Source:
    """The description of a path. A meeting file is read and checked; no audio is opened."""
    if isinstance(given, Source):
        return given
    path = Path(given)
    return load_meeting(path) if is_meeting(path) else Recording(path)
