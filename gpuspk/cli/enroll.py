"""`gpuspk enroll`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import existing
from gpuspk.errors import UserError
from gpuspk.settings import Settings

log = logging.getLogger(__name__)


def _file(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, callback=existing)


def command(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The folder of enrolled voices; made if it is new.")],
    settings: Settings,
    audio: Annotated[
        list[Path] | None, typer.Argument(metavar="AUDIO", help="Recordings or folders of them.", callback=existing)
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Whose voice it all is. Unsaid, files and folders name people.")
    ] = None,
    photo: Annotated[Path | None, _file("IMAGE", "A picture of the person.")] = None,
    noise: Annotated[Path | None, _file("AUDIO", "The room with nobody talking, for method=paper.")] = None,
    rttm: Annotated[Path | None, _file("LABELS", "Who talks when in the recordings: RTTM, WebVTT or a folder.")] = None,
    voice: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Enrol only this label, such as unknown-1.")
    ] = None,
) -> None:
    """Add people's voices to a bank."""
    if not audio and not noise and not (photo and name):
        raise UserError("There is nothing to enrol. After the bank, give recordings or a folder of them.")
    from gpuspk.io.bank import Bank
    from gpuspk.pipelines.enroll.people import enroll

    for person in enroll(Bank(bank, create=True), audio or [], name, photo, noise, rttm, voice, settings):
        if person.added:
            print(f"Enrolled {person.name}: {person.speech_seconds:.1f} s of speech")
        for warning in person.warnings:
            log.warning("%s", warning)
