"""What an output folder remembers of each input, in `.gpuspk/KEY.state`, so that a rerun knows what is left to do."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gpuspk.io.paths import write_text

STATE = ".gpuspk"


@dataclass(frozen=True)
class Record:
    """It is saved without `basis` before the first output is replaced, and with it after the last."""

    source: str
    outputs: list[str] = field(default_factory=list)  # the endings of the files that are gpuspk's to replace
    basis: dict[str, Any] | None = None  # all that the turns depend on
    people: dict[str, list[Any]] = field(default_factory=dict)  # name and photo of those who talk, by their id
    transcript: list[Any] | None = None
    duration: float = 0.0
    talk: dict[str, float] = field(default_factory=dict)
    voiceprints: dict[str, str] = field(default_factory=dict)  # packed, since an index reads those of all meetings
    problem: str | None = None  # why the last attempt failed

    @property
    def models(self) -> dict[str, str]:
        """The names of the models that made the result, by stage. An unfinished one has none."""
        return (self.basis or {}).get("models", {})


def pack(values: list[float]) -> str:
    return b64encode(np.array(values, "<f2").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(b64decode(text), "<f2")


def load_record(out: Path, key: str) -> Record | None:
    """None if there is none, or only a damaged one."""
    try:
        return Record(**json.loads((out / STATE / f"{key}.state").read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def save_record(out: Path, key: str, record: Record) -> None:
    write_text(out / STATE / f"{key}.state", json.dumps(vars(record)))


def all_records(out: Path) -> dict[str, Record]:
    """By key, of this run and of earlier ones and other shards."""
    keys = sorted(path.relative_to(out / STATE).as_posix() for path in (out / STATE).rglob("*.state"))
    records = ((key, load_record(out, key)) for key in (key.removesuffix(".state") for key in keys))
    return {key: record for key, record in records if record}


def index_mark(out: Path, name: str) -> Path:
    """Exists if the file `name` in `out` was written as the index, and so may be replaced."""
    return out / STATE / f"{name}.own"


def folder_lock(out: Path) -> FileLock:
    """Held by whoever writes the index or clears up."""
    return FileLock(out / STATE / ".lock", mode=0o666)


@contextmanager
def running(out: Path) -> Iterator[None]:
    """Mark a run as under way. The last to leave deletes the temporary files of runs and workers that were killed."""
    (out / STATE).mkdir(parents=True, exist_ok=True)
    own = FileLock(out / STATE / f".run-{token_hex(6)}", mode=0o666)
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
