"""`gpuspk score`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuspk.cli.options import existing
from gpuspk.cli.table import print_table

HEADINGS = {
    "scored_seconds": "speech, s",
    "der": "DER",
    "missed": "missed",
    "false_alarm": "false",
    "confusion": "confused",
    "identification_error": "ident. error",
    "identification_confusion": "misnamed",
    **{rate: rate for rate in ("detection", "deletion", "insertion", "substitution")},
}

Uem = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The stretches to score; unsaid, NAME.uem if it exists.", callback=existing),
]
Collar = Annotated[
    float, typer.Option(metavar="SECONDS", help="Leave out this much on each side of every true boundary.")
]
SkipOverlap = Annotated[bool, typer.Option("--skip-overlap", help="Leave out overlapping speech.")]


def command(
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The true turns: an RTTM or a folder.", callback=existing)
    ],
    hypothesis: Annotated[
        Path, typer.Argument(metavar="HYPOTHESIS", help="The results: an RTTM or a folder.", callback=existing)
    ],
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score results against labels: DER and identification error, in percent."""
    from gpuspk.pipelines.score.errors import score

    figures = score(reference, hypothesis, uem, collar, skip_overlap).figures()
    if as_json:
        return print(json.dumps(figures, indent=2))
    rows: dict[str, Any] = figures["files"] | ({"(pooled)": figures} if len(figures["files"]) > 1 else {})
    keys = [key for key in HEADINGS if key in figures]
    cells = [[name, *("-" if row.get(k) is None else f"{row[k]:.2f}" for k in keys)] for name, row in rows.items()]
    print_table(["recording", *(HEADINGS[key] for key in keys)], cells, "<" + ">" * len(keys))
