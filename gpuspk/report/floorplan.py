"""A floor plan of scans, arrays and tracks, on which a wrongly typed pose shows as walls that do not meet."""

from pathlib import Path
from typing import Any

import numpy as np

from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.paths import atomic, printable
from gpuspk.ops.laser.occupancy import BEARINGS, STEP
from gpuspk.pipelines.track.survey import OPEN_METRES, Survey

SCANNER_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#882255")
MOMENTS = 40  # scans of each scanner that are drawn


def write_floorplan(path: Path, meeting: Meeting, survey: Survey, tracks: Tracks) -> None:
    """Draw two plans side by side: each scanner's echoes in its own colour, and people's paths."""
    from matplotlib.figure import Figure

    figure = Figure((14, 7), layout="compressed")
    echoes, paths = figure.subplots(1, 2, sharex=True, sharey=True)
    figure.suptitle(printable(meeting.name), parse_math=False)
    echoes.set_title("What each scanner sees: the walls of all colours should coincide")
    paths.set_title(f"Tracks: {len(tracks.people)}, numbered where each was last seen")
    _draw_scanners(echoes, paths, meeting, survey)
    for index, name in enumerate(tracks.people):
        x, y, _ = tracks.positions[tracks.person == index].T.numpy()
        (line,) = paths.plot(x, y, linewidth=1.2)
        disc = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": line.get_color()}
        paths.text(x[-1], y[-1], name, ha="center", va="center", fontsize=9, bbox=disc)
    for axis in (echoes, paths):
        for array in meeting.arrays:
            x, y, _ = array.microphones.T.numpy()
            axis.plot(x, y, "k.", markersize=3)
            _label(axis, f"array {printable(array.name)}", (x.mean(), y.max()), "black")
        if meeting.area:
            axis.fill(*zip(*meeting.area, strict=True), fill=False, linestyle="--", edgecolor="grey")
        axis.set(aspect="equal", xlabel="x, m", ylabel="y, m")
        axis.grid(alpha=0.2)
    echoes.legend(loc="upper left", bbox_to_anchor=(0, -0.1), frameon=False)
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=100, bbox_inches="tight")


def _draw_scanners(echoes: Any, paths: Any, meeting: Meeting, survey: Survey) -> None:
    views = survey.snapshots[:: 1 + len(survey.snapshots) // MOMENTS].cpu().numpy()
    directions, doubtful = np.exp(1j * STEP * np.arange(BEARINGS)), survey.contradicted
    for index, laser in enumerate(meeting.lasers):
        colour, view, origin = SCANNER_COLOURS[index % len(SCANNER_COLOURS)], views[:, index], complex(*laser.position)
        points = origin + np.abs(view) * directions
        still, moving = points[(view < 0) & (view > -OPEN_METRES)], points[view > 0]
        echoes.plot(still.real, still.imag, ".", color=colour, markersize=1.5, alpha=0.15)
        echoes.plot(moving.real, moving.imag, ".", color=colour, markersize=1.5, alpha=0.4)
        paths.plot(still.real, still.imag, ".", color="silver", markersize=1)
        name = f"laser {index}: {printable(laser.scans.name)}".replace("$", r"\$")
        name += " (the others disagree)" * (index in doubtful)
        echoes.plot(*laser.position, "o", color=colour, markeredgecolor="black", label=name)
        tip = origin + 0.6 * np.exp(1j * np.radians(laser.heading_degrees))
        echoes.annotate("", (tip.real, tip.imag), laser.position, arrowprops={"arrowstyle": "->", "color": colour})
        _label(echoes, str(index), laser.position, colour)


def _label(axis: Any, text: str, place: tuple[float, float], colour: str) -> None:
    axis.annotate(text, place, (0, 6), textcoords="offset points", ha="center", color=colour, parse_math=False)
