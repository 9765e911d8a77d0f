"""Plain tables on standard output, which neither wrap nor take users' text for markup."""

from collections.abc import Sequence

from gpuspk.cli.terminal import visible


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """`align` has `<` or `>` for each column."""
    from rich.cells import cell_len

    rows = [[*map(visible, row)] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        columns = zip(row, align, widths, strict=True)
        print("  ".join(f"{cell:{side}{width + len(cell) - cell_len(cell)}}" for cell, side, width in columns).rstrip())
