"""People's names: which are allowed, how RTTM spells them, and when two are the same."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from gpuspk import limits
from gpuspk.constants import UNKNOWN
from gpuspk.errors import UserError


def label(name: str) -> str:
    """A name as one RTTM field: spaces become `_`."""
    return "_".join(name.split())


@lru_cache(2 * limits.PEOPLE)  # finding one name looks at all
def name_key(name: str) -> str:
    """Equal for names that differ only in case, in spaces against `_`, or in how accents are encoded."""
    return unicodedata.normalize("NFC", label(name)).casefold()


def one_spelling(names: Iterable[str]) -> list[str]:
    """Each of `names` as the first that has its `name_key` is written."""
    first: dict[str, str] = {}
    return [first.setdefault(name_key(name), name) for name in names]


def is_unknown(name: str) -> bool:
    """Whether this is `unknown` or `unknown-N`, in any case."""
    return re.fullmatch(rf"{UNKNOWN}([-_]\d+)?", name_key(name)) is not None


def clean_name(name: str) -> str:
    """The name as a bank keeps it. One that results could not carry is refused."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not 0 < len(name) <= limits.NAME_LENGTH:
        raise UserError(f"A name has 1 to {limits.NAME_LENGTH} characters, but {name[:40]!r} has {len(name)}.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise UserError(f"The name {name!r} holds characters that are not text. Type it again.")
    if is_unknown(name) or name == "<NA>":
        raise UserError(f"The name {name!r} is reserved for voices that are not enrolled. Choose another.")
    return name


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else lists some."""
    known = {name_key(choice): choice for choice in choices}
    if close := get_close_matches(name_key(typed), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    some = ", ".join([*known.values()][:12]) + (", ..." if len(known) > 12 else "")
    return f"Choose from: {some}." if known else "There is none to choose from."
