"""SRT and WebVTT. Lines are edited where they stand, so that all else stays as it was."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.tables import parse_number

CLOCK = r"(?:\d{1,3}:)?\d{1,3}:[0-5]?\d(?:[.,]\d{1,9})?"
TIMING = re.compile(rf"\s*({CLOCK})\s*-->\s*({CLOCK})(\s.*)?")
WORD_TIME = re.compile(rf"<({CLOCK})>")
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
VOICE_TAGS = re.compile(r"</?v(?:[.\s][^<>]*)?>")
TAG = re.compile(rf"</?(?:[biuc]|v|lang|ruby|rt|font)(?:[.\s][^<>]*)?>|<{CLOCK}>|\{{\\[^{{}}]*\}}", re.IGNORECASE)


@dataclass(frozen=True)
class Subtitle:
    """One cue."""

    start: float
    end: float
    payload: str  # with its tags
    lines: slice  # where the payload is in the file

    def parts(self) -> list[tuple[float, float, str]]:
        """(start, end, payload) of each stretch between word times, without voice tags."""
        payload = VOICE_TAGS.sub("", self.payload)
        marks = [*WORD_TIME.finditer(payload)]
        times = [self.start, *(min(max(parse_number(mark[1]), self.start), self.end) for mark in marks), self.end]
        cuts = [0, *(mark.start() for mark in marks), len(payload)]
        return [(times[i], max(times[i : i + 2]), payload[cuts[i] : cuts[i + 1]]) for i in range(len(marks) + 1)]


def plain(payload: str) -> str:
    """What a player shows of a payload."""
    return html.unescape(TAG.sub("", payload))


def parse_subtitles(path: Path, lines: Sequence[str]) -> list[Subtitle]:
    """The cues that have text. A cue ends at a blank line, or where the next begins."""
    timings = {}
    for index, line in enumerate(lines):
        if match := TIMING.fullmatch(line):
            timings[index] = parse_number(match[1]), parse_number(match[2])
        if (match and timings[index][1] < timings[index][0]) or (not match and re.match(r"[-\d\s:.,]{3,}-+>", line)):
            raise UserError(
                f"{path}, line {index + 1}: {line[:60]!r} is not a span of time. "
                "Write it as 00:01:02.500 --> 00:01:04.000, the earlier time first."
            )
    opening = next((line.strip() for line in lines if line.strip()), "WEBVTT")
    if not timings and not opening.startswith("WEBVTT"):
        raise UserError(f"{path} has no cues with times. Give a transcript as SRT, WebVTT, or Whisper's JSON.")
    subtitles = []
    for index, (start, end) in timings.items():
        last = index + 1
        while last < len(lines) and lines[last].strip() and last not in timings:
            last += 1
        last -= last in timings and lines[last - 1].strip().isdecimal()  # the number of the next cue
        if last > index + 1:
            subtitles.append(Subtitle(start, end, "\n".join(lines[index + 1 : last]), slice(index + 1, last)))
    return subtitles


def with_voice(payload: str, name: str | None) -> str:
    """WebVTT's way to say who speaks."""
    return f"<v {html.escape(name, quote=False)}>{payload}</v>" if name else payload


def with_prefix(payload: str, name: str | None) -> str:
    """SRT's custom. It has no escapes, so brackets that would make a name into markup become look-alikes."""
    return f"{name.translate(str.maketrans('<>{}', '‹›｛｝'))}: {payload}" if name else payload
