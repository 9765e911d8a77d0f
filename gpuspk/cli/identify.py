"""`gpuspk identify`."""

import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuspk.cli.options import Attendees, BankPath, Inputs, OutDir, existing, split_names
from gpuspk.cli.progress import progress
from gpuspk.errors import UserError
from gpuspk.settings import Settings
from gpuspk.settings.channels import parse_channels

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
            help="A transcript to put names on (JSON, SRT, WebVTT), or a folder of them. "
            "One that lies beside its recording is found without this.",
        ),
    ] = None,
    transcribe: Annotated[
        bool, typer.Option("--transcribe", help="Transcribe with Whisper where there is no transcript.")
    ] = False,
    formats: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT,...",
            help="What else to write: txt, md, csv, srt, vtt, audacity, all or none. At first txt; it is remembered.",
        ),
    ] = None,
    split_cues: Annotated[
        bool | None, typer.Option(help="Cut cues where the speaker changes. It is remembered.", show_default=False)
    ] = None,
    channels: Annotated[
        str | None,
        typer.Option(
            metavar="auto|mix|separate|N,...",
            help="Whether each channel is another person. The default, auto, finds out. A list keeps only those.",
        ),
    ] = None,
    channel_names: Annotated[str | None, typer.Option(metavar="NAME,...", help="Who talks on each channel.")] = None,
    array: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="The array that recorded: respeaker-4, or circle:N:RADIUS.")
    ] = None,
    beams: Annotated[bool, typer.Option("--beams", help="Also write each person's beamformed audio.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do only share I of N, counted from 1.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Redo what is up to date, too.")] = False,
) -> None:
    """Tell who spoke when, in one recording or a whole archive.

    Folders are mirrored under the output folder. A rerun does only what is missing or stale.
    """
    given: dict[str, Any] = parse_channels(channels) if channels is not None else {}
    given |= {"names": tuple(map(str.strip, channel_names.split(",")))} if channel_names else {}
    settings = replace(settings, channels=replace(settings.channels, **given, array=array or settings.channels.array))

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
            transcribe=transcribe,
            formats=formats,
            split_cues=split_cues,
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
