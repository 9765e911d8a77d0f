"""RTTM and UEM, as NIST defines them."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.names import label
from gpuspk.io.paths import read_text, write_text
from gpuspk.io.tables import parse_number
from gpuspk.io.timeline import Turn

RECORDS = "SPEAKER|SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
RTTM_FORM = "SPEAKER file 1 start duration <NA> <NA> name <NA> <NA>"
UEM_FORM = "file 1 start end"
COMMENT = re.compile(r";|#(?!\S+\s+\S+\s+[\d.]+\s+[\d.]+$)")  # but not the UEM line of a file called #1


def _records(path: Path, needed: int) -> Iterator[tuple[str, list[str]]]:
    """Where each line is, and its fields, without blank lines, comment lines, or a comment after the `needed`."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.lstrip("\ufeff").strip()  # files that were joined keep their byte-order marks
        if line and not COMMENT.match(line):
            tabbed = [label(field) for field in line.split("\t") if field.strip()]
            fields = tabbed if len(tabbed) >= needed else line.split()
            rest = takewhile(lambda field: not field.startswith((";;", "#")), fields[needed:])
            yield f"{path}, line {number}", [*fields[:needed], *rest]


def _seconds(where: str, text: str, form: str) -> float:
    if not 0 <= (value := parse_number(text)) <= limits.SECONDS:
        raise UserError(f"{where}: {text[:40]!r} is not a time of 0 to {limits.SECONDS:,} s. A line reads: {form}")
    return value


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    """The sorted turns of each file id. Other record types and turns of no length are passed over."""
    turns: dict[str, list[Turn]] = {}
    for where, fields in _records(path, 8):
        if not re.fullmatch(RECORDS, kind := fields[0].upper()):
            raise UserError(f"{where}: {fields[0][:40]!r} is no RTTM record. A line reads: {RTTM_FORM}")
        if kind != "SPEAKER":
            continue
        split_name = len(fields) > 8 and not re.fullmatch(r"(?i)<?NA>?|[-+]?[\d.,]+(e[-+]?\d+)?\*?", fields[8])
        if not 8 <= len(fields) <= 10 or split_name:
            raise UserError(
                f"{where}: the fields do not line up. Write spaces in names and file ids as `_`. "
                f"A line reads: {RTTM_FORM}"
            )
        start, duration = (_seconds(where, field, RTTM_FORM) for field in fields[3:5])
        own = turns.setdefault(fields[1], [])
        if (end := round(start + duration, 6)) > start:
            own.append(Turn(start, end, fields[7]))
    return {name: sorted(own) for name, own in turns.items()}


def read_uem(path: Path) -> dict[str, list[tuple[float, float]]]:
    """The (start, end) of each stretch to score, by file id."""
    spans: dict[str, list[tuple[float, float]]] = {}
    for where, fields in _records(path, 4):
        if len(fields) != 4:
            raise UserError(f"{where} has {len(fields)} fields, not 4. A line reads: {UEM_FORM}")
        start, end = (_seconds(where, field, UEM_FORM) for field in fields[2:])
        if end < start:
            raise UserError(f"{where} ends at {end:g} s, before it starts. A line reads: {UEM_FORM}")
        spans.setdefault(fields[0], []).append((start, end))
    return {name: sorted(own) for name, own in spans.items()}


def write_rttm(path: Path, name: str, turns: Iterable[Turn]) -> None:
    """Write turns under the file id `name`, to the millisecond."""
    spans = sorted((round(turn.start, 3), round(turn.end, 3), label(turn.speaker)) for turn in turns)
    lines = (
        f"SPEAKER {label(name)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in spans
        if end > start
    )
    write_text(path, "".join(lines))
