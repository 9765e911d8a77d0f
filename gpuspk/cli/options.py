"""The arguments and options that commands share."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpuspk.errors import UserError


def existing(value: Any) -> Any:
    """A Typer callback that refuses missing paths, before anything slow is imported. Takes one, several or none."""
    for path in map(Path, filter(None, value if isinstance(value, list | tuple) else [value])):
        if not path.exists():
            close = get_close_matches(path.name, os.listdir(path.parent), 1) if path.parent.is_dir() else []  # noqa: PTH208
            remedy = f"Did you mean {path.parent / close[0]}?" if close else "Check the path."
            raise UserError(f"{path} does not exist. {remedy}")
    return value


def existing_bank(path: Path | None) -> Path | None:
    """`existing`, with the remedy for someone who has no bank yet."""
    try:
        return existing(path)
    except UserError as error:
        raise UserError(f"{error} `gpuspk enroll` or `gpuspk speakers BANK --create` makes a bank.") from None


def split_names(names: str | None) -> list[str] | None:
    """The names in `--attendees "Ann, Bo"`."""
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


BankPath = Annotated[
    Path, typer.Argument(metavar="BANK", help="The folder of enrolled voices.", callback=existing_bank)
]
Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT", help="Audio files, meeting files or folders of them.", callback=existing),
]
OutDir = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for results.", file_okay=False)]
Reference = Annotated[
    Path, typer.Option(metavar="DIR", help="The true turns: a folder of RTTMs, or one.", callback=existing)
]
Attendees = Annotated[str | None, typer.Option(metavar="NAME,...", help="Consider only these enrolled people.")]

Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A saved config, such as a sweep's best.", callback=existing)
]
ConfigDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Your own configs, as GROUP/OPTION.yaml.", callback=existing, file_okay=False),
]
Cfg = Annotated[
    Literal["job"] | None, typer.Option("--cfg", "-c", metavar="job", help="The same as --print-config, as in Hydra.")
]
Multirun = Annotated[
    bool, typer.Option("-m", "--multirun", help="Run with each combination of values KEY=A,B, into a subfolder each.")
]
PrintConfig = Annotated[bool, typer.Option("--print-config", help="Print the resolved settings and stop.")]
