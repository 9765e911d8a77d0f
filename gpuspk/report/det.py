"""The detection error tradeoff (DET) of a verification, on normal deviate scales (Martin and others, 1997)."""

from os import PathLike
from pathlib import Path

import torch
from torch.special import ndtri

from gpuspk.errors import UserError
from gpuspk.io.paths import atomic
from gpuspk.pipelines.verify import DET, Verification

TICKS, HIGH_TICKS = (0.01, 0.1, 1, 2, 5, 10, 20, 40, 60), (80, 95, 99)  # percent; the latter only where needed
POOR = 5  # the EER from which the curve leaves more room below it than above
RESOLUTION = 200  # points of the curve per standard deviation


def plot_det(result: Verification, out_dir: str | PathLike) -> None:
    """Write `det.png`."""
    from matplotlib.figure import Figure

    if not result.det:
        raise UserError("A DET plot needs labelled trials of both kinds.")
    figures, rates = result.figures, torch.stack(result.det.rates[::-1], 1).clamp(0, 1)
    best = result.det.costs(result.p_target).argmin()
    marks = TICKS + HIGH_TICKS * bool(100 * rates[best].max() > TICKS[-1])
    ticks = ndtri(torch.tensor(marks) / 100).tolist()
    low, high = ticks[0], ticks[-1]
    points = ndtri(rates).clamp(low, high + 1)
    moved = (points * RESOLUTION).round().diff(dim=0, append=points[:1] + torch.inf).any(1)
    equal = ndtri(torch.tensor(figures["eer"] / 100)).clamp(low, high)
    cheapest = points[best].clamp_max(high)

    figure = Figure((5.2, 5.2))
    axis = figure.add_axes((0.14, 0.11, 0.82, 0.82), xlabel="false alarms, %", ylabel="misses, %")
    axis.plot([low, high], [low, high], color="0.8", linewidth=0.8)
    axis.plot(*points[moved].T.numpy(), linewidth=2)
    axis.plot(equal, equal, "o", label=f"EER {figures['eer']:.2f}%", clip_on=False)
    axis.plot(*cheapest, "s", label=f"minDCF {figures['min_dcf']:.3f} at {result.p_target:g}", clip_on=False)
    for side in (axis.xaxis, axis.yaxis):
        side.set_ticks(ticks, [f"{tick:g}" for tick in marks])
    axis.set(xlim=(low, high), ylim=(low, high))
    axis.set_title(f"{result.scorer}, {figures['trials']:,} trials", parse_math=False)
    axis.grid(color="0.92")
    axis.legend(loc="lower left" if figures["eer"] > POOR else "upper right")
    with atomic(Path(out_dir, DET)) as temporary:
        figure.savefig(temporary, dpi=100)
