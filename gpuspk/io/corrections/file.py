"""`NAME.corrections.json`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from os import PathLike
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.corrections.edits import Correction
from gpuspk.io.paths import read_text, write_text
from gpuspk.io.results import one_entry_a_line

ENDING = ".corrections.json"
FORMAT, VERSION = "gpuspk-corrections", 1


@dataclass(frozen=True)
class Corrections:
    """All that was corrected in one result."""

    corrections: tuple[Correction, ...] = ()  # the oldest first
    people: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by name, the ids by which a bank knows them
    numbered: int = 0  # the highest N that a correction, even an undone one, gave to a new `unknown-N`

    @cached_property
    def names(self) -> set[str]:
        return {name for correction in self.corrections for edit in correction.edits for name in edit.names}

    def renamed(self, names: Mapping[str, str]) -> "Corrections":
        if not names:
            return self
        people = {names.get(name, name): ids for name, ids in self.people.items()}
        return replace(self, corrections=tuple(own.renamed(names) for own in self.corrections), people=people)


@cache
def _validator() -> Callable[[object], Corrections]:
    from pydantic import TypeAdapter

    return TypeAdapter(Corrections).validate_python


def read_corrections(path: str | PathLike) -> Corrections:
    """The corrections in a file; none if there is no such file."""
    if not (path := Path(path)).exists():
        return Corrections()
    return _parsed(read_text(path), path)


@lru_cache(2)  # a review reads one file several times for each correction
def _parsed(text: str, path: Path) -> Corrections:
    try:
        content = json.loads(text)
        if content["format"] == FORMAT and content["version"] <= VERSION:
            return _validator()(content)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        raise UserError(f"{path} is damaged. Mend it, restore it from a backup, or delete it to start anew.") from None
    raise UserError(f"{path} was written by another program or a newer version of gpuspk. Upgrade gpuspk.")


def write_corrections(path: Path, corrections: Corrections) -> None:
    """Write atomically, and wait for the disk."""
    content = {"format": FORMAT, "version": VERSION, "corrections": [*corrections.corrections]}
    content |= {"people": corrections.people, "numbered": corrections.numbered}
    write_text(path, one_entry_a_line(content), durable=True)
