"""The lines of SRT and WebVTT that give a cue's times, as their makers write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

CLOCK = r"-?(?:[0-9]{1,3}:-?)?[0-9]{1,3}:-?[0-5]?[0-9](?:[.,:]-?[0-9]{1,9})?"
FIELDS = re.compile(r"(?:(\d+):)?(\d+):(\d+)(?:[.,:](\d+))?")
TIMING = re.compile(rf"\s*({CLOCK})\s*(-->|-+ ?>|[–—]-?>|→)\s*({CLOCK})(\s.*)?")
SETTINGS = re.compile(r"(?:\s+[A-Za-z]\w*:\S+)*\s*")


class Timing(NamedTuple):
    start: str
    end: str
    settings: str  # what follows the times


def find_timings(lines: Sequence[str]) -> dict[int, Timing | None]:
    """By line; None for one that stands in a timing's place and cannot be read. Text may hold times and arrows."""
    found: dict[int, Timing | None] = {}
    for index, line in enumerate(lines):
        if ">" not in line and "→" not in line:
            continue
        match = TIMING.fullmatch(line)
        above = [lines[index - back].strip() if index >= back else "" for back in (1, 2)]
        opens = not above[0] or not (above[1] or index - 1 in found or above[0].startswith("NOTE"))
        if match:
            exact = all(re.search("[.,]|:.*:", match[side]) for side in (1, 3))
            if (opens and match[2] == "-->") or (exact and SETTINGS.fullmatch(match[4] or "")):
                found[index] = Timing(match[1], match[3], match[4] or "")
        elif "-->" in line and opens and (above[0].isdecimal() or re.match(r"[-\s]*\d+:\d", line)):
            found[index] = None
    return found


def counts_milliseconds(timings: Sequence[Timing]) -> bool:
    """Whether what follows the seconds is a count, as Teams writes it: `0:0:2.90` is 2.090 s.

    That shows in minutes or seconds of one digit, or in fractions that are neither padded nor trimmed.
    """
    clocks = [match for own in timings for side in own[:2] if (match := FIELDS.fullmatch(side.replace("-", "")))]
    fractions = {clock[4] for clock in clocks if clock[4]}
    padded = {len(fraction) for fraction in fractions if len(fraction) > 1 and fraction[0] == "0"}
    if 2 in padded or any(len(fraction) > 3 for fraction in fractions):
        return False
    if any(len(clock[3]) == 1 or (clock[1] and len(clock[2]) == 1) for clock in clocks):
        return True
    return not padded and len({*map(len, fractions)}) > 1 and any(re.fullmatch(".+0", own) for own in fractions)


def seconds(clock: str, milliseconds: bool = False) -> float:
    """A time before the start is 0."""
    if "-" in clock or not (match := FIELDS.fullmatch(clock)):
        return 0.0
    hours, minutes, whole, fraction = match.groups("0")
    return float(f"{3600 * int(hours) + 60 * int(minutes) + int(whole)}.{fraction.zfill(3 * milliseconds)}")


def clock(time: float, mark: str = ".") -> str:
    """`01:02:03.450`"""
    whole, fraction = divmod(round(max(time, 0) * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{fraction:03}"
