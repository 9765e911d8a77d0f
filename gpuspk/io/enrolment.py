"""Who is who in a folder of enrolment recordings."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gpuspk.io.names import name_key
from gpuspk.io.paths import find_files, is_audio, is_image


@dataclass(frozen=True)
class Enrolment:
    """One person's files."""

    name: str
    audio: tuple[Path, ...]
    photo: Path | None = None


def find_photo(path: Path) -> Path | None:
    """The image named like a recording or folder and lying beside it; else the one that a folder holds."""
    own = name_key(path.name if path.is_dir() else path.stem)
    inside = sorted(filter(is_image, path.iterdir())) if path.is_dir() else []
    beside = sorted(filter(is_image, path.parent.iterdir()))
    named = [image for image in beside + inside if name_key(image.stem) == own]
    named += [image for image in inside if len(inside) == 1 or image.stem.lower() == "photo"]
    return named[0] if named else None


def find_enrolments(folder: Path) -> list[Enrolment]:
    """Each recording or subfolder is one person, named after it. Notes and hidden files are passed over."""
    audio: dict[str, list[Path]] = defaultdict(list)
    entries: dict[str, Path] = {}
    for path, *_ in find_files([folder], is_audio, "recordings. Put in it one audio file or one subfolder per person."):
        entry = folder / path.relative_to(folder).parts[0]
        name = entry.stem if entry == path else entry.name
        audio[name].append(path)
        entries[name] = entry
    return [Enrolment(name, tuple(paths), find_photo(entries[name])) for name, paths in audio.items()]
