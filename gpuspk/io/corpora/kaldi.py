"""Kaldi's script files, segments and archives of matrices.

Kaldi runs a file name that begins or ends with `|` as a command. Such lines are refused, and the library that reads
the matrices is only ever handed `PATH:OFFSET` of a file that exists.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuspk.errors import UserError
from gpuspk.io.paths import read_text

WAVS, FEATURES, SEGMENTS = "wav.scp", "feats.scp", "segments"  # in a data directory
_PLACE = re.compile(r"(.*?)(?::(\d{1,18}))?(?:\[(?:(\d+):(\d+)|:)(?:,(?:(\d+):(\d+)|:))?\])?")


class Entry(NamedTuple):
    """A line of a script file."""

    key: str
    path: Path
    offset: int | None = None  # in bytes, if `path` is an archive
    part: tuple[slice, slice] = (slice(None), slice(None))  # rows and columns


class Segment(NamedTuple):
    """An utterance: all of a recording, or a stretch of it in seconds."""

    key: str
    path: Path
    start: float = 0.0
    end: float = math.inf
    channel: int | None = None


def fields(path: Path, most: int = -1) -> Iterator[tuple[str, list[str]]]:
    """Each line that is not blank or a comment: where it is, for messages, and its words, split `most` times."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (words := line.strip().split(None, most)) and not words[0].startswith("#"):
            yield f"{path}, line {number}", words


def read_script(path: Path) -> list[Entry]:
    """Lines of `KEY FILE` or `KEY ARCHIVE:OFFSET[ROWS,COLUMNS]`; or, as in HTK, of a file alone.

    A relative path counts from the working folder, as in Kaldi, or else from the script's.
    """
    entries, find = [], cache(partial(_find, path.parent))
    for where, (key, *rest) in fields(path, 1):
        text = rest[0] if rest else key
        if text.startswith("|") or text.endswith("|") or text == "-":
            raise UserError(
                f"{where}: {key} is the output of a command, `{text[:200]}`, and gpuspk never runs one. "
                "Name the file itself: SPHERE, FLAC and video are read at any rate."
            )
        match = _PLACE.fullmatch(text)
        assert match
        offset, *bounds = (None if number is None else int(number) for number in match.groups()[1:])
        if not (file := find(match[1]) or find(f"{key} {text}")):
            raise UserError(f"{where}: there is no file {match[1][:300]}. Mend the line, or run from where it counts.")
        rows, columns = (slice(first, None if last is None else last + 1) for first, last in (bounds[:2], bounds[2:]))
        entries.append(Entry(key, file, offset, (rows, columns)))
    if not entries:
        raise UserError(f"{path} lists nothing. Each line is a key and a file.")
    return entries


def read_utterances(script: Path) -> list[Segment]:
    """The recordings of a script file; or, if it is a `wav.scp` beside `segments`, the stretches of them there."""
    recordings: dict[str, Path] = {}
    for key, file, offset, _ in read_script(script):
        if offset is not None:
            raise UserError(f"{script}: {key} lies within the archive {file}. Write it out as a file of its own.")
        if recordings.setdefault(key, file) != file:
            raise UserError(f"{script}: {key} is both {recordings[key]} and {file}. Give each its own key.")
    if script.name != WAVS or not (listed := script.with_name(SEGMENTS)).is_file():
        return [Segment(key, file) for key, file in recordings.items()]
    segments = []
    for where, words in fields(listed):
        try:
            key, recording, first, last, *more = words
            start, end, channel = float(first), float(last), int(" ".join(more)) if more else None
        except ValueError:
            raise UserError(f"{where}: expected UTTERANCE RECORDING START END, in seconds such as 1.25.") from None
        if not 0 <= start < (end := math.inf if end == -1 else end):
            raise UserError(f"{where}: {key} must start at 0 or later, and end after that. -1 is the recording's end.")
        if recording not in recordings:
            raise UserError(f"{where}: the recording {recording} is not in {script}. Add it, or remove the line.")
        segments.append(Segment(key, recordings[recording], start, end, channel))
    if not segments:
        raise UserError(f"{listed} lists nothing. Remove it to take whole recordings.")
    return segments


def is_archive(path: Path) -> bool:
    """Whether it is named as an archive, or begins with a key and a matrix."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".ark" or bool(re.match(rb"[!-~]+ (\0B[FDC]M| *\[)", file.read(512)))


def read_archive(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each key with its matrix, in float32: binary, compressed or text."""
    # The wrapper around this class drops what `close` returns, and so would end a damaged archive in silence.
    from kaldi_native_io.table_types import _SequentialFloatMatrixReader

    key, whole = None, False
    try:
        reader = _SequentialFloatMatrixReader(f"ark:{path.absolute()}:0")
        while not reader.done:
            yield (key := reader.key), np.array(reader.value)
            reader.next()
        whole = reader.close()
    except (RuntimeError, TypeError, UnicodeError):
        pass
    if not whole:
        raise UserError(f"{path} is not a whole Kaldi archive of matrices{f' after {key}' * bool(key)}. Make it again.")


def read_matrices(entries: Iterable[Entry]) -> Iterator[tuple[str, np.ndarray]]:
    """Each entry's key with its matrix, in float32."""
    from kaldi_native_io import FloatMatrix

    for key, path, offset, part in entries:
        try:
            yield key, np.array(FloatMatrix.read(f"{path.absolute()}:{offset or 0}"))[part]
        except (RuntimeError, TypeError, MemoryError, UnicodeError):
            raise UserError(f"{path} holds no whole Kaldi matrix for {key} at {offset or 0}. Make it again.") from None


def _find(folder: Path, name: str) -> Path | None:
    return next(map(Path, filter(os.path.isfile, (name, str(folder / name)))), None)
