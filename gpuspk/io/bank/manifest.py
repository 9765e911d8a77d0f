"""`bank.json`: who is enrolled, and from which clips. Replacing it is what commits a change to a bank."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.paths import read_text, write_text

VERSION = 1
ID = re.compile("[0-9a-f]{12}")  # ids become file names, so a manifest with any other is refused


def digest(*parts: str | bytes | memoryview) -> str:
    """A short id that depends on the parts and their order."""
    hashes = [hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts]
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:12]


@dataclass(frozen=True)
class Clip:
    """One piece of enrolment audio."""

    id: str  # eight digits from its samples, and four from the person first enrolled with it
    origin: str
    seconds: float

    @property
    def sound(self) -> str:
        """Equal for clips with the same samples."""
        return self.id[:8]

    @property
    def file(self) -> str:
        return f"{self.id}.wav"


@dataclass(frozen=True)
class Speaker:
    """One enrolled person."""

    id: str  # stays through renaming and further enrolment
    name: str
    clips: tuple[Clip, ...]
    photo: Path | None = None  # a small JPEG; the manifest holds its bare name

    @property
    def seconds(self) -> float:
        return sum(clip.seconds for clip in self.clips)

    @property
    def fingerprint(self) -> str:
        """Changes with their audio, and not with their name or photo."""
        return digest(" ".join([self.id, *(clip.id for clip in self.clips)]))


@dataclass(frozen=True)
class Manifest:
    speakers: tuple[Speaker, ...]
    noise: tuple[Clip, ...]

    @property
    def clips(self) -> list[Clip]:
        return [*self.noise, *(clip for speaker in self.speakers for clip in speaker.clips)]


@cache
def _validator() -> Callable[[object], Manifest]:
    from pydantic import TypeAdapter

    return TypeAdapter(Manifest).validate_python


def _checked(content: object) -> Manifest:
    manifest = _validator()(content)
    if not all(map(ID.fullmatch, [own.id for own in manifest.speakers] + [clip.id for clip in manifest.clips])):
        raise ValueError("an id is not twelve hexadecimal digits")
    return manifest


def read_manifest(path: Path) -> Manifest:
    text = read_text(path)
    try:
        content = json.loads(text)
        version = int(content["version"])
        if version <= VERSION:
            return _checked(content)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        raise UserError(
            f"{path} is damaged. Restore it from a backup, or delete it. "
            "Then `gpuspk speakers BANK --recover` takes back in whoever is missing."
        ) from None
    raise UserError(
        f"{path.parent} is a bank of format {version}, made by a newer version of gpuspk; "
        f"this one reads format {VERSION}. Upgrade gpuspk."
    )


def write_manifest(path: Path, manifest: Manifest) -> None:
    speakers = [
        {**vars(s), "clips": [*map(vars, s.clips)], "photo": s.photo and s.photo.name} for s in manifest.speakers
    ]
    content = {"version": VERSION, "speakers": speakers, "noise": [*map(vars, manifest.noise)]}
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")
