"""`gpuspk papers`."""

import json
import logging
from typing import Annotated

import typer

from gpuspk.cli.options import BankPath, Inputs, OutDir, Reference
from gpuspk.cli.score import Collar
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

GROUPS = {"method": "paper"}  # unless the user says otherwise, which is then refused


def command(
    bank: BankPath,
    inputs: Inputs,
    reference: Reference,
    out: OutDir,
    settings: Settings,
    collar: Collar = 0.25,
    overlap: Annotated[bool, typer.Option("--overlap", help="Score overlapping speech in the DER too.")] = False,
) -> None:
    """Run the two papers' experiments on labelled recordings.

    Meeting files get the array paper's, and audio the live paper's. Writes plots and results.json.
    """
    from gpuspk.pipelines.sweep.experiments import run_experiments
    from gpuspk.report.paper_plots import plot_experiments

    result = run_experiments(bank, inputs, reference, out, settings, collar, not overlap)
    plot_experiments(result, out)
    print(json.dumps(result.summary(), indent=1))
    log.info("The plots and results.json are in %s", out)
