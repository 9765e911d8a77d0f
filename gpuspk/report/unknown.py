"""What a page shows of an unknown voice: a clean sample, and the command that names it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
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
    rows = np.array([*map(attrgetter("start", "end", "confidence"), timeline.turns)])
    is_own = np.array([turn.speaker == voice for turn in timeline.turns])
    own = rows[is_own]
    starts, ends = np.sort(rows[~is_own, :2], axis=0).T  # the gaps in these lie between the nth end and the next start
    gap_starts, gap_ends = np.append(0, ends), np.append(starts, np.inf)
    low = gap_ends.searchsorted(own[:, 0])
    counts = (gap_starts.searchsorted(own[:, 1], "right") - low).clip(0)
    turn = np.repeat(np.arange(len(own)), counts)
    gap = np.arange(len(turn)) + (low - counts.cumsum() + counts)[turn]
    solo = np.stack([gap_starts[gap].clip(own[turn, 0]), gap_ends[gap].clip(None, own[turn, 1]), own[turn, 2]], 1)
    solo = solo[solo[:, 1] > solo[:, 0]]
    firsts, lasts, sure = (solo if len(solo) else own).T
    best = np.lexsort([firsts, lasts - firsts, np.minimum(lasts - firsts, SAMPLE_SECONDS) * sure])[-1]
    start, length = float(firsts[best]), float(lasts[best] - firsts[best])
    spare = max(0.0, length - SAMPLE_SECONDS) / 2  # the middle is furthest from other voices
    return round(start + spare, 2), round(start + length - spare, 2)


def enroll_words(voice: str, source: Path, bank: Bank, report: Path, page: Path) -> list[str | Link]:
    """The command on `page` that names `voice`. `report` is the meeting's page, beside which its RTTM lies."""
    folder, audio, rttm = (link(path, page) for path in (bank.path, source, report.with_suffix(".rttm")))
    return ["gpuspk", "enroll", folder, audio, "--rttm", rttm, "--voice", voice, "--name"]
