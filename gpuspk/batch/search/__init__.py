"""Search an output folder by person, by voice and by words. Only a search by voice imports torch."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from gpuspk.batch.causes import explain
from gpuspk.batch.records import Place
from gpuspk.batch.search.columns import Columns, named_file, read_cues, read_turns
from gpuspk.batch.search.words import folded, lines_with, phrase
from gpuspk.errors import UserError
from gpuspk.io.arguments import Pair, as_sound
from gpuspk.io.paths import files_under
from gpuspk.io.results import is_result
from gpuspk.settings import DEFAULTS, Settings

log = logging.getLogger(__name__)

Row = tuple[float, float, str | None, str | None]  # start, end, speaker and text


class Hit(NamedTuple):
    """A turn, or in a search by words a cue of the transcript."""

    meeting: str  # its result's place in the output folder, without a suffix
    start: float
    end: float
    speaker: str | None
    text: str | None = None  # in a search by words
    log_odds: float | None = None  # in a search by voice: that the speaker is the one in the clip


def search(
    out: str | PathLike,
    person: str | None = None,
    voice: str | PathLike | Pair | None = None,
    words: str | None = None,
    settings: Settings = DEFAULTS,
) -> list[Hit]:
    """Where the results under `out` meet all that is given, by meeting and time. Case and accents do not matter.

    Args:
        person: a name, or some of its words.
        voice: a recording of one person, who need not be enrolled.
        words: a phrase of the transcripts.
    """
    if person is None and voice is None and words is None:
        raise UserError("Say what to search for: --person NAME, --voice AUDIO or --words TEXT.")
    name, wanted = None if person is None else phrase(person, whole=True), None if words is None else phrase(words)
    places = _results(Path(out))
    if wanted and not (places := [place for place in places if named_file(place)]):
        raise UserError(f"No result in {out} has a transcript. `gpuspk identify --transcript` adds them.")
    is_asked = cache(lambda speaker: not name or bool(name.search(folded(speaker or ""))))
    candidates: Iterable[tuple[Place, Columns | None, dict[str | None, float]]] = ((own, None, {}) for own in places)
    if voice is not None:
        from gpuspk.batch.search.voice import find_voice

        candidates = find_voice(as_sound(voice), places, settings)
    hits = []
    for place, turns, odds in candidates:
        try:
            hits += [
                Hit(place.key, start, end, speaker, text, odds.get(speaker))
                for start, end, speaker, text in (_said(place, wanted) if wanted else _rows(turns or read_turns(place)))
                if (not odds or speaker in odds) and is_asked(speaker)
            ]
        except (UserError, OSError) as error:
            log.warning("%s is passed over: %s", place.key, explain(error))
    exact = {speaker for speaker in {hit.speaker for hit in hits} if name and name.fullmatch(folded(speaker or ""))}
    return [hit for hit in hits if hit.speaker in exact] if exact else hits


def _results(out: Path) -> list[Place]:
    files = [path for path in files_under(out) if path.suffix == ".json" and path.is_file()] if out.is_dir() else []
    if not (results := [path for path in files if is_result(path)]):
        raise UserError(f"{out} holds no results. Give the folder that `gpuspk identify -o` wrote.")
    return [Place(out, path.relative_to(out).as_posix().removesuffix(".json")) for path in results]


def _rows(turns: Columns) -> Iterator[Row]:
    return zip(turns.starts, turns.ends, turns.speakers, repeat(None), strict=False)


def _said(place: Place, words: re.Pattern[str]) -> Iterator[Row]:
    """Each cue in which `words` begin, joined with those of the same speaker into which they run."""
    cues, shown = read_cues(place), 0
    for lines in lines_with(words, cues.texts):
        if lines.stop > shown and len(set(cues.speakers[lines])) == 1:
            shown = lines.stop
            yield (
                cues.starts[lines.start],
                cues.ends[shown - 1],
                cues.speakers[lines.start],
                " ".join(cues.texts[lines]),
            )
