"""Plain tables on standard output, which neither wrap nor take users' text for markup."""

from collections.abc import Sequence

from gpuspk.cli.terminal import visible


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """`align` has `<` or `>` for each column."""
    from rich.cells import cell_len

    columns: list[list[str]] = []
    for column, side in zip(zip(headings, *rows, strict=True), align, strict=True):
        shown = {cell: visible(cell) for cell in set(column)}  # once each: a long table repeats most of its cells
        if side == ">" or len(columns) + 1 < len(align):  # text at the end of a line needs no measuring
            width = max(map(cell_len, shown.values()))
            shown = {cell: f"{text:{side}{width + len(text) - cell_len(text)}}" for cell, text in shown.items()}
        columns.append([shown[cell] for cell in column])
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))
