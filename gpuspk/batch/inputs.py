"""From the paths that the user gave to the recordings and meetings in them."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.paths import files_under, input_name, is_audio, is_meeting

BEAMS = ".beams"  # the suffix of the folders of beamformed audio, which are results and not recordings


@dataclass(frozen=True)
class Input:
    """A recording or a meeting file."""

    path: Path
    name: str
    folder: Path = Path()  # where it lies in the folder that the user gave, and so where its results go
    files: tuple[Path, ...] = ()  # that a meeting file names
    attendees: tuple[str, ...] | None = None  # that a meeting file names
    problem: str | None = None  # why a meeting file cannot be read

    @property
    def key(self) -> str:
        """Its place in the output folder, without a suffix."""
        return (self.folder / self.name).as_posix()


def find_inputs(paths: Iterable[str | Path]) -> list[Input]:
    """The files among `paths` and those in its folders.

    In folders, audio that a meeting file names is left to that meeting. Two inputs with one `key` are refused.
    """
    found: list[tuple[Input, bool]] = []
    for path in map(Path, paths):
        found += [(item, False) for item in _walk(path)] if path.is_dir() else [(_describe(path), True)]
    named = {file.resolve() for item, _ in found for file in item.files}
    inputs: dict[str, Input] = {}
    for item, explicit in found:
        if named and not explicit and item.path.resolve() in named:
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


def _walk(root: Path) -> list[Input]:
    inputs = [
        replace(_describe(path), folder=path.relative_to(root).parent)
        for path in files_under(root)
        if (is_audio(path) and path.parent.suffix != BEAMS) or (is_meeting(path) and _looks_like_meeting(path))
    ]
    if not inputs:
        raise UserError(f"{root} holds no recordings or meeting files. Give a folder of WAV, FLAC, MP3, M4A or others.")
    return inputs


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 20).replace(b"\0", b"")
    except OSError:
        return b""


def _looks_like_meeting(path: Path) -> bool:
    """Archives hold other YAML too, such as notes and saved configs."""
    return path.stem.lower() == "meeting" or bool(re.search(rb"(?i)\b(arrays|microphones)\W?\s*:", _start(path)))


def _describe(path: Path) -> Input:
    if not is_meeting(path):
        return Input(path, input_name(path))
    from gpuspk.io.meeting.load import load_meeting

    try:
        meeting = load_meeting(path)
    except UserError as error:
        # Its channels are still no recordings of their own.
        text = _start(path)
        files = [file for file in files_under(path.parent) if is_audio(file) and os.fsencode(file.name) in text]
        return Input(path, path.name, files=tuple(files), problem=str(error))
    return Input(path, meeting.name, files=tuple(meeting.files()), attendees=meeting.attendees)
