"""The transcript that lies beside a recording."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.paths import AUDIO_SUFFIXES, is_junk, read_text
from gpuspk.io.results import is_result
from gpuspk.io.transcripts.naming import read_document
from gpuspk.io.transcripts.recognised import UnknownShape

SUFFIXES = (".json", ".vtt", ".srt")  # in order of preference: the first is likeliest to have word times
OTHERS = (".txt", ".tsv", ".docx", ".ass", ".ssa", ".sbv", ".sub", ".lrc", ".ttml", ".dfxp", ".jsonl", ".json3")
# What may stand between NAME and the suffix: a language such as `de` or `pt-BR`, or a kind of subtitle.
TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*|transcript|transcription|captions|forced", re.IGNORECASE)
TELLING = re.compile(rb'"(?:text|transcript|segments|words?|alternatives|nBest|monologues)"\s*:')


class Shelf:
    """One folder, listed once."""

    def __init__(self, folder: Path) -> None:
        self._files: dict[str, list[Path]] = defaultdict(list)  # by the name or the stem of a recording
        names: list[str] = []
        with suppress(OSError):
            names = sorted(os.listdir(folder))  # noqa: PTH208
        parts = [_key(name).rpartition(".") for name in names]
        recordings = {stem for stem, _, suffix in parts if f".{suffix.lower()}" in AUDIO_SUFFIXES}
        for name, (stem, _, suffix) in zip(names, parts, strict=True):
            if f".{suffix.lower()}" not in SUFFIXES + OTHERS or is_junk(path := folder / name):
                continue
            self._files[stem].append(path)
            while stem not in recordings and TAG.fullmatch(tag := stem.rpartition(".")[2]) and "." in stem:
                if f".{tag.lower()}" in AUDIO_SUFFIXES:
                    break
                self._files[stem := stem.rpartition(".")[0]].append(path)

    def transcripts(self, *names: str) -> list[Path]:
        """What looks like the transcript of the recording with one of these names or stems, the best first."""
        found = filter(_looks_like_one, self.named(*names, readable=True))
        return sorted(found, key=lambda path: (SUFFIXES.index(path.suffix.lower()), *_plainness(path, names)))

    def named(self, *names: str, readable: bool) -> list[Path]:
        """The files that are named like a transcript, in the formats that are read or in the others."""
        found = dict.fromkeys(path for name in names for path in self._files.get(_key(name), ()))
        return [path for path in found if (path.suffix.lower() in SUFFIXES) == readable]


def first_usable(paths: list[Path]) -> Path | None:
    """The first that has text; or else the first that is empty or damaged, which its reader will then say."""
    if len(paths) == 1 and paths[0].suffix.lower() != ".json":
        return paths[0]
    faulty = []
    for path in paths:
        try:
            if has_text(path):
                return path
        except UnknownShape:
            continue
        except UserError:
            pass
        faulty.append(path)
    return next(iter(faulty), None)


def has_text(path: Path) -> bool:
    """Raises UserError if it cannot be read."""
    return any("".join(passage.pieces).strip() for passage in read_document(path, read_text(path)).passages)


def _key(name: str) -> str:
    """Equal for names that a file system takes for one."""
    return unicodedata.normalize("NFC", name if sys.platform == "linux" else name.casefold())


def _plainness(path: Path, names: tuple[str, ...]) -> tuple[bool, bool, bool]:
    return path.stem not in names, not path.stem.endswith(".transcript"), not path.stem.endswith(".en")


def _looks_like_one(path: Path) -> bool:
    """Cameras and gpuspk itself write NAME.json too."""
    with suppress(OSError):
        if not path.is_file() or path.suffix.lower() != ".json":
            return path.is_file()
        with path.open("rb") as file:
            content = file.read(limits.TEXT_BYTES).replace(b"\0", b"")
        return not is_result(path) and (not content.strip() or bool(TELLING.search(content)))
    return True
