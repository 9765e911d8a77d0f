"""Labelled recordings: `NAME.rttm`, with optionally `NAME.uem`, `NAME.tracks.csv` and `NAME.activity.csv`."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gpuspk.errors import UserError
from gpuspk.io.labels.rttm import read_rttm, read_uem
from gpuspk.io.names import label, one_spelling, suggestion
from gpuspk.io.paths import Found, find_files
from gpuspk.io.tables import read_table
from gpuspk.io.timeline import Turn

if TYPE_CHECKING:
    from gpuspk.io.meeting.tracks import Tracks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reference:
    """The turns of one recording, true or guessed, and the files that lie beside them."""

    name: str  # the file id
    path: Path  # the RTTM
    turns: tuple[Turn, ...]
    uem: tuple[tuple[float, float], ...] | None = None  # the stretches to score; None: everything

    def beside(self, ending: str) -> Path | None:
        """`NAME.ending`, if it exists; NAME is spelt as in the RTTM's own name, which may have spaces."""
        stem = self.path.stem if file_id(self.path.stem) == self.name else self.name.replace("/", "_")
        path = self.path.parent / f"{stem[:200]}.{ending}"
        return path if path.is_file() else None

    @cached_property
    def activity(self) -> tuple[Turn, ...] | None:
        """Turns with their `person`, if positions are labelled."""
        if not ((path := self.beside("activity.csv")) and (tracks := self.beside("tracks.csv"))):
            return None
        turns, placed = (
            read_activity(path),
            dict.fromkeys(read_table(tracks, ("time", "person", "x", "y")).text("person")),
        )
        people = one_spelling([*placed, *(str(turn.person) for turn in turns)])[len(placed) :]
        return tuple(replace(turn, person=person) for turn, person in zip(turns, people, strict=True))

    @cached_property
    def tracks(self) -> "Tracks | None":
        """Where each `person` of `activity` is."""
        if self.activity is None or not (path := self.beside("tracks.csv")):
            return None
        from gpuspk.io.meeting.tracks import read_tracks

        tracks = read_tracks(path)
        if lost := sorted({str(turn.person) for turn in self.activity} - set(tracks.people)):
            raise UserError(
                f"{self.beside('activity.csv')} has a person {lost[0]!r} who is not in {path.name}. "
                + suggestion(lost[0], tracks.people)
            )
        return tracks


def file_id(name: str) -> str:
    """NAME as an RTTM has it, with accents in one encoding."""
    return unicodedata.normalize("NFC", label(name))


def read_activity(path: Path) -> tuple[Turn, ...]:
    """Read `start,end,person,speaker`."""
    table = read_table(path, ("start", "end", "person", "speaker"))
    rows = zip(table.numbers("start"), table.numbers("end"), table.text("speaker"), table.text("person"), strict=True)
    turns = [Turn(start, end, speaker, person=person) for start, end, speaker, person in rows]
    for row, turn in enumerate(turns):
        if turn.end < turn.start:
            raise table.error(row, "`end` lies before `start`. Give the time at which the turn ends, not its length.")
    return tuple(sorted(turn for turn in turns if turn.end > turn.start))


def load_references(path: Path, uem: Path | None = None, with_uem: bool = True) -> dict[str, Reference]:
    """Every recording in an RTTM file or in a tree of them, by file id; in a subfolder, by `subfolder/id`.

    An RTTM with no turns stands for the recording that it is named after. `uem` (a file or a folder) replaces the
    UEM files that lie beside the RTTMs, and leaves out the recordings that it does not name.
    """
    spans_in = cache(lambda file: {file_id(name): tuple(spans) for name, spans in read_uem(file).items()})
    given = {name: spans for file in _files(uem, ".uem") for name, spans in spans_in(file.path).items()} if uem else {}
    found: dict[str, Reference] = {}
    for rttm in _files(path, ".rttm"):
        file = rttm.path
        for typed, turns in (read_rttm(file) or {file.stem: []}).items():
            name = file_id(typed)
            key = rttm.key(name)
            if key in found:
                raise UserError(f"{file} and {found[key].path} both label {name!r}. Keep one of them.")
            spans = given.get(name)
            own = Reference(name, file, ()).beside("uem") or file.with_suffix(".uem")
            if with_uem and not uem and own.is_file():
                if (spans := spans_in(own).get(name)) is None:
                    raise UserError(f"{own} has no line for {name!r} of {file.name}. Add one, or remove the file.")
            elif uem and spans is None:
                log.warning("%s has no line for %s, which is left out.", uem, name)
                continue
            found[key] = Reference(name, file, tuple(turns), spans)
    if not found:
        raise UserError(f"{uem} names no recording of {path}, so nothing is left to score. Check its file ids.")
    return found


def _files(path: Path, suffix: str) -> Iterator[Found]:
    lack = f"{suffix} file. Name such a file, or the folder that has them."
    return find_files([path], lambda file: file.suffix.lower() == suffix, lack)


def match_references(references: Mapping[str, Reference], keys: Collection[str]) -> dict[str, Reference]:
    """The labels of those recordings that have some, by their keys `name` or `subfolder/name`.

    Under another key, labels count only if no other recording and no other labels have their file id.
    """
    exact, by_id = {file_id(key): found for key, found in references.items()}, defaultdict(list)
    for found in references.values():
        by_id[found.name].append(found)
    ids = {key: file_id(key.rpartition("/")[2]) for key in keys}
    uses, matched = Counter(ids.values()), {}
    for key, name in ids.items():
        named = by_id[name]
        if file_id(key) in exact:
            matched[key] = exact[file_id(key)]
        elif len(named) == uses[name] == 1:
            matched[key] = named[0]
        elif len(named) > 1 and "/" not in key:
            first, second, *_ = named
            raise UserError(f"{first.path} and {second.path} both label {key!r}. Name the folder of the right one.")
    return matched


def load_reference(path: Path, name: str, uem: Path | None = None) -> Reference:
    """The labels of the input called `name`, from an RTTM file or a folder of them."""
    references = load_references(path, uem)
    if reference := match_references(references, [name]).get(name):
        return reference
    raise UserError(f"{path} has no labels with the file id {file_id(name)!r}. {suggestion(name, references)}")
