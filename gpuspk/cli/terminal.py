"""Keep text from files and their names from acting on the terminal."""

import codecs
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from gpuspk.batch.environment import environment

# Control characters, overrides of the direction of writing, and the bytes of a file name that are not UTF-8.
ACTIVE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
IN_LINES, IN_A_LINE = re.compile(f"[{ACTIVE}]"), re.compile(f"[\t\n{ACTIVE}]")


def visible(text: str, active: re.Pattern[str] = IN_A_LINE) -> str:
    r"""`text` with what a terminal would obey spelt out, such as `\x1b`."""
    return active.sub(lambda match: ascii(match[0])[1:-1], text)


def _spell_out(error: Any) -> tuple[str, int]:
    r"""What a console's encoding lacks becomes `\u4f1a`, which keeps printed JSON whole."""
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(SPELL_OUT := "gpuspk.spell_out", _spell_out)


class _Plain:
    """A stream that writes lines of visible text."""

    def __init__(self, stream: TextIO) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        encoding = self.wrapped.encoding or "utf-8"
        self.wrapped.write(visible(text, IN_LINES).encode(encoding, SPELL_OUT).decode(encoding))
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
