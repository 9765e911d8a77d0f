"""`gpuspk review`: the pages on which results are corrected."""

from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.live import LOOPBACK, Host, Port
from gpuspk.cli.options import BankPath, existing
from gpuspk.settings import Settings


def command(
    bank: BankPath,
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="The folder that `identify` wrote.", callback=existing, file_okay=False),
    ],
    settings: Settings,
    host: Host = LOOPBACK,
    port: Port = 8000,
) -> None:
    """Serve the index and the reports, to correct turns and name voices, and print the address.

    The environment variable GPUSPK_TOKEN sets the token, and makes loopback need it too.
    """
    from gpuspk.live.server import serve
    from gpuspk.review.app import create_app

    serve(lambda token: create_app(bank, out, settings, token), host, port, "Plain HTTP is not encrypted.")
