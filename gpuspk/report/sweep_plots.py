"""Plots of a sweep: its metric against each setting that it varied, and the spread of all trials."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from gpuspk.io.paths import atomic
from gpuspk.pipelines.sweep.search import Sweep
from gpuspk.pipelines.sweep.trials import WEIGHTS

SHOWN = 20_000  # trials drawn as points


@contextmanager
def panels(path: Path, count: int) -> Iterator[list[Any]]:
    """Give `count` axes, three to a row, and then save them as one picture."""
    from matplotlib.figure import Figure

    columns, rows = min(count, 3), math.ceil(count / 3)
    figure = Figure((max(3.8 * columns, 5.5), 3.1 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    yield axes
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=100)


def plot_sweep(result: Sweep, out_dir: str | PathLike) -> None:
    """Write `settings.png` and `spread.png`."""
    values, name = result.figures[result.metric], f"{result.metric.replace('_', ' ')}, %"
    marks = ((0, "before", "tab:orange", "D"), (result.best, "best", "tab:red", "*"))
    columns = dict(result.trials.values)
    groups = {"trials": values}
    if (weights := columns.pop(WEIGHTS, None)) is not None:
        columns |= {f"array {i + 1}'s share of {WEIGHTS}": own / weights.sum(1) for i, own in enumerate(weights.T)}
        groups = {"geometric weights": values[weights[:, 0].isnan()], "other weights": values[weights[:, 0].isfinite()]}
    stride = 1 + len(values) // SHOWN // 2 * 2  # odd, since trials alternate in kind
    with panels(Path(out_dir, "settings.png"), len(columns)) as axes:
        for axis, (key, column) in zip(axes, columns.items(), strict=True):
            axis.plot(column[::stride], values[::stride], ".", markersize=2 if len(values) > 500 else 5, alpha=0.4)
            for trial, label, colour, marker in marks:
                axis.plot(column[trial], values[trial], marker, color=colour, label=label)
            axis.set(xlabel=key, ylabel=name)
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    with panels(Path(out_dir, "spread.png"), 1) as (axis,):
        groups = {label: own for label, own in groups.items() if len(own)}
        axis.hist([own.numpy() for own in groups.values()], 40, label=[*groups], color=["C0", "C2"][: len(groups)])
        for trial, label, colour, _ in marks:
            axis.axvline(values[trial], color=colour, linestyle="--", label=label)
        axis.set(xlabel=name, ylabel="trials")
        axis.legend(frameon=False)
