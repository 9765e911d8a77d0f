"""`gpuspk live`: the page that shows who is speaking now."""

from pathlib import Path
from typing import Annotated

import typer

from gpuspk.settings import Settings

LOOPBACK = "127.0.0.1"
Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]


def command(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The folder of enrolled voices; made if missing.")],
    settings: Settings,
    host: Host = LOOPBACK,
    port: Port = 8000,
) -> None:
    """Serve a web page that shows who is speaking now, and print its address.

    The environment variable GPUSPK_TOKEN sets the token, and makes loopback need it too.
    """
    import torch

    from gpuspk.io.bank import Bank
    from gpuspk.live.app import create_app
    from gpuspk.live.server import serve
    from gpuspk.review.app import add_reports

    torch.set_num_threads(1)  # a block is too little to share: more threads would only spin
    risk = "Browsers give no microphone to a remote plain-HTTP page."
    serve(lambda token: create_app(Bank(bank, create=True), settings, token, add_reports), host, port, risk)
