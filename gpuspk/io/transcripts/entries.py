"""The segments and words in recognisers' JSON: where their lists lie, and how their times and text are spelt."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpuspk import limits
from gpuspk.io.tables import parse_number
from gpuspk.io.transcripts.passages import Span
from gpuspk.io.transcripts.timings import clock

Entry = dict[str, Any]
SEGMENTS = ("segments", "utterances", "results.utterances", "results.audio_segments")  # never single words
LISTS = (
    *SEGMENTS,
    *("transcription", "chunks", "sentences", "phrases", "recognizedPhrases", "monologues", "results", ""),
    *("words", "word_segments", "result", "results.items", "results.channels.*.alternatives.0.words"),
    *("speakers", "results.channels.*.alternatives.0.paragraphs.paragraphs"),
)
GUESSES = ("alternatives", "nBest")  # lists of readings, the best first
TEXTS = ("punctuated_word", "word", "text", "transcript", "display", "content", "value")
WORDS = ("words", "elements", "result", "tokens")
SPEAKERS = ("speaker_id", "speaker_label", "speakerLabel")  # overwritten where they are, beside `speaker`
SPECIAL_TOKEN = re.compile(r"\[_\w+\]|<\|.*\|>")
SLOWEST = 10  # seconds a letter: whole numbers that would give more are milliseconds


class Times(NamedTuple):
    """One way to spell a span."""

    start: str | int
    end: str | int
    unit: float = 1.0
    length: bool = False  # `end` counts from `start`
    within: str | None = None

    def raw(self, entry: Entry) -> tuple[Any, Any]:
        own: Any = entry.get(self.within) if self.within else entry
        if isinstance(own, dict):
            return own.get(self.start), own.get(self.end)
        return (own[0], own[1]) if isinstance(own, list) and len(own) == 2 else (None, None)

    def read(self, entry: Entry) -> Span:
        """NaN for a time that is missing."""
        start, end = self.raw(entry)
        start, end = _seconds(start, self.unit), _seconds(end, self.unit)
        return start, start + end if self.length else end

    def write(self, entry: Entry, start: float, end: float) -> None:
        """In the type that it had. Whisper.cpp and Azure spell the same span twice."""
        own: Any = entry[self.within] if self.within else entry
        for key, time, old in zip(self[:2], (start, end - start * self.length), self.raw(entry), strict=True):
            new = round(time, 3) if self.unit == 1 else round(time / self.unit)
            if own is not None:
                own[key] = f"{new}{'s' * old.endswith('s')}" if isinstance(old, str) else new
        if "timestamps" in entry:
            entry["timestamps"] = {"from": clock(start, ","), "to": clock(end, ",")}
        if "offsetInTicks" in entry:
            entry |= {"offset": f"PT{start:.3f}S", "duration": f"PT{end - start:.3f}S"}


SPELLINGS = (
    Times("start", "end"),
    Times("from", "to", 1e-3, within="offsets"),  # whisper.cpp
    Times(0, 1, within="timestamp"),  # transformers
    Times("start_time", "end_time"),  # Amazon, Speechmatics
    Times("startTime", "endTime"),  # Google
    Times("startOffset", "endOffset"),
    Times("offsetInTicks", "durationInTicks", 1e-7, length=True),  # Azure
    Times("offsetMilliseconds", "durationMilliseconds", 1e-3, length=True),
    Times("ts", "end_ts"),  # Rev
    Times("start", "duration", length=True),
)


def _seconds(value: Any, unit: float) -> float:
    if type(value) is str:
        value = parse_number(value.removesuffix("s"))
    return value * unit if type(value) in (float, int) and abs(value) <= limits.SECONDS / unit else math.nan


def spelling(entries: Sequence[Entry]) -> Times:
    """The one that the entries use."""
    some = entries[:: len(entries) // 200 + 1]
    times = max(SPELLINGS, key=lambda times: sum(value is not None for own in some for value in times.raw(own)))
    pairs = [pair for own in some if None not in (pair := times.raw(own))]
    if times.unit == 1 and all(type(value) is int for pair in pairs for value in pair):
        total, letters = sum(end - start * (not times.length) for start, end in pairs), sum(map(len, map(text, some)))
        return times._replace(unit=1e-3) if total > SLOWEST * letters > 0 else times
    return times


def find_lists(content: Any) -> dict[str, list[list[Entry]]]:
    """The lists at each of `LISTS`, in that order. One without entries counts only if it is empty."""

    def follow(value: Any, steps: list[str]) -> Iterator[list[Entry]]:
        if not steps:
            yield from [value] * (isinstance(value, list) and all(isinstance(entry, dict) for entry in value))
        elif isinstance(value, dict):
            yield from follow(value.get(steps[0]), steps[1:])
        elif isinstance(value, list) and steps[0] in "0*":
            for item in value[: 1 if steps[0] == "0" else None]:
                yield from follow(item, steps[1:])

    return {place: found for place in LISTS if (found := [*follow(content, place.split(".") if place else [])])}


def best(entry: Entry) -> Entry:
    """What holds its text and its words."""
    for key in GUESSES:
        if isinstance(guesses := entry.get(key), list) and guesses and isinstance(guesses[0], dict):
            return guesses[0]
    return entry


def text(entry: Entry) -> str:
    for key in TEXTS:
        if isinstance(found := entry.get(key), str):
            return "" if found[:1] in "[<" and SPECIAL_TOKEN.fullmatch(found) else found
    return text(own) if (own := best(entry)) is not entry else ""


def words(entry: Entry) -> list[Entry]:
    own = best(entry)
    lists = (found for key in WORDS if isinstance(found := own.get(key), list) and found)
    return next((found for found in lists if all(isinstance(word, dict) for word in found)), [])


def set_speaker(entry: Entry, name: str | None) -> None:
    if name:
        entry["speaker"] = name
    else:
        entry.pop("speaker", None)
    for key in SPEAKERS:
        if key in entry:
            entry[key] = name
    if "alternatives" in entry and "speaker" in best(entry):
        best(entry)["speaker"] = name
