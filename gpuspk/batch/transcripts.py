"""Which text an input gets: a transcript that was given or lies beside it, or else Whisper's."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from gpuspk.batch.changed import checksum
from gpuspk.batch.findings import load_findings
from gpuspk.batch.records import Place, Record
from gpuspk.batch.text import WORDS, input_stamp, save_words
from gpuspk.device import resolve_device
from gpuspk.errors import attempt
from gpuspk.io.inputs import Input
from gpuspk.io.sources import Source
from gpuspk.io.stamps import file_stamp
from gpuspk.io.transcripts.finding import Shelf, first_usable, has_text
from gpuspk.models.recognition.whisper import Whisper
from gpuspk.pipelines.transcribe import speech_stretches, transcribe
from gpuspk.report.render import counted
from gpuspk.settings import Settings
from gpuspk.settings.transcribe import TranscribeSettings

log = logging.getLogger(__name__)


@dataclass
class Texts:
    """What one run was asked to do about text. What is None stays as each result has it."""

    given: Path | None = None  # a transcript, or a folder to look in
    whisper: TranscribeSettings | None = None
    formats: list[str] | None = None
    split: bool | None = None
    taken: set[Path] = field(default_factory=set)
    unread: list[Path] = field(default_factory=list)  # named like a transcript, in another format
    shelves: dict[Path, Shelf] = field(default_factory=dict)  # one listing spares dozens of look-ups per input

    def __reduce__(self) -> tuple:
        return Texts, (self.given, self.whisper, self.formats, self.split)  # workers need no listings

    def layout(self, old: Record) -> dict[str, Any]:
        """As fields of a record."""
        formats = old.formats if self.formats is None else self.formats
        return {"formats": formats, "split": old.split if self.split is None else self.split}

    def transcript(self, item: Input, old: Record) -> list[Any] | None:
        """The stamp of the one that was given; else of the one that was used before; else of the one beside `item`."""
        if self.given and not self.given.is_dir():
            self.taken.add(self.given)
            return file_stamp(self.given)
        names = [*dict.fromkeys([item.path.stem, item.path.name, item.name, item.name + item.path.suffix])]
        given = self._shelf(self.given / item.folder).transcripts(*names) if self.given else []
        is_own = Path(old.source).parent == item.path.resolve().parent  # and not that of a namesake elsewhere
        before = [Path(old.transcript[0])] if is_own and old.transcript and Path(old.transcript[0]).is_file() else []
        beside = self._shelf(item.path.parent)
        self.taken.update(given, beside.named(*names, readable=True))
        if before and not old.textless and (not given or before[0] in map(Path.resolve, given[:1])):
            return file_stamp(before[0])
        found = first_usable(choices := given or beside.transcripts(*names) or before)
        if found and self.whisper and attempt(has_text, found) is not True:
            found = None
        for path in choices[: choices.index(found) if found else None] if not old.transcribed else ():
            log.warning("%s is passed over: it has no text with times that can be read.", path)
        if not (found or self.whisper or old.transcribed):
            self.unread += beside.named(*names, readable=False)
        return file_stamp(found) if found else None

    def recipe(self, place: Place, old: Record, basis: dict[str, Any], force: bool) -> dict[str, Any] | None:
        """How to transcribe an input that has no transcript, if that is due. One that was transcribed stays so."""
        if not (asked := vars(self.whisper) if self.whisper else old.transcribed):
            return None
        recipe = {"model": asked["model"], "language": asked["language"], "input": input_stamp(basis)}
        holds = recipe.items() <= (old.transcribed or {}).items() and place.state(WORDS).exists()
        return None if holds and not (force and self.whisper) else recipe

    def warn_of_unread(self) -> None:
        if self.unread:
            more = f" and {counted(len(self.unread) - 1, 'more file')}" * (len(self.unread) > 1)
            log.warning(
                "%s%s: only transcripts in JSON, SRT or WebVTT, with times, can be named.", self.unread[0], more
            )

    def _shelf(self, folder: Path) -> Shelf:
        return self.shelves.get(folder) or self.shelves.setdefault(folder, Shelf(folder))


@lru_cache(1)
def load_whisper(model: str | None, language: str | None, device: str) -> Whisper:
    return Whisper(model, resolve_device(device), language)


def transcribed(
    place: Place,
    record: Record,
    source: Source,
    recipe: dict[str, Any],
    settings: Settings,
    progress: Callable[[float], None] | None,
) -> dict[str, Any]:
    """Transcribe the speech of a result and keep the words. Returns its record's field of this name."""
    whisper = load_whisper(recipe["model"], recipe["language"], settings.device)
    stretches = speech_stretches(source, load_findings(place, record).timeline.turns, whisper.device)
    save_words(place, transcribe(whisper, source, stretches, settings.transcribe.batch, progress))
    return recipe | {"checksum": checksum(place.state(WORDS))}
