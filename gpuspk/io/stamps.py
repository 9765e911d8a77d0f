"""What stored work rests on, as JSON values that differ once it is stale."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from gpuspk.settings import Settings

PACKAGE = Path(__file__).parents[1]
# What can change a turn, a name or an embedding. The ways in and out, and the demo's voices, cannot.
RESULT_MAKERS = ("constants.py", "settings", "ops", "models", "simulation", "io", "pipelines", "data")
KINDS = (".py", ".safetensors", ".json", ".yaml")
SAMPLES, SAMPLE_BYTES = 16, 1 << 15


@cache
def code_stamp() -> str:
    """A checksum of the code and the shipped parameters that make results. It is the same in every install of them."""
    checksum = 0
    for top in RESULT_MAKERS:
        for path in sorted([PACKAGE / top, *(PACKAGE / top).rglob("*")]):
            if path.suffix in KINDS and not path.name.startswith("."):
                checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}"


def file_stamp(path: Path) -> list[Any]:
    """What tells that a file has changed: its place, size and date."""
    try:
        status = path.stat()
    except OSError:
        return [str(path), 0, 0]
    return [str(path.resolve()), status.st_size, status.st_mtime_ns]


def content_stamp(paths: Iterable[Path]) -> str:
    """What tells files wherever they are moved: a checksum of the size and of some stretches of each."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(b"%d " % (size := file.seek(0, os.SEEK_END)))
            for start in range(0, size, max(size // SAMPLES, SAMPLE_BYTES)):
                file.seek(start)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:24]


def settings_tree(settings: Settings) -> dict[str, Any]:
    """As JSON gives them back."""
    return json.loads(json.dumps(asdict(settings), default=str))


def settings_stamp(settings: Settings, sections: Iterable[str]) -> dict[str, Any]:
    """The settings in `sections`, by dotted key. A trained model counts as its file, which may be trained again."""
    tree = settings_tree(settings)
    flat: dict[str, Any] = {}
    for key in sections:
        flat |= {f"{key}.{k}": v for k, v in tree[key].items()} if isinstance(tree[key], dict) else {key: tree[key]}
    if model := flat.get("voice.background"):
        flat["voice.background"] = file_stamp(Path(model))
    return flat
