"""Paths as Python callers give them."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

Paths = str | PathLike | Iterable[str | PathLike]


def path_list(paths: Paths) -> list[Path]:
    """One path or several. Taken letter by letter, "/data" would begin with the whole file system."""
    return [Path(paths)] if isinstance(paths, str | PathLike) else [*map(Path, paths)]
