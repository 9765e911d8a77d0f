"""Find words in text, whatever their case and accents."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from gpuspk.errors import UserError

ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")  # combining ones, and Hebrew and Arabic vowel points
PLAIN = {"æ": "ae", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "ł": "l", "ø": "o", "œ": "oe", "þ": "th", "’": "'"}
BETWEEN = re.compile(r'[-\s_.,;:!?¿¡"“”„«»()–—]+')
JOINED = "\u0590"  # from here on, scripts have no spaces between words, or join articles to them


def folded(text: str) -> str:
    """Text to search by: in lower case and without accents. Its lines stay as they are."""
    if text.isascii():
        return text.lower()
    text = ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    for letter, plain in PLAIN.items():  # these do not decompose
        text = text.replace(letter, plain)
    return text


def phrase(words: str, whole: bool = False) -> re.Pattern[str]:
    """Finds `words` in `folded` text, in this order, whatever the punctuation. The last may go on unless `whole`."""
    parts = [re.escape(part) for part in BETWEEN.split(folded(words)) if part]
    if not parts:
        raise UserError(f"There is nothing to search for in {words!r}. Give a word or a name.")
    if parts[0] < JOINED:  # looking back after the word is many times faster than a boundary before it
        parts[0] += rf"(?<![^\W{JOINED}-\U0010ffff]{parts[0]})"
    return re.compile(r"[\W_]+".join(parts) + r"(?![^\W_])" * whole)


def lines_with(words: re.Pattern[str], lines: Sequence[str]) -> Iterator[slice]:
    """For each match of a `phrase`, the lines over which it runs."""
    text, at, first = folded("\n".join(lines)), 0, 0
    for match in words.finditer(text):
        first, at = first + text.count("\n", at, match.start()), match.start()
        yield slice(first, first + 1 + match[0].count("\n"))
