"""The meetings in the server's folder, of which the latest few are also in memory."""

import logging
import secrets
from datetime import datetime
from pathlib import Path
from typing import Any

from gpuspk.batch.causes import explain
from gpuspk.errors import UserError
from gpuspk.io.paths import is_junk, printable
from gpuspk.live.guarded import NotFound
from gpuspk.live.journal import ENDING, Facts, Journal
from gpuspk.live.meeting import LiveMeeting
from gpuspk.pipelines.online.gallery import Gallery

log = logging.getLogger(__name__)


class Meetings:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._most = gallery, gallery.settings.live.meetings
        self.folder = Path(gallery.settings.live.recordings)
        self.held: dict[str, LiveMeeting] = {}  # by id, the one used longest ago first
        self._heads: dict[Path, Facts | None] = {}  # each journal's first line, if it can be read

    def start(self) -> LiveMeeting:
        facts = Facts(secrets.token_hex(8), datetime.now().astimezone(), self._gallery.models)
        path = self.folder / f"{facts.started:%Y-%m-%d-%H%M%S}-{facts.id[:4]}{ENDING}"
        return self._hold(LiveMeeting(self._gallery, path, facts, []))

    def get(self, key: str) -> LiveMeeting:
        if key in self.held:
            return self._hold(self.held.pop(key))
        for path, facts in self._stored():
            if facts.id == key:
                return self._hold(LiveMeeting(self._gallery, path, *Journal(path).read()))
        raise NotFound("The server has no such meeting. It may have been deleted; start a new one.")

    def listed(self) -> list[dict[str, Any]]:
        """The newest first."""
        known = {facts.id: (facts, path.name.removesuffix(ENDING)) for path, facts in self._stored()}
        known |= {key: (meeting.facts, meeting.name) for key, meeting in self.held.items()}
        rows = sorted(known.values(), key=lambda row: -row[0].started.timestamp())
        return [{"id": facts.id, "name": printable(name), "started": facts.started} for facts, name in rows]

    def delete(self, key: str) -> LiveMeeting:
        if (meeting := self.get(key)).socket:
            raise UserError("This meeting is being listened to. Pause it first.")
        for path in (meeting.recording.path, meeting.journal.path):
            if path.exists():
                path.unlink()
        return self.held.pop(key)

    def close(self) -> None:
        for meeting in self.held.values():
            meeting.close()

    def _hold(self, meeting: LiveMeeting) -> LiveMeeting:
        """An idle meeting makes way: one that has heard nothing if there is one, and an unsaved one last of all."""
        if len(self.held) >= self._most and (idle := [other for other in self.held.values() if not other.socket]):
            leaving = min(idle, key=lambda other: ("timeline" in other.problems, other.facts.samples > 0))
            self.held.pop(leaving.facts.id).close()
        self.held[meeting.facts.id] = meeting
        return meeting

    def _stored(self) -> list[tuple[Path, Facts]]:
        paths = [path for path in self.folder.glob(f"*{ENDING}") if not is_junk(path)]
        for path in {*paths} - {*self._heads}:
            try:
                self._heads[path] = Journal(path).read(first_line=True)[0]
            except (UserError, OSError) as error:
                self._heads[path] = None
                log.warning("A meeting is not listed. %s", explain(error))
        return [(path, facts) for path in paths if (facts := self._heads[path])]
