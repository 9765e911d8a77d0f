"""Diarization and identification error, on pyannote.metrics, and the four rates where positions are labelled."""

import logging
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.labels.references import Reference, file_id, load_references, match_references
from gpuspk.io.names import suggestion
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.pipelines.score.frames import RATES, file_counts, scored_name, timeline_counts

log = logging.getLogger(__name__)
WINDOW = 120.0  # seconds that pyannote scores at once: its time grows with the square of the number of turns
PARTS = {"missed": "missed detection", "false_alarm": "false alarm", "confusion": "confusion"}  # ours: pyannote's


@dataclass(frozen=True)
class Score:
    """Seconds and counts, which add up over recordings: `sum(scores, Score())` pools them."""

    diarization: Counter[str] = field(default_factory=Counter)  # pyannote's components, under the best mapping
    identification: Counter[str] = field(default_factory=Counter)  # the same, with names taken as they are
    frames: Counter[str] = field(default_factory=Counter)  # the counts of `RATES`

    def __add__(self, other: "Score") -> "Score":
        return Score(*(own + vars(other)[name] for name, own in vars(self).items()))

    def figures(self) -> dict[str, float | None]:
        """`der`, `identification_error`, their parts and any four rates, in percent; None with no speech to score."""
        figures: dict[str, float | None] = {}
        for name, prefix, seconds in (
            ("der", "", self.diarization),
            ("identification_error", "identification_", self.identification),
        ):
            parts = {prefix + ours: seconds[theirs] for ours, theirs in PARTS.items()}
            for key, value in {name: sum(parts.values()), **parts}.items():
                figures[key] = 100 * value / seconds["total"] if seconds["total"] else None
        figures["scored_seconds"] = self.diarization["total"]
        if total := self.frames.total():
            figures |= {rate: 100 * self.frames[rate] / total for rate in RATES}
        return figures


def _annotation(turns: Iterable[Turn], naming: Callable[[str], str] = file_id) -> Any:
    """Turns for pyannote, with those of one speaker that touch joined."""
    from pyannote.core import Annotation, Segment

    records = ((Segment(turn.start, turn.end), index, naming(turn.speaker)) for index, turn in enumerate(turns))
    return Annotation.from_records(record for record in records if record[0]).support()


def scored_spans(reference: Reference, collar: float = 0.0, skip_overlap: bool = False) -> list[tuple[float, float]]:
    """The UEM, or all time, less `collar` seconds on each side of every true boundary and optionally less overlap."""
    if not 0 <= collar <= limits.SECONDS:
        raise UserError(f"The collar is {collar}. Give the seconds to leave out on each side, such as 0.25.")
    from pyannote.core import Segment
    from pyannote.core import Timeline as Spans

    whole = Spans([Segment(*span) for span in reference.uem or [(0.0, 2.0 * limits.SECONDS)]]).support()
    truth = _annotation(reference.turns)
    left_out = [Segment(time - collar, time + collar) for turn in truth.itersegments() for time in turn]
    if skip_overlap:
        left_out += truth.get_overlap()
    return [(span.start, span.end) for span in Spans(left_out).gaps(whole)]


def _windows(turns: Iterable[Turn]) -> dict[float, list[Turn]]:
    """The turns that reach into each `WINDOW`, by its start."""
    windows: dict[float, list[Turn]] = defaultdict(list)
    for turn in turns:
        for index in range(int(turn.start // WINDOW), int(turn.end // WINDOW) + 1):
            windows[index * WINDOW].append(turn)
    return windows


def score_turns(reference: Reference, turns: Sequence[Turn], collar: float = 0.0, skip_overlap: bool = False) -> Score:
    """The errors in time of one recording: added up window by window, under one mapping for the whole."""
    from pyannote.core import Segment
    from pyannote.core import Timeline as Spans
    from pyannote.metrics.identification import IdentificationErrorRate

    def parts(truth: Any, guess: Any, uem: Any) -> Any:
        return Counter(IdentificationErrorRate().compute_components(truth, guess, uem=uem))

    truths, guesses = _windows(reference.turns), _windows(turns)
    spans, total = scored_spans(reference, collar, skip_overlap), Score()
    shared: Counter[tuple[str, str]] = Counter()  # seconds in which a true and a found voice both talk
    for start in sorted(truths.keys() | guesses.keys()):
        near = spans[bisect(spans, start, key=itemgetter(1)) : bisect(spans, start + WINDOW, key=itemgetter(0))]
        uem = Spans([Segment(*span) & Segment(start, start + WINDOW) for span in near])
        (truth, guess), named = (
            [_annotation(own[start], naming).crop(uem) for own in (truths, guesses)]
            for naming in (file_id, scored_name)
        )
        shared.update(dict(zip(product(truth.labels(), guess.labels()), (truth * guess).flat, strict=True)))
        total += Score(parts(truth, guess, uem), parts(named[0], named[1], uem))
    seconds: dict[str, Any] = total.diarization
    correct = _best_mapped(shared)
    seconds["confusion"], seconds["correct"] = (
        abs(round(seconds["confusion"] + seconds["correct"] - correct, 6)),
        correct,
    )
    return total


def _best_mapped(shared: Counter[tuple[str, str]]) -> float:
    """The most seconds that a one-to-one mapping of the voices gets right."""
    from scipy.optimize import linear_sum_assignment

    truths, guesses = ({pair[side] for pair in shared} for side in (0, 1))
    seconds = np.reshape([shared[pair] for pair in product(truths, guesses)], (len(truths), len(guesses)))
    return float(seconds[linear_sum_assignment(seconds, maximize=True)].sum())


def score_timeline(reference: Reference, timeline: Timeline, collar: float = 0.0, skip_overlap: bool = False) -> Score:
    """What `score` would give for this result's files."""
    score = score_turns(reference, timeline.turns, collar, skip_overlap)
    if timeline.tracks is not None and reference.tracks is not None:
        score += Score(frames=timeline_counts(reference, timeline, timeline.tracks))
    return score


@dataclass(frozen=True)
class Scores:
    """The score of each recording, and the labelled recordings that have no result."""

    files: dict[str, Score]
    unscored: tuple[str, ...] = ()

    @property
    def pooled(self) -> Score:
        return sum(self.files.values(), Score())

    def figures(self) -> dict[str, Any]:
        """What `gpuspk score --json` prints: the pooled figures, `files` and `unscored`."""
        files = {name: score.figures() for name, score in self.files.items()}
        return {**self.pooled.figures(), "files": files, "unscored": [*self.unscored]}


def _pair(truths: dict[str, Reference], guesses: dict[str, Reference], hypothesis: Path) -> dict[str, Reference]:
    """The result for each labelled recording that has one."""
    pairs = match_references(guesses, truths)
    if not pairs and (hypothesis.is_dir() or any(guess.turns for guess in guesses.values())):
        raise UserError(
            f"No file id in {hypothesis} is in the reference. It has {next(iter(guesses))!r}. "
            + suggestion(next(iter(guesses)), truths)
        )
    if not hypothesis.is_dir() and not (pairs and [*guesses] == [file_id(hypothesis.stem)]):
        # One RTTM for a whole set has no way to list a recording in which it found no speech.
        pairs = {key: pairs.get(key) or Reference(truth.name, hypothesis, ()) for key, truth in truths.items()}
    used = {(guess.path, guess.name) for guess in pairs.values()}
    if spare := [key for key, guess in guesses.items() if guess.turns and (guess.path, guess.name) not in used]:
        log.warning("Left out, having no reference: %s.", ", ".join(spare))
    return pairs


def score(
    reference: str | PathLike,
    hypothesis: str | PathLike,
    uem: str | PathLike | None = None,
    collar: float = 0.0,
    skip_overlap: bool = False,
) -> Scores:
    """Score RTTM files, or folders of them, matched by file id. `collar` is in seconds on each side."""
    truths = load_references(Path(reference), Path(uem) if uem else None)
    guesses = load_references(Path(hypothesis), with_uem=False)
    files = {}
    for key, guess in _pair(truths, guesses, Path(hypothesis)).items():
        files[key] = score_turns(truths[key], guess.turns, collar, skip_overlap)
        if (frames := guess.beside("frames.csv")) and truths[key].tracks is not None:
            files[key] += Score(frames=file_counts(truths[key], frames))
    scores = Scores(files, tuple(key for key in truths if key not in files))
    if scores.unscored:
        log.warning("Left out, having no result in %s: %s.", hypothesis, ", ".join(scores.unscored))
    if not scores.pooled.diarization["total"]:
        raise UserError(
            f"{reference} has no speech left to score. Check that it has SPEAKER lines, that the UEM covers them, "
            "and that the collar and --skip-overlap do not take them all."
        )
    return scores
