"""CSV as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.paths import atomic, read_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DRESSING = re.compile(r"^'(?=[-=+@])|(?<=^\d)\.0$|(?<=^\d\d)\.0$")
UNITS = {
    "s": 1,
    "sec": 1,
    "seconds": 1,
    "ms": 1e-3,
    "min": 60,
    "m": 1,
    "metres": 1,
    "meters": 1,
    "cm": 0.01,
    "mm": 1e-3,
}
HEADING = re.compile(rf"[#\s]*(.*?)(?:[\s_/(\[]+({'|'.join(UNITS)}|id|name)[)\]]?)?\s*", re.DOTALL)
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[.,]\d{3})+")  # as thousands are written, and three decimals too
MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
TITLE_LINES = 30  # how far down the header may lie


@dataclass(frozen=True)
class Table:
    """The wanted columns of a CSV file, as text."""

    path: Path
    lines: list[int]  # of each row in the file
    columns: dict[str, list[str]]
    scales: dict[str, float]  # from a unit in the heading, to seconds or metres

    def error(self, row: int, problem: str) -> UserError:
        return UserError(f"{self.path}, line {self.lines[row]}: {problem}")

    def text(self, column: str, blanks: bool = False) -> list[str]:
        """A column of labels, where `1.0` is `1` and `'=x` is `=x`. No cell may be empty, unless `blanks`."""
        cells = self.columns[column]
        if "" in cells and not blanks:
            raise self.error(cells.index(""), f"`{column}` is empty. Fill it in, or delete the row.")
        spellings = {cell: unicodedata.normalize("NFC", DRESSING.sub("", cell)) for cell in set(cells)}
        return [spellings[cell] for cell in cells]

    def numbers(self, column: str, blanks: bool = False) -> list[float]:
        """A column in seconds or metres. With `blanks`, empty cells and an absent column are NaN."""
        cells = self.columns.get(column, [""] * len(self.lines))
        scale, values = self.scales.get(column, 1), []
        marked = [cell for cell in cells if "." in cell or "," in cell]
        mixed = len({cell.rfind(".") > cell.rfind(",") for cell in marked}) > 1
        doubtful = mixed or (scale == UNITS["mm"] and all(map(GROUPED.fullmatch, marked)))
        for row, cell in enumerate(cells):
            if doubtful and GROUPED.fullmatch(cell):
                raise self.error(
                    row,
                    f"in `{column}`, {cell!r} is ambiguous. Save numbers without thousands separators, "
                    "and with one kind of decimal mark.",
                )
            value = parse_number(cell) * (1 if ":" in cell else scale) if cell else math.nan
            if not abs(value) <= limits.SECONDS and not (blanks and cell.casefold() in MISSING):
                raise self.error(
                    row,
                    f"`{column}` is {cell[:40]!r}. Give a number up to {limits.SECONDS:,}: "
                    "metres, or seconds from the start of the meeting.",
                )
            values.append(value)
        return values


def parse_number(text: str) -> float:
    """`1.5`, `1,5`, `1,234.5`, `1.234,5`, `1 234,5` or a clock's `0:01:02.5`. Anything else is NaN."""
    try:
        return float(text) if "_" not in text else math.nan
    except ValueError:
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if clock := re.fullmatch(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)", text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + parse_number(clock[3])
    if number := re.fullmatch(r"([-+]?\d*)[.,]?(\d*(?:[eE][-+]?\d+)?)", text):
        return float(f"{number[1]}.{number[2]}") if re.match(r"[-+]?[.,]?\d", text) else math.nan
    if grouped := re.fullmatch(r"([-+]?\d{1,3}([\s'’.,])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", text):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    return math.nan


def _heading(cell: str) -> tuple[str, float]:
    """`Time (ms)` is the column `time`, to be scaled by 0.001."""
    match = HEADING.fullmatch(cell[:80].casefold())
    assert match
    return match[1], UNITS.get(match[2], 1)


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every required column, its delimiter and its cells."""
    nearest: set[str] = set()
    for index, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            found = {_heading(cell)[0] for cell in cells}.intersection(required)
            if len(found) == len(required):
                return index, delimiter, cells
            nearest = max(nearest, found, key=len)
    lacking = ", ".join(name for name in required if name not in nearest)
    raise UserError(f"{path} has no column called {lacking}. It needs a header row with {','.join(required)}.")


def _units_row(cells: list[str], places: dict[str, int]) -> dict[str, float] | None:
    """The scale of each column, if this row holds nothing but units or dashes, as loggers put under the header."""
    units = {name: cells[place].strip(" ()[]").casefold() for name, place in places.items() if place < len(cells)}
    given = {name: unit for name, unit in units.items() if unit not in MISSING}
    return {name: UNITS[unit] for name, unit in given.items()} if {*given.values()} <= UNITS.keys() else None


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Find the columns by their headings, whatever the delimiter, order, case, title rows and blank rows."""
    lines = re.findall(r".*\n|.+", read_text(path))
    start, delimiter, header = _find_header(path, lines, required)
    names, scales = zip(*map(_heading, header), strict=True)
    places = {name: names.index(name) for name in (*required, *optional) if name in names}
    if twice := [name for name in places if names.count(name) > 1]:
        raise UserError(f"{path} has two columns called {twice[0]}. Rename or delete one.")
    table = Table(path, [], {name: [] for name in places}, {name: scales[place] for name, place in places.items()})
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            comment = cells and cells[0].startswith("#") and not "".join(cells[len(required) - 1 :])
            if comment or cells == header or not "".join(cells).strip():
                continue
            if not table.lines and (units := _units_row(cells, places)) is not None:
                table.scales.update(units)
                continue
            table.lines.append(start + 1 + reader.line_num)
            if "".join(cells[len(header) :]).strip():
                raise table.error(
                    -1, f"{len(cells)} cells under {len(header)} headings. With decimal commas, separate by semicolons."
                )
            for name, place in places.items():
                table.columns[name].append(cells[place].strip() if place < len(cells) else "")
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1 + reader.line_num}: {error}. Look for a stray quote.") from None
    return table


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and cell.startswith(FORMULA_STARTS) and not re.fullmatch(r"-\d+\.?\d*", cell)
    return f"'{cell}" if formula else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)
