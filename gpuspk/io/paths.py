"""Kinds of file by their names, and reading and writing text safely. Nothing here imports torch."""

import logging
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpuspk import limits
from gpuspk.errors import UserError

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aifc", ".aiff", ".au", ".caf", ".nist", ".sph", ".flac"}
    | {".aac", ".amr", ".m4a", ".m4b", ".mka", ".mp2", ".mp3", ".oga", ".ogg", ".opus", ".wma"}
    | {".3ga", ".ac3", ".ape", ".awb", ".dss", ".dts", ".eac3", ".m4r", ".mpga", ".spx", ".weba", ".wv"}
    | {".3g2", ".3gp", ".3gpp", ".asf", ".avi", ".f4v", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".qt", ".webm", ".wmv"}
    | {".dv", ".m2t", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".wtv"}
)
TYPESCRIPT = (".ts", ".mts")  # shares its suffixes with MPEG transport streams
LISTEN_ENDING = ".listen.flac"
MANIFEST, BANK_AUDIO = "bank.json", ("people", "noise")
MEETING_SUFFIXES = frozenset({".yaml", ".yml"})
IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
JUNK_NAMES = frozenset({"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "lost+found"})


def is_junk(path: Path) -> bool:
    """Whether a file or folder is hidden or was left by an operating system: `.DS_Store`, `._x.wav`, `__MACOSX`."""
    return path.name.startswith(".") or path.name.casefold() in JUNK_NAMES


def is_audio(path: Path) -> bool:
    """Whether the name is that of a recording. The copy that a report plays is none."""
    suffix = path.suffix.lower()
    if suffix in TYPESCRIPT and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if b"\0" not in file.read(2**16):
                return False
    return suffix in AUDIO_SUFFIXES and not is_junk(path) and not path.name.endswith(LISTEN_ENDING)


def is_meeting(path: Path) -> bool:
    """Whether the name is that of a meeting file."""
    return path.suffix.lower() in MEETING_SUFFIXES and not is_junk(path)


def is_image(path: Path) -> bool:
    """Whether the name is that of a photo."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_junk(path)


def files_under(folder: Path) -> list[Path]:
    """Every file in a tree, sorted, without junk or a bank's clips. Links are followed, but into no folder twice."""

    def warn(error: OSError) -> None:
        log.warning("%s is passed over: %s.", error.filename, str(error.strerror).lower())

    found, roots, seen = [], [folder], set()
    for root in roots:  # links come last, so that a folder is found under its own name if it has one here
        for parent, folders, files in os.walk(root, onerror=warn):
            if (real := Path(parent).resolve()) in seen or (root != folder and real in folder.resolve().parents):
                folders.clear()
                continue
            seen.add(real)
            kept = set(folders).difference(BANK_AUDIO if MANIFEST in files else ())
            folders[:] = sorted(name for name in kept if not is_junk(Path(name)))
            roots += [path for name in folders if (path := Path(parent, name)).is_symlink()]
            found += [Path(parent, name) for name in files if not is_junk(Path(name))]
    return sorted(found)


class Found(NamedTuple):
    """A file that the user named, or one in a folder that they named."""

    path: Path
    folder: Path = Path()  # where it lies within that folder
    named: bool = True

    def key(self, name: str) -> str:
        """`subfolder/name`, or `name` at the top."""
        return "/".join([*self.folder.parts, name])


def find_files(paths: Iterable[Path], wanted: Callable[[Path], bool], lack: str | None = None) -> Iterator[Found]:
    """The files among `paths`, whatever they are, and the `wanted` ones in its folders.

    With `lack`, a folder that has none is refused: "FOLDER holds no `lack`".
    """
    for root in paths:
        if not root.is_dir():
            yield Found(root)
            continue
        files = [*filter(wanted, files_under(root))]
        if lack and not files:
            raise UserError(f"{root} holds no {lack}")
        yield from (Found(file, file.parent.relative_to(root), False) for file in files)


def printable(text: str | Path) -> str:
    """Text that can be written as UTF-8, even from a file name that is not."""
    return str(text).encode(errors="replace").decode()


def native(path: Path) -> str | bytes:
    """A path as soundfile opens any: as text on Windows, and elsewhere as bytes, which need not be UTF-8."""
    return str(path) if sys.platform == "win32" else bytes(path)


def file_size(path: Path) -> int:
    """The bytes in a file that the user named, which must exist and be readable."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.seek(0, os.SEEK_END)
        cause = "it is not a file" if path.exists() else "there is no such file"
    except OSError as error:
        cause = str(error.strerror).lower()
    raise UserError(f"{path} cannot be read: {cause}. Check the path.")


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    """A UTF-8 file, with or without a byte-order mark, its line ends as `\\n`."""
    if (size := file_size(path)) > limit:
        raise UserError(f"{path} has {size:,} bytes; the limit for such a file is {limit:,}. Is it the right file?")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8 (in Excel: CSV UTF-8).")
    return text


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a hidden temporary path, with the same suffix, that replaces `path` if the block succeeds.

    That is safe against a kill. `durable` also waits for the disk, which is safe against a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary
        if durable:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """Write UTF-8 atomically, with line ends as given."""
    with atomic(path, durable) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")
