"""Paths and audio as Python callers give them."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from gpuspk.errors import UserError

Paths = str | PathLike | Iterable[str | PathLike]
Pair = tuple[Any, int]  # (samples, rate)
Sound = Path | Pair
Sounds = str | PathLike | Pair | Iterable[str | PathLike | Pair]


def path_list(paths: Paths) -> list[Path]:
    """One path or several. Taken letter by letter, "/data" would begin with the whole file system."""
    sounds = sound_list(paths)
    if len(files := [sound for sound in sounds if isinstance(sound, Path)]) < len(sounds):
        raise UserError("This call needs files. For (samples, rate), use `identify` and then `write_results`.")
    return files


def sound_list(sounds: Sounds) -> list[Sound]:
    """One path or `(samples, rate)`, or several."""
    return [*map(as_sound, [sounds] if is_one_sound(sounds) else sounds)]  # type: ignore[arg-type]


def is_one_sound(given: Any) -> bool:
    """Samples that lack their rate count too, so that they are refused as a whole."""
    return isinstance(given, str | PathLike) or _is_array(given) or _is_pair(given)


def as_sound(given: Any) -> Sound:
    if isinstance(given, str | PathLike):
        return Path(given)
    if _is_pair(given):
        return given[0], given[1]
    raise UserError(f"Expected a path or (samples, rate), with an array or a tensor, but found {type(given).__name__}.")


def without_specifier(path: Path) -> Path:
    """Less Kaldi's `scp:`, `ark:` or `ark,t:`, unless a file is called so."""
    return path if path.exists() else Path(re.sub(r"^(?:ark|scp)(?:,\w+)*:", "", str(path)))


def _is_pair(given: Any) -> TypeGuard[Pair]:
    return isinstance(given, tuple | list) and len(given) == 2 and sum(map(_is_array, given)) == 1


def _is_array(given: Any) -> bool:
    return getattr(given, "ndim", 0) > 0 and given.dtype != object and getattr(given.dtype, "kind", "") != "U"
