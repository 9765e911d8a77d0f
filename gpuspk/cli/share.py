"""`gpuspk share`: a report as one file to send on."""

from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import BankPath, existing


def command(
    bank: BankPath,
    report: Annotated[
        Path, typer.Argument(metavar="REPORT", help="A result's NAME.html.", callback=existing, dir_okay=False)
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="NAME.shared.html by default.", dir_okay=False),
    ] = None,
) -> None:
    """Write a report as one file with its sound inside, and print its path."""
    from gpuspk.io.bank import Bank
    from gpuspk.io.paths import write_text
    from gpuspk.report.share import ENDING, check_shared_path
    from gpuspk.review.reading import result_of, shared_page

    result = result_of(Bank(bank), report)
    check_shared_path(output := output or Path(report.stem + ENDING))
    write_text(output, shared_page(result))
    print(output)
