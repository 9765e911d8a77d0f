"""`gpuspk identify`."""

import gc
import logging
from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import Attendees, BankPath, Inputs, OutDir, existing, split_names
from gpuspk.cli.progress import progress
from gpuspk.errors import UserError
from gpuspk.settings import Settings

log = logging.getLogger(__name__)


def command(
    bank: BankPath,
    inputs: Inputs,
    out: OutDir,
    settings: Settings,
    attendees: Attendees = None,
    transcript: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            callback=existing,
            help="A transcript to put names on (Whisper JSON, SRT, WebVTT), or a folder of them. "
            "One that lies beside its recording is found without this.",
        ),
    ] = None,
    beams: Annotated[bool, typer.Option("--beams", help="Also write each person's beamformed audio.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do only share I of N, counted from 1.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Redo what is up to date, too.")] = False,
) -> None:
    """Tell who spoke when, in one recording or a whole archive.

    Folders are mirrored under the output folder. A rerun does only what is missing or stale.
    """
    from gpuspk.batch.archive import identify_archive
    from gpuspk.io.bank import Bank

    gc.freeze()  # else each full collection walks all of torch, and naming an archive sets off many
    with progress("Identifying") as advance:
        outcome = identify_archive(
            Bank(bank),
            inputs,
            out,
            settings,
            split_names(attendees),
            transcript=transcript,
            beams=beams,
            shard=shard,
            force=force,
            progress=advance,
        )
    if outcome.index:
        log.info("The index is %s", outcome.index)
    if outcome.failures:
        causes = [cause if path.name in cause else f"{path}: {cause}" for path, cause in outcome.failures.items()]
        total = len(causes) + len(outcome.done) + len(outcome.current) + len(outcome.kept)
        raise UserError("\n  ".join([f"{len(causes):,} of {total:,} inputs failed:", *causes] if total > 1 else causes))
