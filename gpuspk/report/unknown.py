"""What a page shows of an unknown voice: a clean sample, and the command that names it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np

from gpuspk.io.bank import Bank
from gpuspk.io.timeline import Timeline
from gpuspk.report.links import Link, link

SAMPLE_SECONDS = 8.0


@dataclass(frozen=True)
class VoiceCard:
    label: str  # in its meeting
    title: str
    detail: str
    start: float
    end: float
    words: Sequence[str | Link] = ()  # of the command, all but the last, which is the name

    @property
    def links(self) -> list[Link]:
        return [word for word in self.words if not isinstance(word, str)]

    @property
    def command(self) -> str:
        """As it runs in the page's folder. The browser knows where that is, and makes the paths absolute."""
        return shlex.join(word if isinstance(word, str) else _path(word["url"]) for word in self.words)


def _path(url: str) -> str:
    path = os.fsdecode(unquote_to_bytes(url))
    return f"./{path}" if path.startswith("-") else path


def clean_sample(timeline: Timeline, voice: str) -> tuple[float, float]:
    """The start and end of the stretch where `voice` talks alone for longest and most surely."""
    others = np.array([(turn.start, turn.end) for turn in timeline.turns if turn.speaker != voice]).reshape(-1, 2)
    starts, ends = np.sort(others, axis=0).T  # the gaps in all of them lie between the nth end and the next start
    gap_starts, gap_ends = np.append(0, ends), np.append(starts, np.inf)
    stretches = []
    for turn in (turn for turn in timeline.turns if turn.speaker == voice):
        near = slice(gap_ends.searchsorted(turn.start), gap_starts.searchsorted(turn.end, "right"))
        firsts, lasts = gap_starts[near].clip(turn.start), gap_ends[near].clip(None, turn.end)
        solo = [
            (True, first, last) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True) if last > first
        ]
        for alone, first, last in solo or [(False, turn.start, turn.end)]:
            stretches.append((alone, min(last - first, SAMPLE_SECONDS) * turn.confidence, last - first, first))
    *_, length, start = max(stretches)
    spare = max(0.0, length - SAMPLE_SECONDS) / 2  # the middle is furthest from other voices
    return round(start + spare, 2), round(start + length - spare, 2)


def enroll_words(voice: str, source: Path, bank: Bank, report: Path, page: Path) -> list[str | Link]:
    """The command on `page` that names `voice`. `report` is the meeting's page, beside which its RTTM lies."""
    folder, audio, rttm = (link(path, page) for path in (bank.path, source, report.with_suffix(".rttm")))
    return ["gpuspk", "enroll", folder, audio, "--rttm", rttm, "--voice", voice, "--name"]
