"""A bank's folders of clips: what they hold, whatever the manifest says."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank.manifest import Clip, Manifest, read_manifest
from gpuspk.io.paths import native

PEOPLE, NOISE = "people", "noise"
PHOTO, ENTRY = "photo.jpg", "entry.json"
HEX = "[0-9a-f]" * 12  # an id, as a glob


@dataclass(frozen=True)
class Unlisted:
    """A clip's file that the manifest lacks."""

    file: Path
    name: str | None  # of the person in whose folder it lies; None for noise
    clip: Clip  # of no seconds if the file is not a clip that can be read


def clip_files(bank: Path) -> Iterator[Path]:
    yield from bank.glob(f"{PEOPLE}/{HEX}/{HEX}.wav")
    yield from bank.glob(f"{NOISE}/{HEX}.wav")


def describe(file: Path, owner: str | None = None) -> Unlisted:
    """What the file and its folder's entry tell of a clip. `owner` is the folder's name in the manifest."""
    import soundfile

    entry, seconds = Manifest((), ()), 0.0
    with suppress(UserError):
        entry = read_manifest(file.with_name(ENTRY))
    with suppress(soundfile.SoundFileError):
        header = soundfile.info(native(file))
        seconds = header.frames / RATE if (header.samplerate, header.channels) == (RATE, 1) else 0.0
    origin = next((clip.origin for clip in entry.clips if clip.id == file.stem), "(not recorded)")
    name = owner or next((speaker.name for speaker in entry.speakers), f"Person {file.parent.name}")
    return Unlisted(file, None if file.parent.name == NOISE else name, Clip(file.stem, origin, seconds))


def summary(clips: Iterable[Unlisted]) -> str:
    """Whose they are and how many, such as `Ann (2 clips), noise (1 clip)`."""
    counts = Counter((own.name or NOISE, "" if own.clip.seconds else "damaged ") for own in clips)
    parts = [f"{name} ({count} {state}clip{'s' * (count > 1)})" for (name, state), count in counts.items()]
    return ", ".join(parts[:12] + ["..."] * (len(parts) > 12))


def tidy(bank: Path) -> None:
    """Delete half-written files, and the photo and entry of a folder with no clips; nothing that others put there."""
    for file in [*bank.glob(".partial-*")]:
        delete(file)
    for folder in [*bank.glob(f"{PEOPLE}/{HEX}/"), *bank.glob(f"{NOISE}/")]:
        unused = [] if any(folder.glob(f"{HEX}.wav")) else [folder / PHOTO, folder / ENTRY]
        for file in [*folder.glob(".partial-*"), *unused]:
            delete(file)
        with suppress(OSError):  # unless it is empty
            folder.rmdir()


def delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
