"""Tell the files that gpuspk wrote from those that someone has changed since, and lose none of the latter."""

import logging
import zlib
from itertools import count
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

EDITED = ".edited"


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def seal(path: Path, earlier: list[Any] | None = None) -> list[Any]:
    """A file's size, date and checksum. It is read only if the first two differ from `earlier`."""
    status = path.stat()
    outside = [status.st_size, status.st_mtime_ns]
    return earlier if earlier and earlier[:2] == outside else [*outside, checksum(path)]


def is_changed(path: Path, sealed: list[Any]) -> bool:
    """Whether there is a file, with other content than was sealed. An empty one is what a power cut can leave."""
    return path.is_file() and (now := seal(path, sealed))[0] > 0 and now[2] != sealed[2]


def set_aside(path: Path, why: str = "was changed by hand", ending: str = EDITED, copy: bool = False) -> None:
    """Move or copy a file to a free name beside it, where no command takes it for an input or a result."""
    names = (f"{path.name}{ending}{f'-{number}' if number > 1 else ''}" for number in count(1))
    kept = next(free for free in map(path.with_name, names) if not free.exists())
    (path.copy if copy else path.rename)(kept)
    log.warning("%s %s. It is kept as %s.", path, why, kept.name)
