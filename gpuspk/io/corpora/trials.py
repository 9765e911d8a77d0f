"""Lists of verification trials, as VoxCeleb and Kaldi write them, and the file of their scores."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuspk.errors import UserError
from gpuspk.io.paths import read_text, write_text

WORDS = {"target": 1, "nontarget": 0, "non-target": 0, "tgt": 1, "imp": 0, "true": 1, "false": 0}
LABELS = WORDS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
FORMS = "Write `1 a.wav b.wav` or `a b target`, with tabs or quotes if a name has spaces."
HEADINGS = (  # of the enrolment, the test and the label, less all but letters and digits
    re.compile("(?:enroll?(?:ment)?|model|ref(?:erence)?)(?:id|wav|file|path|utt)?|(?:wav|file|path|utt|audio)[1a]"),
    re.compile("(?:test|segment|probe|query)(?:id|wav|file|path|utt)?|(?:wav|file|path|utt|audio)[2b]"),
    re.compile("labels?|(?:is)?target(?:type)?|(?:is)?same(?:speaker)?|key"),
)
COMMENT = re.compile(r"(?m)^[ \t]*#(?!N/A|[A-Z/0]+[!?]).*")  # and not a spreadsheet's error
_LARGEST = 2**30  # bytes: some fifteen million trials


@dataclass(frozen=True)
class Trials:
    """Pairs of names. Each name stands for one speaker's audio."""

    names: list[str]  # each once
    enrolments: np.ndarray  # (trials): places in `names`
    tests: np.ndarray  # (trials)
    labels: np.ndarray | None  # (trials): true where both are one speaker


def read_trials(path: Path) -> Trials:
    """Lines of `LABEL ENROLMENT TEST`, `ENROLMENT TEST LABEL` or `ENROLMENT TEST`, also as a spreadsheet saves them."""
    return _parsed(read_text(path, _LARGEST), path)


def _parsed(text: str, path: Path | str) -> Trials:
    import pandas as pd

    text = COMMENT.sub("", text) if "#" in text else text
    first = re.match(r"[\s,;]*(.*)", text)[1].strip()  # type: ignore[index]
    marks = ["\t", *(mark for mark in ";," if len(first.split()) == 1 or first.count(mark) == 2)]
    separator = next((mark for mark in marks if mark in first), r"\s+")
    if separator == "\t" and first.count("\t") < 2 and len(first.split()) == 3:  # a tab here, a space there
        separator = r"\s+"
    try:
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            names=range(max(3, len(first.split(None if separator == r"\s+" else separator))) + 1),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise UserError(f"{path} cannot be read: {str(error).rpartition('error: ')[2].strip()}. {FORMS}") from None
    return _trials(_by_headings([table[column].to_numpy(copy=True) for column in table]), f"{path}, line")


def _by_headings(cells: list[np.ndarray]) -> list[np.ndarray]:
    """If the first line names the two sides: their columns and the label's, in this order and with that line blank."""
    row = next((row for row, own in enumerate(zip(*cells, strict=True)) if "".join(own).strip()), None)
    if row is None:
        return cells
    words = [re.sub(r"[\W_]", "", column[row].casefold()) for column in cells]
    found = [[place for place, word in enumerate(words) if heading.fullmatch(word)] for heading in HEADINGS]
    if [*map(len, found)] != [1, 1, 1] and ([*map(len, found)] != [1, 1, 0] or sum(map(bool, words)) > 2):
        return cells
    blank = np.full(len(cells[0]), "", object)
    cells = [*(cells[places[0]] if places else blank for places in found), blank]
    for column in cells:
        column[row] = ""
    return cells


def given_trials(rows: Iterable[Sequence[Any]]) -> Trials:
    """The same from Python, as tuples, lines or a `DataFrame`."""
    if hasattr(rows, "to_csv"):
        return _parsed(
            rows.to_csv(sep="\t", index=False, header=any(isinstance(own, str) for own in rows)), "The table"
        )
    cells = [[*(row.split() if isinstance(row, str) else map(str, row)), "", "", "", ""][:4] for row in rows]
    return _trials([*np.array(cells, object).reshape(-1, 4).T], "The trials, row")


def _trials(cells: list[np.ndarray], place: str) -> Trials:
    """`cells` holds four columns or more, in which what is missing is empty."""
    from pandas import factorize

    coded = map(factorize, cells)
    numbers: dict[str, int] = {"": 0}
    table = np.stack(
        [
            np.array([numbers.setdefault(word.strip(), len(numbers)) for word in words], int)[codes]
            for codes, words in coded
        ]
    )
    lines = np.flatnonzero(table.any(0)) + 1
    table, words = table[:, lines - 1], np.array([*numbers], object)
    if not len(lines):
        raise UserError(f"{place.rpartition(',')[0]}: there is no trial. {FORMS}")

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise UserError(f"{place} {lines[wrong.argmax()]}: {problem}. {FORMS}")

    refuse(table[3:].any(0), "it has more than three fields")
    if not table[2].any():
        refuse(table[1] == 0, "it has one field")
        return _named(words, table[:2], None)
    refuse((table[:3] == 0).any(0), "it has fewer than three fields")
    values = np.array([LABELS.get(word.casefold(), -1) for word in words], np.int8)
    first, last = ((values[table[column]] >= 0).sum() for column in (0, 2))
    column = 2 if last > first or words[table[2, -1]].casefold() in WORDS else 0
    if (
        re.search(r"(?i)label|target|same|key", words[table[column, 0]])
        and values[table[column, 0]] < 0 < len(lines) - 1
    ):
        table, lines = table[:, 1:], lines[1:]  # headings
    refuse((labels := values[table[column]]) < 0, "it has no label: 1 or target, 0 or nontarget")
    return _named(words, table[1:3] if column == 0 else table[:2], labels > 0)


def _named(words: np.ndarray, pairs: np.ndarray, labels: np.ndarray | None) -> Trials:
    used = np.bincount(pairs.ravel(), minlength=len(words)) > 0
    enrolments, tests = (used.cumsum() - 1)[pairs]
    return Trials(words[used].tolist(), enrolments, tests, labels)


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """`ENROLMENT TEST SCORE` in the order of the trials, as Kaldi's tools read it. A name with spaces is quoted."""
    names = np.array([f"{_quoted(name)} " for name in trials.names], object)
    cells = np.stack([names[trials.enrolments], names[trials.tests], scores.astype(object)], 1)
    write_text(path, "%s%s%.6f\n" * len(scores) % tuple(cells.ravel().tolist()))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search(r'[\s"]', name) else name
