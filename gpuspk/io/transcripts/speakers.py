"""Who said each passage and each word, by the turns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

import numpy as np

from gpuspk.io.timeline import Turn
from gpuspk.io.transcripts.passages import PAUSE, UNSPACED, Named, Passage, Run, Span, ends_sentence

REACHES = (0.25, 0.5, 1.0, 2.0)  # seconds around a text in which to look for a voice, the nearest first
SWITCH = 1.2  # the cost of a new speaker in mid-sentence, in words: more than one word can gain
EASE = 0.15  # at most so much cheaper at a comma or a pause, which draws a change there
TIE = 1e-3  # the size of the preferences among voices that talk at once
NEVER = 1e6
WHOLE_WORD = re.compile(rf"[{UNSPACED}]|\w[^\s{UNSPACED}]*")
SPACED = re.compile(rf"[^\s{UNSPACED}]")  # a letter of a script that has spaces between its words


class Voices:
    """The turns by speaker. Arrays are (voices, spans)."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self.turns: dict[str, list[Turn]] = {}
        for turn in sorted(turns, key=lambda turn: turn.start):
            self.turns.setdefault(turn.speaker, []).append(turn)
        self.names = np.array([*self.turns, None], object)  # -1 is nobody
        self._totals = [*map(running_total, self.turns.values())]

    def seconds(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        seconds = np.zeros((len(self.turns) or 1, len(starts)), np.float32)
        for row, total in zip(seconds, self._totals, strict=False):
            row[:] = (np.interp(ends, *total) - np.interp(starts, *total)).round(6)
        return seconds

    def shares(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """1 for whoever talks most in a span. Where nobody does, less, for whoever talks nearest to it."""
        seconds, strength = self.seconds(starts, ends), np.ones(len(starts), np.float32)
        for by in REACHES:
            if len(silent := np.flatnonzero(~seconds.any(0))):
                seconds[:, silent], strength[silent] = self.seconds(starts[silent] - by, ends[silent] + by), 0.5
        return seconds * (strength / seconds.max(0).clip(1e-9))

    def left(self, times: np.ndarray) -> np.ndarray:
        """Seconds for which each voice carries on after each time."""
        rows = []
        for own in self.turns.values():
            ends = np.maximum.accumulate([0.0, *(turn.end for turn in own)])
            rows.append((ends[np.searchsorted([turn.start for turn in own], times)] - times).clip(0))
        return np.array(rows)

    def main(self, spans: Sequence[Span]) -> list[str | None]:
        """Who talks most in each span. Ties go to whoever talks least around it: an interjection's text is its own."""
        starts, ends = edges(spans)
        shares = self.shares(starts, ends)
        shares -= TIE * (shares > 0) * self.around(starts, ends, REACHES[-1]) / (2 * REACHES[-1])
        return self.names[np.where(shares.any(0), shares.argmax(0), -1)].tolist()

    def around(self, starts: np.ndarray, ends: np.ndarray, by: float) -> np.ndarray:
        return self.seconds(starts - by, starts) + self.seconds(ends, ends + by)


def edges(spans: Iterable[Span]) -> tuple[np.ndarray, np.ndarray]:
    starts, ends = np.fromiter(chain.from_iterable(spans), float).reshape(-1, 2).T
    return np.ascontiguousarray(starts), np.ascontiguousarray(ends)


def running_total(turns: Iterable[Turn], in_pauses: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the turns, and the seconds in which anyone has talked by each. Pauses count at their own rate."""
    starts, ends = edges((turn.start, turn.end) for turn in turns)
    times = np.unique([starts, ends])
    talking = np.searchsorted(np.sort(starts), times, "right") > np.searchsorted(np.sort(ends), times, "right")
    return times, np.append(0, np.cumsum(np.diff(times) * np.where(talking[:-1], 1, in_pauses)))


def name_passages(passages: Sequence[Passage], voices: Voices) -> list[Named]:
    """A passage without word times is one run."""
    speakers = voices.main([passage[:2] for passage in passages])
    timed = [passage for passage in passages if passage.spans and voices.turns]
    labels, first, named = _word_speakers(timed, voices) if timed else [], 0, []
    for passage, speaker in zip(passages, speakers, strict=True):
        own = labels[first : (first := first + len(passage.spans))]
        if len(kinds := {*own} - {None}) < 2:
            speaker = kinds.pop() if kinds else speaker
            named.append(Named(speaker, [Run(passage.start, passage.end, slice(0, len(passage.pieces)), speaker)]))
            continue
        cuts = [0, *(at for at in range(1, len(own)) if own[at] != own[at - 1]), len(own)]
        starts = [passage.start, *(passage.spans[at][0] for at in cuts[1:-1])]
        ends = [*(passage.spans[at - 1][1] for at in cuts[1:-1]), passage.end]
        runs = [
            Run(start, max(start, end), slice(*cut), own[cut[0]])
            for start, end, cut in zip(starts, ends, pairwise(cuts), strict=True)
        ]
        named.append(Named(speaker if speaker in kinds else Counter(filter(None, own)).most_common(1)[0][0], runs))
    return named


def _word_speakers(passages: Sequence[Passage], voices: Voices) -> list[str | None]:
    """By Viterbi within each sentence, so that a change of speaker has to be borne out by more than one word."""
    pieces = [piece for passage in passages for piece in passage.pieces]
    starts, ends = edges(span for passage in passages for span in passage.spans)
    owner = np.repeat(np.arange(len(passages)), [len(passage.spans) for passage in passages])
    weights, costs = _weights_and_costs(pieces, starts[1:] - ends[:-1], np.diff(owner, prepend=-1) > 0)
    shares = voices.shares(starts, ends)
    if len(both := np.flatnonzero((shares > 0).sum(0) > 1)):
        first, last = edges(passage[:2] for passage in passages)
        interjects = (voices.seconds(first, last) > 0.9 * (last - first)) & (voices.around(first, last, 1.0) < 0.5)
        left = voices.left(ends[both])
        shares[:, both] += TIE * (shares[:, both] > 0) * (left / (left + 5) + interjects[:, owner[both]])
    return voices.names[_best_paths((shares * weights).T, costs)].tolist()


def _weights_and_costs(pieces: list[str], pauses: np.ndarray, opens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many words each piece begins, and what a change before it costs: 0 where a sentence or a passage `opens`."""
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    traits = [(len(WHOLE_WORD.findall(own)), not own.strip(), "," in own, *_joins(own)) for own in numbers]
    counts, blank, comma, stop, lower, left, right = np.array(traits)[[numbers[piece] for piece in pieces]].T
    said = np.maximum.accumulate(np.arange(len(pieces)) * (1 - blank))[:-1]  # the last piece that is not a space
    costs = SWITCH - EASE * np.maximum(comma[said], (pauses / PAUSE).clip(0))
    costs[(stop[said] > lower[1:]) | (pauses >= PAUSE)] = 0
    costs[(counts[1:] == 0) | ((right[:-1] & left[1:] > 0) & (pauses < PAUSE))] = NEVER
    costs = np.where(opens, 0, np.append(0, costs))
    return np.where(costs == NEVER, 0, counts).clip(0.01).astype(np.float32), costs


def _joins(piece: str) -> tuple[bool, bool, bool, bool]:
    """Whether it can end a sentence, is in lower case, and can be part of a word to its left and to its right."""
    left, right = (bool(SPACED.match(letter)) for letter in (piece[:1], piece[-1:]))
    return ends_sentence(piece, ""), piece.lstrip()[:1].islower(), left, right


def _best_paths(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """(words,) voices, from (words, voices) gains; -1 throughout a sentence with none. All sentences step together."""
    firsts = np.flatnonzero(costs == 0)
    lengths, best = np.diff(firsts, append=len(costs)), gains.argmax(1)
    heard = np.maximum.reduceat(gains.max(1), firsts) > 0
    mixed = np.minimum.reduceat(best, firsts) < np.maximum.reduceat(best, firsts)
    best[~heard.repeat(lengths)] = -1
    order = np.argsort(-lengths[mixed])
    firsts, lengths = firsts[mixed][order], lengths[mixed][order]
    totals, steps = gains[firsts].astype(float), []
    for step, count in enumerate(np.searchsorted(-lengths, -np.arange(1, lengths.max(initial=1))).tolist(), 1):
        words, own = firsts[:count] + step, totals[:count]
        changed = own.max(1, keepdims=True) - costs[words, None]
        steps.append((words, own.argmax(1), own >= changed))
        own[:] = np.maximum(own, changed) + gains[words]
    best[firsts + lengths - 1] = totals.argmax(1)
    for words, leader, stays in reversed(steps):
        best[words - 1] = np.where(stays[np.arange(len(words)), best[words]], best[words], leader)
    return best
