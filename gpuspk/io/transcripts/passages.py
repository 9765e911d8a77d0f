"""What every format of transcript is read into, and where its words and sentences end."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

Span = tuple[float, float]
Main = Callable[[Sequence[Span]], list[str | None]]  # who talks most in each span
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces between words
CLOSERS = "\"')]»“”’」』"
STOPS = tuple(".?!…。？！؟।")
ABBREVIATION = re.compile(r"(?:Mr|Mrs|Ms|Dr|Prof|St|[A-HJ-Z])\.")
WORD = re.compile(rf"\s*(?:[{UNSPACED}][^\w\s]*|(?:<[^<>\n]*>|[^\s{UNSPACED}])+)\s*")
PAUSE = 1.0  # seconds of silence that end a sentence, whatever the punctuation
LONG_SENTENCE, BREATH = 40, 0.2  # after so many words, so many seconds are enough


class Passage(NamedTuple):
    """A segment or a cue."""

    start: float
    end: float
    pieces: Sequence[str]  # its plain text, cut where the speaker may change
    spans: Sequence[Span] = ()  # of the pieces, if the transcript has word times


class Run(NamedTuple):
    """Neighbouring pieces of a passage that one voice said."""

    start: float
    end: float
    pieces: slice
    speaker: str | None


class Named(NamedTuple):
    """Who said a passage."""

    speaker: str | None  # most of it
    runs: list[Run]


class Document(Protocol):
    """A transcript in its own format."""

    passages: list[Passage]
    notes: list[str]  # what could not be read

    def named(self, names: Sequence[Named], main: Main) -> str:
        """The whole file with names. If it was read for splitting, each run is a cue of its own."""


def words_of(text: str) -> list[str]:
    """Pieces that join to `text`. A tag is not cut."""
    return WORD.findall(text) or [text]


def ends_sentence(piece: str, following: str) -> bool:
    word = piece.strip().rstrip(CLOSERS)
    return word.endswith(STOPS) and not ABBREVIATION.fullmatch(word) and not following.lstrip()[:1].islower()


def sentences(pieces: Sequence[str], spans: Sequence[Span]) -> Iterator[slice]:
    """Group a flat list of timed words."""
    first = 0
    for at, (before, after) in enumerate(pairwise(spans), 1):
        enough = PAUSE if at - first < LONG_SENTENCE else BREATH
        if pieces[at].strip() and (after[0] - before[1] >= enough or ends_sentence(pieces[at - 1], pieces[at])):
            yield slice(first, at)
            first = at
    if spans:
        yield slice(first, len(spans))
