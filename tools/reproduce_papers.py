"""The papers' experiments on labelled recordings: the array paper's on meeting files, the live paper's on audio.

    python tools/reproduce_papers.py bank=BANK 'inputs=[a.yaml,b.wav,folder]' reference=LABELS
    python tools/reproduce_papers.py --multirun ... settings.paper.loading=0.01,0.1,1

Plots and results.json go into Hydra's folder for the run.
"""

import json
import statistics
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra_launch import launch
from omegaconf import MISSING, OmegaConf
from pydantic import TypeAdapter

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.load import Meeting
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.score.errors import Score, score_timeline
from gpuspk.pipelines.score.frames import RATES, scored_name
from gpuspk.pipelines.sweep.search import count_recording, find_labels
from gpuspk.pipelines.sweep.tally import figures
from gpuspk.pipelines.sweep.trials import PAPER_WEIGHTS, WEIGHTS, Trials, with_values
from gpuspk.report.sweep_plots import panels
from gpuspk.settings import Settings


@dataclass
class Experiments:
    bank: str = MISSING
    inputs: list[str] = MISSING  # meeting files, audio files or folders of them
    reference: str = MISSING  # for meetings it must label positions too
    mixtures: list[int] = field(default_factory=lambda: [256, 512, 1024])  # of table 1; the figures use the last
    penalties: list[float] = field(default_factory=lambda: [-400, 0, 81])  # lowest, highest, and how many
    trials: int = 10_000  # of figure 3, for each kind of weights
    spread: float = 0.29  # figure 3's penalties lie within this share of the best: the width of the paper's range
    bank_sizes: list[int] = field(default_factory=lambda: [4, 8, 12, 16, 20])
    collar: float = 0.25  # of the live paper's DER, in seconds on each side
    skip_overlap: bool = True
    settings: dict[str, Any] = field(default_factory=lambda: asdict(Settings(method="paper")))


def array_paper(config, bank, meetings, settings, out):
    """Table 1 and figures 2 and 3."""
    names = [array.name for array in meetings[0][0].arrays]
    for meeting, reference in meetings:
        if reference.tracks is None:
            raise UserError(
                f"{meeting.path}: the four rates need NAME.tracks.csv and NAME.activity.csv beside {reference.path}."
            )
    cache = Path(settings.sweep.cache or out / "evidence")

    def rates(mixtures, penalties, weights):
        """(kinds, trials) of each rate, for `weights` (kinds, trials or 1, arrays); NaN is geometric."""
        weights = weights.double().expand(-1, len(penalties), -1)
        trials = Trials({"vote.penalty": penalties.repeat(len(weights)), WEIGHTS: weights.flatten(0, 1)})
        sized = with_values(settings, {"gmm.components": mixtures})
        counts = sum(count_recording(bank, cache, trials, sized, None, 0.0, False, own) for own in meetings)
        return {rate: values.view(len(weights), -1) for rate, values in figures(counts.sum(0)).items() if rate in RATES}

    low, high, steps = config.penalties
    penalties = torch.linspace(low, high, int(steps), dtype=torch.float64)
    kinds = [*(f"array {name}" for name in names), "fusion"]
    weights = torch.cat([torch.eye(len(names)), torch.full((1, len(names)), torch.nan)])[:, None]
    table = {}
    for mixtures in config.mixtures:
        found = rates(mixtures, penalties, weights)
        best = found["detection"].argmax(1)
        table[mixtures] = {
            kind: {"penalty": penalties[best[row]].item(), **{r: found[r][row, best[row]].item() for r in RATES}}
            for row, kind in enumerate(kinds)
        }
    with panels(out / "penalty.png", 2) as axes:
        for axis, row in zip(axes, (0, -1), strict=True):
            for rate in RATES:
                axis.plot(penalties, found[rate][row], label=rate)
            axis.set(title=f"{kinds[row]}, {mixtures} mixtures", xlabel="penalty", ylabel="% of frames", ylim=(0, 100))
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)

    torch.manual_seed(settings.seed)
    shares = torch.empty(config.trials, dtype=torch.float64).uniform_(1 - config.spread, 1 + config.spread)
    drawn = torch.tensor(PAPER_WEIGHTS)[torch.randint(len(PAPER_WEIGHTS), (config.trials, len(names)))]
    weights = torch.stack([weights[0].expand_as(drawn), drawn, weights[-1].expand_as(drawn)])
    detection = rates(mixtures, penalties[best[-1]] * shares, weights)["detection"]
    spreads = dict(zip((f"{kinds[0]} alone", "random weights", "geometric weights"), detection, strict=True))
    with panels(out / "weights.png", 1) as (axis,):
        edges = torch.histogram(detection, 40).bin_edges
        for kind, values in spreads.items():
            axis.hist(values.numpy(), edges.numpy(), label=kind, alpha=0.55)
        axis.set(xlabel="detection, %", ylabel="trials")
        axis.legend(frameon=False)
    summary = {kind: {s: getattr(own, s)().item() for s in ("min", "mean", "max")} for kind, own in spreads.items()}
    return {"best_detection": table, "weights": summary}


def live_paper(config, bank, recordings, settings, out):
    """DER, latency and speed with the whole bank, and the error as the bank grows around those who talk."""

    def scored(size):
        total = Score()
        for recording, reference in recordings:
            talkers = {scored_name(turn.speaker) for turn in reference.turns}
            names = sorted((speaker.name for speaker in bank.speakers), key=lambda n: scored_name(n) not in talkers)
            timeline = identify(bank, recording, settings, names[:size])
            total += score_timeline(reference, timeline, config.collar, config.skip_overlap)
        return total.figures()

    everyone = len(bank.speakers)
    by_size = {size: scored(size) for size in sorted({min(size, everyone) for size in (*config.bank_sizes, everyone)})}
    with panels(out / "bank.png", 1) as (axis,):
        for key, label, style in (("identification_error", "identification error", "o-"), ("der", "DER", "x--")):
            axis.plot([*by_size], [found[key] for found in by_size.values()], style, label=label)
        axis.set(xlabel="enrolled speakers", ylabel="%", xticks=[*by_size], ylim=(0, None))
        axis.legend(frameon=False)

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
    return {**by_size[everyone], "seconds_to_the_right_name": latency, "real_time_factor": factor, "by_size": errors}


ConfigStore.instance().store("experiments", Experiments)


@hydra.main(config_name="experiments", version_base="1.3")
def main(given):
    config, out = OmegaConf.to_object(given), Path(HydraConfig.get().runtime.output_dir)
    settings = replace(TypeAdapter(Settings).validate_python(config.settings), method="paper")
    results = {}
    try:
        bank = Bank(config.bank)
        labelled = find_labels(config.inputs, Path(config.reference)).values()
        for experiment, arrays in ((array_paper, True), (live_paper, False)):
            if own := [pair for pair in labelled if isinstance(pair[0], Meeting) == arrays]:
                results[experiment.__name__] = experiment(config, bank, own, settings, out)
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None
    text = json.dumps(
        json.loads(json.dumps(results), parse_float=lambda number: float(f"{float(number):.4g}")), indent=1
    )
    (out / "results.json").write_text(text + "\n")
    print(text, f"Plots and results.json are in {out}", sep="\n")


if __name__ == "__main__":
    launch(main)
