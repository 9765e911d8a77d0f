"""Keep text from files and their names from acting on the terminal."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from gpuspk.batch.environment import environment

# Control characters, overrides of the direction of writing, and the bytes of a file name that are not UTF-8.
ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, kept: str = "") -> str:
    r"""`text` with what a terminal would obey spelt out, such as `\x1b`, but for the characters in `kept`."""
    return ACTIVE.sub(lambda match: match[0] if match[0] in kept else ascii(match[0])[1:-1], text)


class _Plain:
    """A stream that writes lines of visible text."""

    def __init__(self, stream: TextIO) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        self.wrapped.write(visible(text, "\n\t"))
        return len(text)

    def isatty(self) -> bool:
        return False  # so that libraries send no colours

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


@contextmanager
def plain_output() -> Iterator[None]:
    """Within this, all that anyone prints is `visible`: messages, the parser's errors, warnings and workers' logs."""
    out, err = (cast(TextIO, _Plain(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err), environment(RAY_COLOR_PREFIX="0"):
        yield


def stderr_is_terminal() -> bool:
    return getattr(sys.stderr, "wrapped", sys.stderr).isatty()
