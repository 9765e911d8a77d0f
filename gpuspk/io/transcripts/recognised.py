"""JSON from speech recognisers. Names go into the file's own shape, and every other value stays."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import accumulate, chain, pairwise
from pathlib import Path
from statistics import median
from typing import Any

from gpuspk.errors import UserError
from gpuspk.io.transcripts import entries
from gpuspk.io.transcripts.entries import Entry
from gpuspk.io.transcripts.passages import UNSPACED, Main, Named, Passage, Run, Span, sentences, words_of

LONGEST = 30.0  # seconds that a segment without an end may last
STICKS = re.compile(rf"[.,;:!?%…)\]。、，？！{UNSPACED}]")  # takes no space before it


class UnknownShape(UserError):
    """Sound JSON without timed text, which may be no transcript at all."""


class Recognised:
    """A `Document`."""

    def __init__(self, path: Path, text: str, split: bool = False) -> None:
        try:
            self._content = json.loads(text)
        except (ValueError, RecursionError) as error:
            where = f", line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else ""
            raise UserError(f"{path}{where}. It is not JSON; export it again.") from None
        self._indent, self._split = 2 if "\n" in text.strip() else None, split
        self._lists = entries.find_lists(self._content)
        self.notes: list[str] = []
        self.passages: list[Passage] = []
        self._segments: list[Entry] = []  # of each passage, unless the file has words alone
        self._words: list[list[Entry]] = []  # of each passage
        self._place: str | None = None  # of the segments
        self._read({place: [*chain(*own)] for place, own in self._lists.items()})
        said = isinstance(self._content, dict) and entries.text(self._content).strip()
        if not self.passages and (said or not self._lists or any(chain(*self._lists.values()))):
            raise UnknownShape(
                f"{path} has no text with times in a shape that is known. It needs `segments` or `words`, each with "
                "`start` and `end` in seconds and `text`. Export it again with time stamps, or as SRT."
            )

    def _read(self, lists: dict[str, list[Entry]]) -> None:
        usable = {place: own for place, own in lists.items() if _has_timed_text(own)}
        flat = [place for place, own in usable.items() if place not in entries.SEGMENTS and _are_words(own)]
        self._place = next((place for place in usable if place not in flat), None)
        if self._place is None:
            for words in self._lists[flat[0]] if flat else ():
                self._read_words(words)
            return
        self._segments = usable[self._place]
        self._words = [*map(entries.words, self._segments)]
        self._times = entries.spelling(self._segments)
        word_times = entries.spelling([*chain(*self._words)] or (usable[flat[0]] if flat else []))
        timed = [[*map(word_times.read, own)] for own in self._words]
        spans = _filled([*map(_or_by_words, map(self._times.read, self._segments), timed)])
        if flat and not any(self._words):
            timed = self._deal(usable[flat[0]], _word_spans([*map(word_times.read, usable[flat[0]])]), spans)
        for segment, words, span, own in zip(self._segments, self._words, spans, timed, strict=True):
            said, texts = entries.text(segment), [*map(entries.text, words)]
            if own := _word_spans(own):
                self.passages.append(Passage(*span, _cut(said, texts) if said.strip() else _spaced(texts), own))
            else:
                said = said or "".join(_spaced(texts))
                self.passages.append(Passage(*span, words_of(said) if self._split and not words else [said]))

    def _deal(self, words: list[Entry], timed: list[Span], spans: list[Span]) -> list[list[Span]]:
        """Hand a flat list of words out to the segments, by time."""
        starts = [*accumulate((start for start, _ in spans), max)]
        dealt: list[list[Span]] = [[] for _ in spans]
        self._words = [[] for _ in spans]
        for word, span in zip(words, timed, strict=False):
            index = max(0, bisect_right(starts, sum(span) / 2 - 1e-4) - 1)
            self._words[index].append(word)
            dealt[index].append(span)
        return dealt

    def _read_words(self, words: list[Entry]) -> None:
        spans = _word_spans([*map(entries.spelling(words).read, words)])
        pieces = _spaced([*map(entries.text, words)])
        for own in sentences(pieces, spans):
            self.passages.append(Passage(spans[own][0][0], max(end for _, end in spans[own]), pieces[own], spans[own]))
            self._words.append(words[own])

    def named(self, names: Sequence[Named], main: Main) -> str:
        said: list[str | None] = []
        for words, (_, runs) in zip(self._words, names, strict=True):
            for run in runs:
                said += [run.speaker] * len(words[run.pieces] if len(runs) > 1 else words)
        named = [*chain(*self._words)]
        self._name_copies(named, said, main)
        for word, name in zip(named, said, strict=True):
            entries.set_speaker(word, name)
        for segment, own in zip(self._segments, names, strict=False):
            entries.set_speaker(segment, own.speaker)
        if self._split and self._place is not None and any(len(own.runs) > 1 for own in names):
            parts = map(self._parts, self._segments, self.passages, (own.runs for own in names))
            for segments in self._lists[self._place]:
                segments[:] = [part for _ in range(len(segments)) for part in next(parts)]
                if segments and type(first := segments[0].get("id")) is int:
                    for number, segment in enumerate(segments, first):
                        segment["id"] = number
        return json.dumps(self._content, ensure_ascii=False, indent=self._indent) + "\n"

    def _name_copies(self, words: list[Entry], said: list[str | None], main: Main) -> None:
        """Lists that say the same again, as WhisperX lists its words a second time."""
        for place, lists in self._lists.items():
            own = [*chain(*lists)]
            if place == self._place or not own or any(own[0] is word for word in words[:1]):
                continue
            if len(own) == len(words) and entries.text(own[-1]) == entries.text(words[-1]):
                names = said
            elif spans := _word_spans([*map(entries.spelling(own).read, own)]):
                names = main(spans)
            else:
                continue
            for entry, name in zip(own, names, strict=True):
                entries.set_speaker(entry, name)

    def _parts(self, segment: Entry, passage: Passage, runs: Sequence[Run]) -> list[Entry]:
        """A segment for each run. The recogniser's token numbers cannot be shared out, and are dropped."""
        if len(runs) == 1:
            return [segment]
        parts = [deepcopy(segment) for _ in runs]
        for part, run in zip(parts, runs, strict=True):
            if any(value is not None for value in self._times.raw(part)):
                self._times.write(part, run.start, run.end)
            entries.set_speaker(part, run.speaker)
            holder = entries.best(part)
            for key in entries.TEXTS:
                if isinstance(holder.get(key), str):
                    holder[key] = "".join(passage.pieces[run.pieces])
            if words := entries.words(part):
                words[:] = words[run.pieces]
            if holder.get("tokens") is not words:
                holder.pop("tokens", None)
        return parts


def _has_timed_text(found: list[Entry]) -> bool:
    def has(test: Callable[[list[Entry]], Any]) -> bool:
        return bool(test(found) or test([word for entry in found[:200] for word in entries.words(entry)]))

    def times(own: list[Entry]) -> bool:
        return any(not math.isnan(start) for start, _ in map(entries.spelling(own).read, own))

    return has(times) and has(lambda own: any(key in entries.best(entry) for entry in own for key in entries.TEXTS))


def _are_words(found: list[Entry]) -> bool:
    some = found[:1000]
    texts = [len(text.split()) == 1 for entry in some if (text := entries.text(entry).strip())]
    lengths = [end - start for start, end in map(entries.spelling(found).read, some) if end >= start]
    return sum(texts) > 0.9 * len(texts) and median(lengths or [0]) < 1.5


def _or_by_words(span: Span, words: list[Span]) -> Span:
    if span[1] >= span[0] or not (known := [time for word in words for time in word if not math.isnan(time)]):
        return span
    return min(known) if math.isnan(span[0]) else span[0], max(known) if math.isnan(span[1]) else span[1]


def _filled(spans: list[Span]) -> list[Span]:
    """A missing start is the end of the segment before, and a missing end the start of the next."""
    later = [
        *accumulate((start for start, _ in reversed(spans)), lambda a, b: a if math.isnan(b) else b, initial=math.inf)
    ]
    done, last = [], 0.0
    for (start, end), following in zip(spans, reversed(later[:-1]), strict=True):
        start = last if math.isnan(start) else start
        last = max(start, min(following, start + LONGEST) if math.isnan(end) else end)
        done.append((start, last))
    return done


def _word_spans(spans: list[Span]) -> list[Span]:
    """A word with no times has those of the word before it, or else of the first that has some. Empty if none has."""
    known = [None if math.isnan(start) else (start, end if end > start else start) for start, end in spans]
    last = next(filter(None, known), None)
    return [last := span or last for span in known] if last else []


def _spaced(texts: list[str]) -> list[str]:
    """Words as pieces of running text. Some recognisers give them with their spaces, and some without."""
    if any(text != text.strip() for text in texts):
        return texts
    return [text if STICKS.match(text) else " " + text for text in texts]


def _cut(said: str, texts: list[str]) -> list[str]:
    """A segment's text, cut where each of its words begins. The words may lack its punctuation and its capitals."""
    if "".join(texts) == said:
        return texts
    if len(pieces := re.findall(r"\s*\S+\s*", said)) == len(texts):
        return pieces
    lowered, cuts, end = "".join(letter.lower()[0] for letter in said), [], 0
    for text in texts:
        word = text.strip().lower()
        if word and (at := lowered.find(word, end, end + len(word) + 30)) >= 0:
            cuts.append(lowered.rfind(" ", end, at) + 1 or at)
            end = at + len(word)
        else:
            cuts.append(end)
    return [said[first:last] for first, last in pairwise([0, *cuts[1:], len(said)])]
