"""Where to cut a passage that has no word times at a change of speaker."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from gpuspk.io.transcripts.passages import Named, Passage, Run, ends_sentence
from gpuspk.io.transcripts.speakers import Voices, edges, name_passages, running_total

SNAP_LETTERS, SNAP_SHARE = 15, 0.25  # a cut moves to the end of a sentence so near, in letters or in parts of the cue


def split_by_length(passages: Sequence[Passage], voices: Voices) -> list[Named]:
    """`name_passages`, with times for the words that have none: their letters are spread over the speech."""
    starts, ends = edges(passage[:2] for passage in passages)
    several = (voices.seconds(starts, ends) > 0).sum(0) > 1
    guessed = [index for index in np.flatnonzero(several).tolist() if not passages[index].spans]
    timed = [*passages]
    if guessed:
        times, spoken = running_total(chain(*voices.turns.values()), in_pauses=1e-6)
        for index in guessed:
            passage = passages[index]
            letters = _letters(passage)
            first, last = np.interp(passage[:2], times, spoken)
            marks = np.interp(first + (last - first) * letters / letters[-1], spoken, times).clip(*passage[:2])
            timed[index] = passage._replace(spans=[*pairwise(marks.tolist())])
    named = name_passages(timed, voices)
    onsets = {name: [turn.start for turn in own] for name, own in voices.turns.items()}
    for index in guessed:
        named[index] = named[index]._replace(runs=_snapped(timed[index], named[index].runs, onsets))
    return named


def _letters(passage: Passage) -> np.ndarray:
    """How many come before each piece, and before the end."""
    return np.cumsum([0, *(len(piece.strip()) + 1 for piece in passage.pieces)])


def _snapped(passage: Passage, runs: list[Run], onsets: dict[str, list[float]]) -> list[Run]:
    """Each run begins with its speaker's nearest turn, and with a sentence if one is near."""
    pieces, letters = passage.pieces, _letters(passage)
    reach = max(SNAP_LETTERS, SNAP_SHARE * letters[-1])
    stops = [at for at in range(1, len(pieces)) if ends_sentence(pieces[at - 1], pieces[at])]
    done = runs[:1]
    for run in runs[1:]:
        before, own = done.pop(), onsets.get(run.speaker or "", [])
        near = own[max(0, (at := bisect_left(own, run.start)) - 1) : at + 1]
        near = [time for time in near if before.start < time < run.end]
        time = min(near, key=lambda time: abs(time - run.start), default=round(run.start, 3))
        away = {
            at: abs(letters[at] - letters[run.pieces.start])
            for at in stops
            if before.pieces.start < at < run.pieces.stop
        }
        cut = min((at for at in away if away[at] <= reach), key=away.__getitem__, default=run.pieces.start)
        done += [
            before._replace(end=time, pieces=slice(before.pieces.start, cut)),
            run._replace(start=time, pieces=slice(cut, run.pieces.stop)),
        ]
    return done
