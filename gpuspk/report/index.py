"""The index page of an archive: its meetings, who talked how long, what failed, and whom to name first."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuspk.constants import UNKNOWN
from gpuspk.io.bank import Bank
from gpuspk.io.names import is_unknown
from gpuspk.io.paths import printable, write_text
from gpuspk.io.timeline import Timeline
from gpuspk.report.links import link, relative_url, without_folders
from gpuspk.report.listening import playable
from gpuspk.report.page import source_of
from gpuspk.report.render import counted, render, span, speakers
from gpuspk.report.unknown import VoiceCard, clean_sample, enroll_words


@dataclass(frozen=True)
class MeetingRow:
    report: Path  # its NAME.html
    duration: float
    talk: Mapping[str, float]  # seconds per speaker


@dataclass(frozen=True)
class RecurringVoice:
    """One unknown person, as far as their voice tells."""

    appearances: Sequence[tuple[MeetingRow, str]]  # with the voice's label there; the first is the one to enrol from
    timeline: Timeline  # of the first

    @property
    def seconds(self) -> float:
        return sum(meeting.talk[label] for meeting, label in self.appearances)


def write_index(
    target: Path,
    bank: Bank,
    meetings: Sequence[MeetingRow],
    failures: Mapping[Path, str],
    voices: Sequence[RecurringVoice],
) -> Path:
    """Write the page `target`. `failures` gives the cause for each input that has no results."""

    def name(meeting: MeetingRow) -> str:
        return printable(Path(os.path.relpath(meeting.report.with_suffix(""), target.parent)).as_posix())

    cards, entries = [], []
    for voice in sorted(voices, key=lambda voice: -voice.seconds):
        if not (source := source_of(voice.timeline.source)):
            continue
        first, label = voice.appearances[0]
        count = len({meeting.report for meeting, _ in voice.appearances})
        detail = f"talks for {span(voice.seconds)} in {counted(count, 'meeting')}"
        words = enroll_words(label, source.path, bank, first.report, target)
        cards.append(VoiceCard(label, f"{label} of {name(first)}", detail, *clean_sample(voice.timeline, label), words))
        recording = link(playable(source, first.report), target)
        entries.append(vars(cards[-1]) | {"words": (), "meeting": name(first), "recording": recording})

    totals: dict[str, float] = defaultdict(float)
    for meeting in meetings:
        for speaker, seconds in meeting.talk.items():
            totals[UNKNOWN if is_unknown(speaker) else speaker] += seconds  # numbers hold within one meeting only
    rows = [
        {
            "name": name(meeting),
            "url": relative_url(meeting.report, target),
            "duration": meeting.duration,
            "talk": [(speaker, round(seconds, 2)) for speaker, seconds in meeting.talk.items()],
        }
        for meeting in sorted(meetings, key=lambda meeting: meeting.report)
    ]
    people = speakers(dict(sorted(totals.items(), key=lambda item: -item[1])), bank)
    failed = [
        (f"{path.parent.name}/{path.name}", without_folders(cause, [path.parent, target.parent, bank.path.parent]))
        for path, cause in failures.items()
    ]
    data = {"meetings": rows, "speakers": people, "voices": entries, "failures": failed}
    links = [*(entry["recording"] for entry in entries), *(own for card in cards for own in card.links)]
    write_text(target, render("index.html", voices=cards, links=links, data=data))
    return target


def read_index(page: Path) -> dict[str, Any]:
    """The data that `write_index` put into a page."""
    return json.loads(re.findall(r'<script id="data"[^>]*>(.*?)</script>', page.read_text(encoding="utf-8"))[0])
