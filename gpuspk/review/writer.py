"""Bring the outputs in line with corrections, after the page has had its answer."""

import logging
from collections.abc import Callable
from threading import Lock, Timer

from gpuspk.batch.causes import explain
from gpuspk.errors import UserError

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.4  # without a correction, after which the writing starts


class Writer:
    """Calls `write(key)` once for a run of corrections."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self.problems: dict[str, str] = {}  # why the last writing failed, by key
        self._write, self._due = write, set[str]()
        self._timer: Timer | None = None
        self._lock, self._writing = Lock(), Lock()

    def later(self, key: str) -> None:
        with self._lock:
            self._due.add(key)
            if self._timer:
                self._timer.cancel()
            self._timer = Timer(QUIET_SECONDS, self.flush)
            self._timer.start()

    def now(self, key: str) -> None:
        with self._lock:
            self._due.add(key)
        self.flush()

    def flush(self) -> None:
        """Return once all that is due has been tried."""
        with self._writing:
            with self._lock:
                due, self._due = {*self._due, *self.problems}, set()
                if self._timer:
                    self._timer.cancel()
            for key in due:
                try:
                    self._write(key)
                    self.problems.pop(key, None)
                except (UserError, OSError) as error:
                    self.problems[key] = f"The corrections are saved, but the other files lag behind. {explain(error)}"
                    log.warning("%s", self.problems[key])
