"""`NAME.meeting.jsonl`: a live meeting on disk. docs/live.md has the format.

Each line changes what the lines before it say, so the file only grows, and a kill spoils at most its last line.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gpuspk.errors import UserError
from gpuspk.io.paths import write_text
from gpuspk.io.timeline import Turn
from gpuspk.pipelines.online.history import Revision, revise

ENDING = ".meeting.jsonl"
FORMAT, VERSION = "gpuspk-live", 1


@dataclass
class Facts:
    """All of a meeting but its turns."""

    id: str
    started: datetime
    models: dict[str, str] = field(default_factory=dict)
    samples: int = 0  # of meeting time
    received: int = 0  # bytes of audio from all its sockets
    people: dict[str, str] = field(default_factory=dict)  # the last name of each who has talked, by their id
    named: list[str] = field(default_factory=list)  # the ids of those whose voices the user has named
    keep_audio: bool = False
    ended: bool = False


_FACTS, _TURNS = TypeAdapter(Facts), TypeAdapter(list[tuple[float, float, str, float]])


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: dict[str, Any] | None = None  # the facts in the file, if this object has left it whole

    def read(self, first_line: bool = False) -> tuple[Facts, list[Turn]]:
        """The turns are in the order of their ends. The `first_line` has the id and the date."""
        facts: dict[str, Any] = {}
        turns: list[Turn] = []
        try:
            with self.path.open("rb") as file:
                for line in [file.readline()] if first_line else file:
                    try:
                        facts |= json.loads(line)
                    except ValueError:
                        if line.endswith(b"\n") and line.strip():  # else it is blank, or the last and cut short
                            raise
                    if facts["format"] != FORMAT or facts["version"] > VERSION:
                        break
                    if "from" in facts:
                        rows = _TURNS.validate_python(facts.pop("turns"))
                        revise(turns, Revision(float(facts.pop("from")), [Turn(*row) for row in rows]))
                else:
                    return _FACTS.validate_python(facts), turns
        except ValueError, LookupError, TypeError, RecursionError:
            raise UserError(f"{self.path} is damaged. Restore it from a backup, or delete it.") from None
        raise UserError(f"{self.path} was written by another program or a newer version of gpuspk. Upgrade gpuspk.")

    def write(self, facts: Facts, turns: list[Turn], changed_from: float) -> None:
        """Add what has changed. The first time, after a failure and at the meeting's end, write the whole anew."""
        before, self._written, now = self._written, None, _FACTS.dump_python(facts, mode="json")
        if before is None or facts.ended or not self.path.exists():
            head = _line({"format": FORMAT, "version": VERSION, **now})
            write_text(self.path, head + _line(_since(turns, 0.0)), durable=True)
        else:
            changes = {key: value for key, value in now.items() if value != before[key]}
            if (revision := _since(turns, changed_from))["turns"] or changes:
                with self.path.open("ab") as file:
                    file.write(_line(changes | revision).encode())
        self._written = now


def _since(turns: list[Turn], start: float) -> dict[str, Any]:
    """The revision from `start`, or from so much earlier that it cuts no turn."""
    first = len(turns)
    while first and turns[first - 1].end > start:
        first -= 1
        start = min(start, turns[first].start)
    rows = [[t.start, t.end, t.speaker, round(t.confidence, 4)] for t in turns[first:]]
    return {"from": start, "turns": rows}


def _line(content: dict[str, Any]) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n"
