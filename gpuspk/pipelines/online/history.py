"""The timeline of a meeting in progress, which follows its voices as they are named, split and merged."""

from array import array
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gpuspk.constants import RATE
from gpuspk.io.timeline import Turn
from gpuspk.models.diarization.online.clustering import Move
from gpuspk.models.segmentation.vad import TICK
from gpuspk.pipelines.online.voices import Called

SILENCE = -2  # in place of a voice's id; ids below it are of turns that no newcomer may take
TOUCHING = 1e-3  # seconds


class Revision(NamedTuple):
    """All the turns from `start` on, in place of what a timeline had there."""

    start: float
    turns: list[Turn]


def revise(turns: list[Turn], revision: Revision) -> None:
    """Change `turns`, which are in the order of their ends. Those of one speaker that touch become one."""
    cut = []
    while turns and turns[-1].end > revision.start - TOUCHING:
        if (turn := turns.pop()).start < revision.start - TOUCHING:
            cut.append(replace(turn, end=min(turn.end, revision.start)))
    turns += sorted(_joined([*cut, *revision.turns]), key=lambda turn: (turn.end, turn.start))


def _joined(turns: Iterable[Turn]) -> list[Turn]:
    joined: list[Turn] = []
    for turn in sorted(turns, key=lambda turn: (turn.speaker, turn.start)):
        if joined and joined[-1].speaker == turn.speaker and turn.start < joined[-1].end + TOUCHING:
            last = joined.pop()
            share = (turn.end - turn.start) / (turn.end - turn.start + last.end - last.start)
            confidence = last.confidence + share * (turn.confidence - last.confidence)
            turn = Turn(last.start, max(last.end, turn.end), turn.speaker, confidence)
        joined.append(turn)
    return joined


def seconds(tick: int) -> float:
    return tick * TICK / RATE


class History:
    """For each tick that has been decided, the voices of the first and the second talker, and how sure they are."""

    def __init__(self) -> None:
        self._voices, self._chances = array("i"), array("f")  # (ticks, 2)
        self._unchanged = 0  # ticks that are as the last revision had them

    def __len__(self) -> int:
        return len(self._voices) // 2

    def append(self, voices: Iterable[int], chances: Iterable[float]) -> None:
        self._voices.extend(voices)
        self._chances.extend(chances)

    def move(self, moves: Iterable[Move]) -> None:
        """Make all at once. A move from a voice to itself has its turns reported again."""
        voices, found = np.frombuffer(self._voices, np.intc), []
        for ticks, old, new in moves:
            first, end = (0, len(self)) if ticks is None else (ticks.start, ticks.stop)
            own = voices[2 * first : 2 * end]
            places = 2 * np.flatnonzero(own[::2] > SILENCE) if old is None else np.flatnonzero(own == old)
            found.append((2 * first + places, new))
        for places, new in found:
            voices[places] = new
            self._unchanged = min([self._unchanged, *(places[:1] // 2).tolist()])

    def revision(self, called: Mapping[int, Called]) -> Revision:
        """What is new or changed since the last call."""
        first, self._unchanged, turns = self._unchanged, len(self), []
        for talker in range(2):
            start = first
            for voice, run in groupby(self._voices[2 * first + talker :: 2]):
                end = start + len([*run])
                if voice != SILENCE:
                    sure = sum(self._chances[2 * start + talker : 2 * end : 2]) / (end - start) * called[voice].chance
                    turns.append(Turn(seconds(start), seconds(end), called[voice].label, round(sure, 2)))
                start = end
        return Revision(seconds(first), sorted(_joined(turns)))
