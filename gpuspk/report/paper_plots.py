"""The figures of the papers' experiments."""

from os import PathLike
from pathlib import Path

import torch

from gpuspk.pipelines.sweep.experiments import Experiments
from gpuspk.report.sweep_plots import panels


def plot_experiments(result: Experiments, out_dir: str | PathLike) -> None:
    """Write `penalty.png` and `weights.png` for the array paper, and `bank.png` for the live paper."""
    if arrays := result.array_paper:
        with panels(Path(out_dir, "penalty.png"), 2) as axes:
            for axis, row in zip(axes, (0, -1), strict=True):
                for rate, values in arrays.rates.items():
                    axis.plot(arrays.penalties, values[row], label=rate)
                axis.set_title(f"{arrays.kinds[row]}, {arrays.components} mixtures", parse_math=False)
                axis.set(xlabel="penalty", ylabel="% of frames", ylim=(0, 100))
            axis.figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
        with panels(Path(out_dir, "weights.png"), 1) as (axis,):
            edges = torch.histogram(torch.cat([*arrays.spreads.values()]), 40).bin_edges
            for kind, values in arrays.spreads.items():
                axis.hist(values.numpy(), edges.numpy(), label=kind.replace("$", r"\$"), alpha=0.55)
            axis.set(xlabel="detection, %", ylabel="trials")
            axis.legend(frameon=False)
    if by_size := (result.live_paper or {}).get("by_size"):
        with panels(Path(out_dir, "bank.png"), 1) as (axis,):
            for key, label, style in (("identification_error", "identification error", "o-"), ("der", "DER", "x--")):
                axis.plot([*by_size], [found[key] for found in by_size.values()], style, label=label)
            axis.set(xlabel="enrolled speakers", ylabel="%", xticks=[*by_size], ylim=(0, None))
            axis.legend(frameon=False)
