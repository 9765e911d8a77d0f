"""Notes and progress, on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from gpuspk.cli.terminal import plain_output, stderr_is_terminal, visible

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger(__name__)

LINE_SECONDS = 30.0  # between lines of progress where standard error is a file


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        print(level + self.format(record), file=sys.stderr)  # looked up anew, since a bar redirects it


def log_to_stderr() -> None:
    """Show the package's log records as plain lines."""
    logger = logging.getLogger("gpuspk")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)


@cache
def _console() -> Console:
    """One for all bars, so that a download's is drawn below that of the work which needs it."""
    from rich.console import Console

    return Console(file=sys.__stderr__)


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, note="", total=None)`: a bar on a terminal, and a line now and then in a log file."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(),
        console=_console(),
        speed_estimate_period=3600,
        transient=True,
        redirect_stdout=False,
        disable=not stderr_is_terminal(),
    )
    task = bar.add_task(visible(title), total=total, note="")
    bar.advance(task, 0)  # the first sample of the speed
    shown = time.monotonic()

    def advance(amount: float = 1, note: str = "", total: float | None = None) -> None:
        nonlocal shown
        bar.update(task, advance=amount, note=visible(note), total=total)
        if bar.disable and time.monotonic() - shown > LINE_SECONDS:
            shown, state = time.monotonic(), bar.tasks[0]
            left = f"{timedelta(seconds=state.time_remaining)} left" if state.time_remaining else ""
            share = f"{state.percentage:.0f}%" if state.total else ""
            log.info("%s: %s", title, ", ".join(filter(None, [share, note, left])))

    if bar.disable:
        yield advance
    else:
        with bar, plain_output():  # anew, since the bar takes standard error over, and obeys colours
            yield advance
