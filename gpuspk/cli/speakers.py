"""`gpuspk speakers`. It never imports torch."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuspk.cli.table import print_table
from gpuspk.errors import UserError

if TYPE_CHECKING:
    from gpuspk.io.bank import Bank

log = logging.getLogger(__name__)
Pair = tuple[str, str] | None


def command(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The folder of enrolled voices.")],
    create: Annotated[bool, typer.Option("--create", help="Make an empty bank, if there is none.")] = False,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Delete a person with their audio, photo and models.")
    ] = None,
    rename: Annotated[Pair, typer.Option(metavar="OLD NEW", help="Change a person's name.")] = None,
    merge: Annotated[Pair, typer.Option(metavar="FROM INTO", help="Join two entries for one person.")] = None,
    remove_clip: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Undo one enrolment; --clips lists the ids.")
    ] = None,
    recover: Annotated[
        bool, typer.Option("--recover", help="Take back in the audio that lies in the bank but bank.json lacks.")
    ] = False,
    clips: Annotated[bool, typer.Option("--clips", help="List every clip with its id and origin.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="List people and clips as one JSON object.")] = False,
) -> None:
    """List the people in a bank, or change them."""
    from gpuspk.io.bank import Bank

    if sum(map(bool, (remove, rename, merge, remove_clip))) > 1:
        raise UserError("Give one of --remove, --rename, --merge and --remove-clip at a time.")
    opened = Bank(bank, create, recover=recover)
    if remove:
        opened.remove(*remove)
        log.info("Removed %s.", ", ".join(remove))
    if remove_clip:
        opened.remove_clip(*remove_clip)
        log.info("Removed clip %s.", ", ".join(remove_clip))
    if rename:
        opened.rename(*rename)
        log.info("%s is now %s.", *rename)
    if merge:
        opened.merge(*merge)
        log.info("The clips of %s now belong to %s.", *merge)
    if as_json:
        _print_json(opened)
    elif not (remove or remove_clip or rename or merge) or clips:
        _print_list(opened, clips)


def _print_json(bank: Bank) -> None:
    speakers = [
        {**vars(speaker), "clips": [*map(vars, speaker.clips)], "seconds": speaker.seconds} for speaker in bank.speakers
    ]
    unlisted = [{"name": own.name, **vars(own.clip), "file": own.file} for own in bank.unlisted()]
    content = {"speakers": speakers, "noise": [*map(vars, bank.noise)], "unlisted": unlisted}
    print(json.dumps(content, indent=2, default=str))


def _print_list(bank: Bank, clips: bool) -> None:
    speakers = sorted(bank.speakers, key=lambda speaker: speaker.name.casefold())
    if not speakers:
        log.info("Nobody is enrolled in %s.", bank.path)
    if clips:
        held = [*((speaker.name, speaker.clips) for speaker in speakers), ("(noise)", bank.noise)]
        held += [(f"(unlisted: {own.name or 'noise'})", (own.clip,)) for own in bank.unlisted()]
        rows = [[name, clip.id, f"{clip.seconds:.1f}", clip.origin] for name, own in held for clip in own]
        print_table(["name", "clip", "seconds", "origin"], rows, "<<><")
    elif speakers:
        rows = [[s.name, str(len(s.clips)), f"{s.seconds:.1f}", "yes" if s.photo else ""] for s in speakers]
        print_table(["name", "clips", "seconds", "photo"], rows, "<>><")
