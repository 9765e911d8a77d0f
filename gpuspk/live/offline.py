"""The offline method on the stored audio of a live meeting. `reports` runs this module as a process of its own."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuspk.batch.archive import identify_archive
from gpuspk.batch.causes import explain
from gpuspk.batch.result import Result
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.settings import Settings

CLEAR_TURN = 1.0  # seconds; a shorter live turn does not overrule the offline method


def make_report(bank: Path, out: Path, settings: Settings, live: Timeline, named: Sequence[str]) -> None:
    """Write the result of the audio of `live` into `out`. The `named` are those whose voices the user has named."""
    assert live.source
    people = Bank(bank)
    for cause in identify_archive(people, [live.source], out, replace(settings, online=False)).failures.values():
        raise UserError(cause)
    result = Result(people, out, live.name)
    for name in named:
        keep_name(result, name, [turn for turn in live.turns if turn.speaker == name])
    result.refresh()


def keep_name(result: Result, name: str, turns: Sequence[Turn]) -> None:
    """Correct `result` so that the voices that talk mostly in `turns` have the name, or failing that, those turns."""
    found = result.timeline()
    inside = defaultdict[str, float](float)
    for own in found.turns:
        inside[own.speaker] += sum(_shared(own, turn) for turn in turns)
    voices = [voice for voice, seconds in found.talk_time().items() if inside[voice] > seconds / 2]
    for voice in voices:
        if voice != name:
            result.rename_voice(voice, name)
    if not voices and not inside[name]:
        for turn in turns:
            if sum(_shared(own, turn) for own in found.turns) >= CLEAR_TURN:
                result.rename(turn.start, min(turn.end, found.duration), name)


def _shared(first: Turn, second: Turn) -> float:
    return max(0.0, min(first.end, second.end) - max(first.start, second.start))


if __name__ == "__main__":
    try:
        make_report(*pickle.load(sys.stdin.buffer))
    except (UserError, OSError) as error:
        sys.stdout.buffer.write(explain(error).encode(errors="replace"))
        sys.exit(1)
