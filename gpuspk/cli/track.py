"""`gpuspk track`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import existing
from gpuspk.cli.table import print_table
from gpuspk.errors import UserError
from gpuspk.settings import Settings


def command(
    meeting: Annotated[
        Path, typer.Argument(metavar="MEETING", help="A meeting file with `lasers`.", callback=existing, dir_okay=False)
    ],
    out: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="TRACKS.csv", help="The tracks; TRACKS.plan.png goes beside it.", dir_okay=False
        ),
    ],
    settings: Settings,
) -> None:
    """Follow people in laser scans, and draw a floor plan by which to check the scanners' poses."""
    if out.suffix.lower() != ".csv":
        raise UserError(f"{out} is to hold a table of tracks. Give -o a name that ends in .csv.")
    from gpuspk.io.meeting.load import load_meeting
    from gpuspk.io.meeting.tracks import write_tracks
    from gpuspk.pipelines.track.locate import track
    from gpuspk.pipelines.track.survey import Survey
    from gpuspk.report.floorplan import write_floorplan

    loaded = load_meeting(meeting)
    survey = Survey(loaded, settings)
    tracks = track(loaded, settings, survey)
    write_tracks(out, tracks)
    write_floorplan(plan := out.with_suffix(".plan.png"), loaded, survey, tracks)
    spans = (tracks.times[tracks.person == index] for index in range(len(tracks.people)))
    rows = [[name, f"{own[0]:.1f}", f"{own[-1]:.1f}"] for name, own in zip(tracks.people, spans, strict=True)]
    print_table(["person", "from, s", "to, s"], rows, "<>>")
    print(f"Tracks: {out}\nFloor plan: {plan}")
