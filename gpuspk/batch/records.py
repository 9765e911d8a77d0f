"""What an output folder remembers of each input, in `.gpuspk/KEY.state`, so that a rerun knows what is left to do."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gpuspk.io.paths import atomic

STATE, RECORD, INDEX_NAME = ".gpuspk", ".state", ".index"
PRIVATE = 0o600
ALWAYS = [".rttm", ".json", ".html"]  # the outputs of every input


@dataclass(frozen=True)
class Place:
    """Where the files of one result lie."""

    out: Path
    key: str  # its place in `out`, without a suffix

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @cached_property
    def folder(self) -> Path:
        return self.output(".json").parent

    def output(self, ending: str) -> Path:
        return self.out / (self.key + ending)

    def state(self, ending: str) -> Path:
        return self.out / STATE / (self.key + ending)

    def correcting(self) -> FileLock:
        """Held briefly by whoever changes its corrections or findings."""
        return FileLock(self.state(".fix"), mode=PRIVATE)

    def writing(self) -> FileLock:
        """Held by whoever writes its outputs, and taken before `correcting`."""
        return FileLock(self.state(".lock"), mode=PRIVATE)


@dataclass(frozen=True)
class Record:
    """It is saved with `begun` before the first output is replaced, and without it after the last."""

    source: str
    outputs: list[str] = field(default_factory=list)  # the endings of the files that are gpuspk's to replace
    basis: dict[str, Any] | None = None  # all that the turns depend on
    people: dict[str, list[Any]] = field(default_factory=dict)  # name and photo of those who talk, by their id
    transcript: list[Any] | None = None
    duration: float = 0.0
    talk: dict[str, float] = field(default_factory=dict)
    voiceprints: dict[str, str] = field(default_factory=dict)  # packed, since an index reads those of all meetings
    problem: str | None = None  # why the last attempt failed
    text_problem: str | None = None  # why its transcript is left out
    begun: float | None = None  # the time at which outputs began to be written, unless all were
    seals: dict[str, list[Any]] = field(default_factory=dict)  # of the outputs as they were written, by ending
    turns: int | None = None  # a checksum of what the RTTM file says
    shown: int | None = None  # a checksum of all that the outputs say
    beamed: int | None = None  # `turns`, when the beams were written
    corrections: int | None = None  # the checksum of their file
    moved: bool = False  # its outputs still name the place where the input lay before
    bank: str | None = None  # its folder
    index: str | None = None  # the page that its report links back to
    content: str | None = None  # finds the input when it was moved
    sound: str | None = None  # tells the same recording in another file from another recording
    evidence: str | None = None  # what the kept evidence rests on
    shifts: list[Any] = field(default_factory=list)  # where a player's clock parts from the count of samples
    transcribed: dict[str, Any] | None = None  # what Whisper's words rest on
    textless: bool = False  # its transcript is empty or damaged
    formats: list[str] = field(default_factory=lambda: ["txt"])  # as in `--formats`
    split: bool = False  # whether cues are cut where the speaker changes

    @property
    def failure(self) -> str | None:
        return self.problem or self.text_problem

    @property
    def inputs(self) -> list[list[Any]]:
        """The stamps of the files that the result was made of, the input itself first."""
        return (self.basis or {}).get("input", [])

    @property
    def models(self) -> dict[str, str]:
        """The names of the models that made the result, by stage. An unfinished one has none."""
        return (self.basis or {}).get("models", {})


def pack(values: list[float]) -> str:
    return b64encode(np.array(values, "<f2").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(b64decode(text), "<f2")


def load_record(place: Place) -> Record | None:
    """None if there is none, or only a damaged one."""
    try:
        return Record(**json.loads(place.state(RECORD).read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def save_record(place: Place, record: Record) -> None:
    write_private(place.state(RECORD), json.dumps(vars(record)).encode())


def write_private(path: Path, content: bytes) -> None:
    """Write atomically, for the owner's eyes only: voiceprints are biometric data."""
    with atomic(path) as temporary, open(temporary, "wb", opener=lambda name, how: os.open(name, how, PRIVATE)) as file:
        file.write(content)


def make_private(out: Path) -> None:
    """Make the folder of records, or close it and its files if others may read them."""
    (state := out / STATE).mkdir(parents=True, exist_ok=True)
    if state.stat().st_mode & 0o077:
        with suppress(PermissionError):  # a file system without owners
            for path in filter(Path.is_file, state.rglob("*")):
                path.chmod(PRIVATE)
            state.chmod(0o700)


def all_keys(out: Path) -> list[str]:
    state = out / STATE
    return sorted(path.relative_to(state).as_posix().removesuffix(RECORD) for path in state.rglob(f"*{RECORD}"))


def all_records(out: Path, but: Container[str] = ()) -> dict[str, Record]:
    """By key, of this run and of earlier ones and other shards."""
    records = ((key, load_record(Place(out, key))) for key in all_keys(out) if key not in but)
    return {key: record for key, record in records if record}


def index_mark(out: Path, name: str) -> Path:
    """Exists if the file `name` in `out` was written as the index, and so may be replaced. It holds its seal."""
    return out / STATE / f"{name}.own"


def index_name(out: Path) -> str | None:
    """What the folder's index page is called, or is about to be."""
    with suppress(OSError):
        return (out / STATE / INDEX_NAME).read_text() or None
    return None


def folder_lock(out: Path) -> FileLock:
    """Held by whoever writes the index or clears up."""
    return FileLock(out / STATE / ".lock", mode=PRIVATE)


@contextmanager
def running(out: Path) -> Iterator[None]:
    """Mark a run as under way. The last to leave deletes the temporary files of runs and workers that were killed."""
    make_private(out)
    own = FileLock(out / STATE / f".run-{token_hex(6)}", mode=PRIVATE)
    with folder_lock(out):
        own.acquire()
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(out)  # a write to a full disk names no file
        raise
    finally:
        with folder_lock(out):
            own.release()
            if all([*map(_clear_mark, (out / STATE).glob(".run-*"))]):
                for mirror in [out / STATE, *(out / STATE).rglob("*/")]:
                    folder = out / mirror.relative_to(out / STATE)
                    for path in [
                        *mirror.glob(".partial-*"),
                        *folder.glob(".partial-*"),
                        *folder.glob("*.beams/.partial-*"),
                    ]:
                        path.unlink()


def _clear_mark(mark: Path) -> bool:
    """Delete the mark of a run that has ended, and say whether it had."""
    try:
        FileLock(mark, timeout=0).acquire().lock.release()
    except Timeout:
        return False
    mark.unlink(missing_ok=True)
    return True
