"""What stored work rests on, as JSON values that differ once it is stale."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gpuspk.settings import Settings


def file_stamp(path: Path) -> list[Any]:
    """What tells that a file has changed: its place, size and date."""
    try:
        status = path.stat()
    except OSError:
        return [str(path), 0, 0]
    return [str(path.resolve()), status.st_size, status.st_mtime_ns]


def settings_stamp(settings: Settings, sections: Iterable[str]) -> dict[str, Any]:
    """The settings in `sections`, by dotted key. A trained model counts as its file, which may be trained again."""
    tree = json.loads(json.dumps(asdict(settings), default=str))
    flat: dict[str, Any] = {}
    for key in sections:
        flat |= {f"{key}.{k}": v for k, v in tree[key].items()} if isinstance(tree[key], dict) else {key: tree[key]}
    if model := flat.get("voice.background"):
        flat["voice.background"] = file_stamp(Path(model))
    return flat
