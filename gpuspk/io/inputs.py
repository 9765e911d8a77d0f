"""From the paths that the user gave to the recordings and meetings in them."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.paths import AUDIO_SUFFIXES, Found, files_under, find_files, is_audio, is_meeting
from gpuspk.io.sources import AS_RECORDED, Source, resolve_source
from gpuspk.settings.channels import ChannelSettings

BEAMS = ".beams"  # the suffix of the folders of beamformed audio, which are results and not recordings
LACK = "recordings or meeting files. Give a folder of WAV, FLAC, MP3, M4A or others."


@dataclass(frozen=True)
class Unreadable:
    """A meeting file or an array's recording that cannot be read. That is held against it once its turn comes."""

    path: Path
    problem: str

    @property
    def name(self) -> str:
        return self.path.name

    def files(self) -> list[Path]:
        """The recordings that it seems to name, which are still no inputs of their own."""
        if not is_meeting(self.path):
            return []
        text = _start(self.path)
        return [file for file in files_under(self.path.parent) if is_audio(file) and os.fsencode(file.name) in text]


@dataclass(frozen=True)
class Input:
    """A recording or a meeting file, and its place among the others."""

    source: Source | Unreadable
    folder: Path = Path()  # where it lies in the folder that the user gave, and so where its results go

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def key(self) -> str:
        """Its place in the output folder and among labels, without a suffix."""
        return (self.folder / self.name).as_posix()

    def readable(self) -> Source:
        """`source`, or its problem raised."""
        if isinstance(self.source, Unreadable):
            raise UserError(self.source.problem)
        return self.source


def find_inputs(
    paths: Iterable[Path], channels: ChannelSettings = AS_RECORDED, passed: list[Path] | None = None
) -> list[Input]:
    """The files among `paths` and those in its folders.

    In folders, audio that a meeting file names is left to that meeting. Two inputs with one `key` are refused.
    Files that are of no use to any input are added to `passed`.
    """
    others: list[Path] = []

    def wanted(path: Path) -> bool:
        if not (is_input := _is_input(path)):
            others.append(path)
        return is_input

    found = [(_describe(file, channels), file.named) for file in find_files(paths, wanted, LACK)]
    taken = {file.resolve() for item, _ in found for file in item.source.files()}
    if passed is not None:
        used = taken | {item.path.resolve() for item, named in found if named}
        passed += [path for path in others if not used or path.resolve() not in used]
    inputs: dict[str, Input] = {}
    for item, named in found:
        if taken and not named and item.path.resolve() in taken:
            continue
        first = inputs.setdefault(item.key if sys.platform == "linux" else item.key.casefold(), item)
        if first is not item and first.path.resolve() != item.path.resolve():
            remedy = "Give only one, or rename one"
            if first.path.parent != item.path.parent:
                remedy = "Give a folder that holds both, whose tree is then mirrored, or rename one"
            if is_meeting(item.path):
                remedy += " (a meeting by its `name:`)"
            raise UserError(f"{first.path} and {item.path} would both write {item.key}.rttm. {remedy}.")
    return list(inputs.values())


def take_shard(inputs: Sequence[Input], shard: str) -> list[Input]:
    """Share I of N, from `"I/N"`. The N shares are disjoint and hold every input."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:/|of)\s*(\d{1,9})\s*", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"--shard {shard} is not a share. Write I/N with I from 1 to N, such as 3/8.")
    return sorted(inputs, key=lambda item: item.key)[int(match[1]) - 1 :: int(match[2])]


def _is_input(path: Path) -> bool:
    return (is_audio(path) and path.parent.suffix != BEAMS) or (is_meeting(path) and _looks_like_meeting(path))


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 20).replace(b"\0", b"")
    except OSError:
        return b""


def _looks_like_meeting(path: Path) -> bool:
    """Archives hold other YAML too, such as notes and saved configs."""
    text = _start(path).decode(errors="replace").lower()
    has_channels = re.search(r"(?m)\bchannels\W?\s*:(\s*#.*$)*\s*[-\[]\s*[^\d\s]", text)  # so has conda's
    names_audio = has_channels and not AUDIO_SUFFIXES.isdisjoint(re.findall(r"\.\w+", text))
    return path.stem.lower() == "meeting" or bool(names_audio or re.search(r"\b(arrays|microphones)\W?\s*:", text))


def _describe(file: Found, channels: ChannelSettings) -> Input:
    try:
        return Input(resolve_source(file.path, channels), file.folder)
    except UserError as error:
        return Input(Unreadable(file.path, str(error)), file.folder)
