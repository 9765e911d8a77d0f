"""`gpuspk search`."""

import json
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import existing
from gpuspk.cli.table import print_table
from gpuspk.settings import DEFAULTS, Settings

log = logging.getLogger(__name__)


def command(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of results.", callback=existing)],
    get_settings: Callable[[], Settings],
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Turns of this person.")] = None,
    voice: Annotated[
        Path | None,
        typer.Option(metavar="AUDIO", help="Turns of whoever talks in this clip.", callback=existing, dir_okay=False),
    ] = None,
    words: Annotated[str | None, typer.Option(metavar="TEXT", help="Where the transcripts have this phrase.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """List meetings and times by a person, by a clip of a voice, or by words.

    Case and accents do not matter. Given several, it lists what meets them all.
    """
    from gpuspk.batch.search import search

    hits = search(out, person, voice, words, get_settings() if voice else DEFAULTS)
    if as_json:
        return print(json.dumps({"hits": [hit._asdict() for hit in hits]}, indent=2))
    if not hits:
        return log.info("Nothing was found.")
    columns = {
        "meeting": [hit.meeting for hit in hits],
        "start": [_clock(int(hit.start)) for hit in hits],
        "end": [_clock(int(hit.end)) for hit in hits],
        "speaker": [hit.speaker or "" for hit in hits],
    }
    if voice:
        columns["log-odds"] = [f"{hit.log_odds:.1f}" for hit in hits]
    if words:
        columns["text"] = [hit.text or "" for hit in hits]
    print_table([*columns], [*zip(*columns.values(), strict=True)], "<>><" + ">" * bool(voice) + "<" * bool(words))


@cache
def _clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
