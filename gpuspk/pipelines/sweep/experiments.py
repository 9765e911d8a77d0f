"""The papers' experiments on labelled recordings: the array paper's on meeting files, the live paper's on audio."""

import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.paths import write_text
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.score.errors import Score, score_timeline, scored_spans
from gpuspk.pipelines.score.frames import RATES, scored_name
from gpuspk.pipelines.sweep.search import Inputs, Labelled, count_recording, find_labels
from gpuspk.pipelines.sweep.tally import figures
from gpuspk.pipelines.sweep.trials import PAPER_WEIGHTS, WEIGHTS, Trials, make_trials, with_values
from gpuspk.settings import DEFAULTS, Settings

PAPER = Settings(method="paper")
PENALTY = "vote.penalty"
PENALTIES = f"{PENALTY}:-400:0:81"
SPREAD = 0.29  # figure 3's penalties lie within this share of the best: the width of the paper's range
BANK_STEP, BANK_SIZES = 4, 10  # the bank grows by this many people at a time, or by more if it would take more steps


@dataclass(frozen=True)
class ArrayExperiments:
    """What table 1 and figures 2 and 3 of the array paper show, in percent of frames."""

    kinds: tuple[str, ...]  # each array alone, the main one first, and last their fusion
    components: int
    penalties: Tensor  # (steps)
    rates: dict[str, Tensor]  # each of the four: (kinds, steps)
    spreads: dict[str, Tensor]  # the detection (trials) under each kind of weights

    def summary(self) -> dict[str, Any]:
        table = {
            kind: {
                "penalty": self.penalties[best].item(),
                **{rate: own[row, best].item() for rate, own in self.rates.items()},
            }
            for row, (kind, best) in enumerate(zip(self.kinds, self.rates["detection"].argmax(1), strict=True))
        }
        spreads = {
            kind: {s: getattr(own, s)().item() for s in ("min", "mean", "max")} for kind, own in self.spreads.items()
        }
        return {"components": self.components, "best_detection": table, "weights": spreads}


@dataclass(frozen=True)
class Experiments:
    """None stands where there was no input of that paper's kind."""

    array_paper: ArrayExperiments | None
    live_paper: dict[str, Any] | None

    def summary(self) -> dict[str, Any]:
        """What `results.json` holds."""
        parts = {"array_paper": self.array_paper and self.array_paper.summary(), "live_paper": self.live_paper}
        text = json.dumps({name: part for name, part in parts.items() if part})
        return json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))


def run_experiments(
    bank: GivenBank,
    inputs: Inputs,
    reference: str | PathLike,
    out_dir: str | PathLike,
    settings: Settings = PAPER,
    collar: float = 0.25,
    skip_overlap: bool = True,
) -> Experiments:
    """Run them, and write `results.json`. The inputs and the reference are as for `sweep`.

    Args:
        collar, skip_overlap: of the live paper's DER.
    """
    if settings.method != "paper":
        raise UserError(f"The experiments are those of method=paper, not of method={settings.method}. Leave that out.")
    bank, labelled = open_bank(bank), find_labels(inputs, Path(reference), None, settings).values()
    meetings, recordings = ([own for own in labelled if isinstance(own[0], Meeting) == kind] for kind in (True, False))
    scored_spans(next(iter(labelled))[1], collar)  # refuses a bad collar before the work
    if not meetings and settings.gmm.components != DEFAULTS.gmm.components:
        raise UserError("gmm.components is for the array paper. Give the live paper's as paper.live_components.")
    cache = Path(settings.sweep.cache or Path(out_dir, "evidence"))
    result = Experiments(
        _array_paper(bank, meetings, settings, cache) if meetings else None,
        _live_paper(bank, recordings, settings, collar, skip_overlap) if recordings else None,
    )
    write_text(Path(out_dir, "results.json"), json.dumps(result.summary(), indent=1, ensure_ascii=False) + "\n")
    return result


def _array_paper(bank: Bank, meetings: Sequence[Labelled], settings: Settings, cache: Path) -> ArrayExperiments:
    if (settings.vote.penalty, settings.vote.weights) != (DEFAULTS.vote.penalty, DEFAULTS.vote.weights):
        raise UserError(
            f"The experiments vary vote.penalty and vote.weights. Give a range: 'sweep.vary=[{PENALTIES}]'."
        )
    names, *others = ([array.name for array in meeting.arrays] for meeting, _ in meetings)  # type: ignore[union-attr]
    for (meeting, reference), own in zip(meetings, [names, *others], strict=True):
        if reference.tracks is None:
            raise UserError(
                f"{meeting.path}: the four rates need NAME.tracks.csv and NAME.activity.csv beside {reference.path}."
            )
        if len(own) != len(names):
            raise UserError(
                f"{meeting.path} has {len(own)} arrays, and the first meeting {len(names)}. Run each apart."
            )

    def rates(penalties: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """(kinds, trials) of each rate, for `weights` (kinds, trials or 1, arrays); NaN is geometric."""
        weights = weights.double().expand(-1, len(penalties), -1)
        trials = Trials({PENALTY: penalties.repeat(len(weights)), WEIGHTS: weights.flatten(0, 1)})
        counts = [count_recording(bank, cache, trials, settings, None, 0.0, False, own) for own in meetings]
        found = figures(torch.cat(counts).sum(0))
        return {rate: found[rate].view(len(weights), -1) for rate in RATES}

    grid = with_values(settings, {"sweep.vary": settings.sweep.vary or (PENALTIES,), "sweep.grid": True})
    penalties = make_trials(grid, [PENALTY], len(names)).values[PENALTY][1:]
    weights = torch.cat([torch.eye(len(names)), torch.full((1, len(names)), torch.nan)])[:, None]
    curves = rates(penalties, weights)

    generator, count = torch.Generator().manual_seed(settings.seed), settings.sweep.trials
    shares = torch.empty(count, dtype=torch.float64).uniform_(1 - SPREAD, 1 + SPREAD, generator=generator)
    drawn = torch.tensor(PAPER_WEIGHTS)[torch.randint(len(PAPER_WEIGHTS), (count, len(names)), generator=generator)]
    weights = torch.stack([weights[0].expand_as(drawn), drawn, weights[-1].expand_as(drawn)])
    detection = rates(penalties[curves["detection"][-1].argmax()] * shares, weights)["detection"]
    kinds = (*(f"array {name}" for name in names), "fusion")
    spreads = dict(zip((f"{kinds[0]} alone", "random weights", "geometric weights"), detection, strict=True))
    return ArrayExperiments(kinds, settings.gmm.components, penalties, curves, spreads)


def _live_paper(
    bank: Bank, recordings: Sequence[Labelled], settings: Settings, collar: float, skip_overlap: bool
) -> dict[str, Any]:
    """DER, latency and speed with the whole bank, and the error as the bank grows around those who talk."""
    settings = with_values(settings, {"sweep.cache": None})  # the work itself is timed

    def scored(size: int) -> dict[str, float | None]:
        total = Score()
        for recording, reference in recordings:
            talkers = {scored_name(turn.speaker) for turn in reference.turns}
            names = sorted((speaker.name for speaker in bank.speakers), key=lambda n: scored_name(n) not in talkers)
            total += score_timeline(reference, identify(bank, recording, settings, names[:size]), collar, skip_overlap)
        return total.figures()

    everyone = len(bank.speakers)
    step = max(BANK_STEP, -(-everyone // BANK_SIZES))
    by_size = {size: scored(size) for size in (*range(step, everyone, step), everyone)}

    start = time.perf_counter()
    timelines = [identify(bank, recording, settings) for recording, _ in recordings]
    factor = (time.perf_counter() - start) / sum(timeline.duration for timeline in timelines)
    window, delays = settings.paper.vote_seconds, []
    for timeline, (_, reference) in zip(timelines, recordings, strict=True):
        for true in (turn for turn in reference.turns if turn.end - turn.start >= window):
            own = (turn for turn in timeline.turns if scored_name(turn.speaker) == scored_name(true.speaker))
            if first := next((turn for turn in own if turn.end > true.start and turn.start < true.end), None):
                delays.append(max(0.0, first.start + window / 2 - true.start))  # a vote is known when its window ends
    latency = {"median": statistics.median(delays), "mean": statistics.mean(delays)} if delays else None
    errors = {size: {key: found[key] for key in ("der", "identification_error")} for size, found in by_size.items()}
    return {
        "components": settings.paper.live_components,
        **by_size[everyone],
        "seconds_to_the_right_name": latency,
        "real_time_factor": factor,
        "by_size": errors,
    }
