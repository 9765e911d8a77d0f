"""`gpuspk sweep`."""

import json
import logging
import shlex

from gpuspk.cli.options import Attendees, BankPath, Inputs, OutDir, Reference, split_names
from gpuspk.cli.score import Collar, SkipOverlap, Uem
from gpuspk.cli.table import print_table
from gpuspk.settings import Settings

log = logging.getLogger(__name__)


def command(
    bank: BankPath,
    inputs: Inputs,
    reference: Reference,
    out: OutDir,
    settings: Settings,
    attendees: Attendees = None,
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
) -> None:
    """Tune the decision settings on labelled recordings.

    Writes every trial, plots, and best.yaml for `identify --config`.
    """
    from gpuspk.batch.executor import executor
    from gpuspk.io.bank import Bank
    from gpuspk.pipelines.sweep.search import sweep
    from gpuspk.report.sweep_plots import plot_sweep

    with executor(settings) as mapper:
        result = sweep(
            Bank(bank), inputs, reference, out, settings, split_names(attendees), uem, collar, skip_overlap, mapper
        )
    plot_sweep(result, out)

    summary = result.summary()
    kinds = [kind for kind in ("before", "tuned", "cross_validated", "split_in_time") if summary[kind] is not None]
    print_table(["", f"{result.metric}, %"], [[kind.replace("_", " "), f"{summary[kind]:.2f}"] for kind in kinds], "<>")
    print("\nbest:", *(f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in summary["best"].items()))
    if result.cross_validated is None:
        log.info(
            "Cross-validation needs two recordings with no speaker in common. In its place each half of the time was "
            "decided by the other half's best, which flatters the setting for other people."
        )
    log.info("To use it: gpuspk identify ... --config %s", shlex.quote(str(out / "best.yaml")))
