"""SRT and WebVTT. Lines are edited where they stand, so that all else stays as it was."""

import html
import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gpuspk.errors import UserError
from gpuspk.io.transcripts import markup
from gpuspk.io.transcripts.passages import Main, Named, Passage, Run, words_of
from gpuspk.io.transcripts.timings import Timing, clock, counts_milliseconds, find_timings, seconds

BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
FLASH = 0.05  # seconds; a shorter cue only holds a line between two others


class Subtitle(NamedTuple):
    """One cue that has text."""

    start: float
    end: float
    payload: str  # with its tags
    lines: slice  # where the payload is in the file
    timing: Timing
    at: int  # the line of its timing


class Subtitles:
    """A `Document`. A label that is one of `names` is replaced, like a diarizer's."""

    def __init__(self, path: Path, text: str, names: Collection[str] = (), split: bool = False) -> None:
        self._lines, self._split = text.split("\n"), split
        self._webvtt = text.lstrip().startswith("WEBVTT") or path.suffix.lower() == ".vtt"
        self._timings = find_timings(self._lines)
        sound = [*filter(None, self._timings.values())]
        bad = [index for index, timing in self._timings.items() if not timing]
        problem = bad and f"line {bad[0] + 1}: {self._lines[bad[0]][:60]!r} is not a span of time"
        if not sound and (bad or not text.lstrip().startswith("WEBVTT")):
            raise UserError(
                f"{path}{f', {problem}' if bad else ' has no cues with times'}. "
                "Give SRT or WebVTT, with times such as 00:01:02.500 --> 00:01:04.000."
            )
        cost = "That cue gets" if len(bad) == 1 else f"That cue and {len(bad) - 1} more get"
        self.notes = [f"{problem}. {cost} no name."] if bad else []
        self._milliseconds = counts_milliseconds(sound)
        ends = pairwise([*self._timings, len(self._lines)])
        self.cues = [cue for at, following in ends if (cue := self._cue(at, following))]
        payloads = markup.without_labels([cue.payload for cue in self.cues], names)
        self._repeats = _repeats(self.cues, payloads)
        self._pieces: list[list[str]] = []  # with their tags
        self.passages = [*map(self._passage, self.cues, payloads, self._repeats)]

    def _cue(self, at: int, following: int) -> Subtitle | None:
        """Blank lines may come before the text, as YouTube has them. In SRT they may stand within it too."""
        lines, timing = self._lines, self._timings[at]
        filled = [index for index in range(at + 1, following) if lines[index].strip()]
        if filled and following < len(lines):  # the last line may name the next cue
            last, is_number = filled[-1], lines[filled[-1]].strip().isdecimal()
            apart, touches = not lines[last - 1].strip(), last == following - 1
            if (touches and (apart or is_number)) or (apart and is_number and not self._webvtt):
                filled.pop()
        for place, (before, index) in enumerate(pairwise([at, *filled])):
            another = (place or BLOCK.match(lines[index])) if self._webvtt else place and lines[index].isdecimal()
            if another and index > before + 1:
                del filled[place:]
                break
        if not timing or not filled:
            return None
        start, end = (seconds(side, self._milliseconds) for side in timing[:2])
        where = slice(filled[0], filled[-1] + 1)
        return Subtitle(start, max(start, end), "\n".join(lines[where]), where, timing, at)

    def _passage(self, cue: Subtitle, payload: str, repeat: str) -> Passage:
        payload, spans = payload[len(repeat) :], []
        if marks := [*markup.WORD_TIME.finditer(payload)]:
            times = [cue.start, *(min(max(seconds(mark[1]), cue.start), cue.end) for mark in marks), cue.end]
            spans = [(start, max(start, end)) for start, end in pairwise(times)]
            pieces = [payload[a:b] for a, b in pairwise([0, *(mark.start() for mark in marks), len(payload)])]
        else:
            pieces = words_of(payload) if self._split else [payload]
        self._pieces.append(pieces)
        return Passage(cue.start, cue.end, [*map(markup.plain, pieces)], spans)

    def named(self, names: Sequence[Named], main: Main) -> str:
        lines: list[str | None] = [*self._lines]
        mark, last, added = markup.with_voice if self._webvtt else markup.with_prefix, None, False
        for cue, pieces, repeat, (_, runs) in zip(self.cues, self._pieces, self._repeats, names, strict=True):
            parts = ["".join(pieces[run.pieces]) for run in runs]
            cut = self._split and len(runs) > 1
            parts = markup.balanced(parts) if cut else parts
            speakers = [
                own.speaker if markup.plain(part).strip() else None for own, part in zip(runs, parts, strict=True)
            ]
            parts = [*map(mark, parts, speakers)]
            if repeat:
                parts[0] = mark(repeat.rstrip("\n"), last) + "\n" * repeat.endswith("\n") + parts[0]
            if cut:
                timings = self._timing_lines(cue, runs)
                lines[cue.at], added = timings[0], True
                parts[1:] = [f"\n\n{self._number(cue, n)}{timings[n]}\n{parts[n]}" for n in range(1, len(runs))]
            if any(speakers) or (repeat and last):
                lines[cue.lines] = ["".join(parts), *[None] * (cue.lines.stop - cue.lines.start - 1)]
            last = speakers[-1] or (last if repeat else None)
        text = "\n".join(line for line in lines if line is not None)
        return _renumbered(text) if added else text

    def _timing_lines(self, cue: Subtitle, runs: Sequence[Run]) -> list[str]:
        times = [clock(time, "." if self._webvtt else ",") for run in runs for time in run[:2]]
        times[0], times[-1] = cue.timing[:2]
        return [f"{start} --> {end}{cue.timing.settings}" for start, end in zip(times[::2], times[1::2], strict=True)]

    def _number(self, cue: Subtitle, part: int) -> str:
        """The line above a new cue's timing, like that of the cue which it comes from."""
        above = self._lines[cue.at - 1].strip() if cue.at else ""
        return "0\n" if above.isdecimal() or not self._webvtt else f"{above}-{part + 1}\n" if above else ""

    def voices(self) -> list[list[str]]:
        """Who the file says speaks in each cue: by `<v Name>`, as Teams writes it, or by `Name: `, as Zoom does."""
        payloads = [cue.payload for cue in self.cues]
        names = [markup.VOICE.findall(payload) for payload in payloads]
        names = names if any(names) else [[name] if name else [] for name in markup.prefixes(payloads)]
        return [[*map(html.unescape, own)] for own in names]


def _repeats(cues: Sequence[Subtitle], payloads: Sequence[str]) -> list[str]:
    """The first line of each cue, where it only shows the line before once more, as in YouTube's rolling captions."""
    if not any(map(markup.WORD_TIME.search, payloads)):
        return [""] * len(payloads)
    found = [""]
    for cue, (before, payload) in zip(cues[1:], pairwise(payloads), strict=True):
        line, end, _ = payload.partition("\n")
        same = markup.plain(line).strip() == markup.plain(before.rpartition("\n")[2]).strip()
        rolls = end or cue.end - cue.start < FLASH
        found.append(line + end if same and rolls and not markup.WORD_TIME.search(line) else "")
    return found


def _renumbered(text: str) -> str:
    lines = text.split("\n")
    for number, at in enumerate(find_timings(lines), 1):
        if at and lines[at - 1].strip().isdecimal():
            lines[at - 1] = str(number)
    return "\n".join(lines)
