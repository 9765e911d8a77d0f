"""The reports of meetings that have ended: made one at a time, in another process, so that listening goes on."""

import glob
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from gpuspk.batch.changed import EDITED
from gpuspk.batch.outputs import COPIES
from gpuspk.batch.records import ALWAYS, STATE, Place, load_record
from gpuspk.batch.summary import write_summary
from gpuspk.io.bank import Bank
from gpuspk.io.corrections.file import ENDING as CORRECTIONS
from gpuspk.io.timeline import Timeline
from gpuspk.report.share import ENDING as SHARED
from gpuspk.settings import Settings


class Reports:
    """`out` is an output folder like any other, in which a result's key is its meeting's name."""

    def __init__(self, bank: Path, settings: Settings) -> None:
        self.out, self._bank, self._settings = Path(settings.live.recordings, "reports"), bank, settings
        self._thread = ThreadPoolExecutor(1, "reports")
        self._jobs: dict[str, Future[str | None]] = {}  # each ends with what went wrong
        self._process: subprocess.Popen[bytes] | None = None

    def make(self, live: Timeline, named: Sequence[str]) -> None:
        if self.status(live.name)["state"] in ("none", "failed"):
            self._jobs[live.name] = self._thread.submit(self._run, live, named)

    def status(self, name: str) -> dict[str, str]:
        if (job := self._jobs.get(name)) and not job.done():
            return {"state": "working"}
        if job and (problem := job.result()):
            return {"state": "failed", "problem": problem}
        if Place(self.out, name).output(".html").exists():
            return {"state": "ready", "url": f"meetings/{quote(name)}"}
        return {"state": "none"}

    def delete(self, name: str) -> Future[None]:
        """Its outputs, corrections and voiceprints, and its part in the index."""
        if (job := self._jobs.pop(name, None)) and not job.cancel() and not job.done():
            self._stop()
        if not job and not self._files(name):
            (done := Future[None]()).set_result(None)
            return done
        return self._thread.submit(self._delete, name)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._stop()

    def _run(self, live: Timeline, named: Sequence[str]) -> str | None:
        command = [sys.executable, "-P", "-m", "gpuspk.live.offline"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as self._process:
            said = self._process.communicate(pickle.dumps((self._bank, self.out, self._settings, live, named)))[0]
        if self._process.returncode:
            return said.decode(errors="replace") or f"It stopped with the status {self._process.returncode}."
        return None

    def _stop(self) -> None:
        if self._process:
            self._process.kill()

    def _files(self, name: str) -> list[Path]:
        """Not a user's own files, nor those of a meeting whose name begins with this one's."""
        place, named = Place(self.out, name), f"{glob.escape(name)}.*"
        record = load_record(place)
        endings = {*ALWAYS, *COPIES, CORRECTIONS, SHARED, *(record.outputs if record else ())}
        outputs = [path for path in self.out.glob(named) if path.name[len(name) :].partition(EDITED)[0] in endings]
        return outputs + [path for path in (self.out / STATE).glob(named) if path.stem == name]

    def _delete(self, name: str) -> None:
        for path in self._files(name):
            path.unlink()
        if self.out.exists():
            write_summary(Bank(self._bank), self.out, always=True)
