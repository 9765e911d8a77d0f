"""`gpuspk verify`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import OutDir, existing
from gpuspk.cli.progress import progress
from gpuspk.cli.table import print_table
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

HEADINGS = {"eer": "eer, %", "min_dcf": "minDCF", "cllr": "Cllr", "min_cllr": "min Cllr"}


def command(
    trials: Annotated[
        Path,
        typer.Argument(metavar="TRIALS", help="Lines of `1 a.wav b.wav`, or of `a b target`.", callback=existing),
    ],
    out: OutDir,
    settings: Settings,
    audio: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="The folder that the names count from, or a wav.scp; may be repeated. "
            "Unsaid, the list's folder and the working one.",
            callback=existing,
        ),
    ] = None,
    ubm: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Score by GMM-UBM, with this model of `gpuspk train`.", callback=existing),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score speaker verification trials: EER in percent, minDCF and Cllr.

    Writes the scores and a DET plot. Each file is embedded once, also over several runs into one folder.
    """
    from gpuspk.pipelines.verify import SCORES, verify
    from gpuspk.report.det import plot_det

    with progress("Verifying") as advance:
        result = verify(trials, out, settings, audio, ubm, advance)
    if result.det:
        plot_det(result, out)
    log.info("The scores are in %s", out / SCORES)
    if as_json:
        return print(json.dumps(result.figures, indent=2))
    cells = ["-" if (value := result.figures[key]) is None else f"{value:.3f}" for key in HEADINGS]
    print_table(
        ["scorer", "trials", *HEADINGS.values()], [[result.scorer, f"{len(result.scores):,}", *cells]], "<>>>>>"
    )
