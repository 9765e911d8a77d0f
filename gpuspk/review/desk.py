"""What the review server does with an output folder. It holds no results: other programs may change them meanwhile."""

from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import quote

from gpuspk.batch.records import all_records
from gpuspk.batch.refresh import name_voice
from gpuspk.batch.result import Result
from gpuspk.batch.summary import write_summary
from gpuspk.io.bank import Bank
from gpuspk.io.paths import printable
from gpuspk.io.timeline import Timeline
from gpuspk.live.guarded import NotFound
from gpuspk.report.index import read_index
from gpuspk.report.listening import playable
from gpuspk.report.page import render_report, room, source_of, voice_cards, who_said_what, who_talked
from gpuspk.report.render import render
from gpuspk.review.actions import Action, describe, perform
from gpuspk.review.reading import shared_page, source_path, transcript_of, whole_timeline
from gpuspk.review.writer import Writer
from gpuspk.settings import Settings


class Desk:
    def __init__(self, bank: Path, out: Path, settings: Settings) -> None:
        self._bank, self._out, self._settings = Bank(bank).path, out, settings
        self.keys = self._find_keys()
        self._naming = Lock()
        self.writer = Writer(lambda key: self._result(key).refresh())

    def index_page(self) -> str:
        self.writer.flush()
        bank = Bank(self._bank)
        index = write_summary(bank, self._out, always=True)
        assert index
        data = read_index(index)
        for meeting in data["meetings"]:
            meeting["url"] = _address("meetings", meeting["name"])
        for voice in data["voices"]:
            voice["recording"] = _recording(voice["meeting"])
        return render("review/index.html", served=True, data=data, voices=data["voices"], enrolled=_enrolled(bank))

    def meeting_page(self, key: str) -> str:
        result = self._result(key)
        self.writer.now(key)  # an RTTM file that was edited by hand becomes a correction
        timeline = whole_timeline(result)
        data = self._state(key, result, timeline) | {"key": key, "room": room(timeline), "recording": _recording(key)}
        share = _address("api/share", key)
        return render_report(timeline, data, "review/meeting.html", served=True, index="/", share=share)

    def shared_page(self, key: str) -> str:
        return shared_page(self._result(key))

    def audio(self, key: str) -> Path:
        result = self._result(key)
        source = source_of(source_path(result))
        if not source or not (audio := playable(source, result.place.output(".html"))).is_file():
            raise NotFound("The recording is no longer where it was identified.")
        return audio

    def state(self, key: str) -> dict[str, Any]:
        result = self._result(key)
        return self._state(key, result, result.timeline())

    def correct(self, key: str, action: Action) -> dict[str, Any]:
        correction = perform(action, result := self._result(key))
        return self._changed(key, result) | {"id": correction.id}

    def undo(self, key: str, correction: str) -> dict[str, Any]:
        (result := self._result(key)).undo(correction)
        return self._changed(key, result)

    def name_voice(self, key: str, voice: str, name: str) -> dict[str, Any]:
        with self._naming:
            result = self._result(key)
            person = name_voice(result.bank, self._out, result.place.key, voice, name, self._settings)
        meetings = sum(person.name in record.talk for record in all_records(self._out).values())
        return {"name": person.name, "meetings": meetings, "warnings": [*map(printable, person.warnings)]}

    def _changed(self, key: str, result: Result) -> dict[str, Any]:
        """The part of the state that is quick to make."""
        self.writer.later(key)
        return who_talked(result.timeline(), result.bank)

    def _state(self, key: str, result: Result, timeline: Timeline) -> dict[str, Any]:
        return who_said_what(timeline, result.bank, transcript_of(result, timeline)) | {
            "voices": render("voices.html", served=True, voices=voice_cards(timeline)),
            "enrolled": _enrolled(result.bank),
            "corrections": [*map(describe, result.corrections())],
            "problem": self.writer.problems.get(key),
        }

    def _find_keys(self) -> dict[str, str]:
        """By the text that a page knows each as."""
        return {printable(key): key for key in all_records(self._out)}

    def _result(self, key: str) -> Result:
        if key not in self.keys:
            self.keys = self._find_keys()
        if key not in self.keys:
            raise NotFound("There is no such meeting. It may have been moved; go back to the index.")
        return Result(Bank(self._bank), self._out, self.keys[key])


def _address(kind: str, key: str) -> str:
    return f"/{kind}/{quote(key)}"


def _recording(key: str) -> dict[str, str]:
    return {"name": key, "url": _address("api/audio", key)}


def _enrolled(bank: Bank) -> list[str]:
    return [speaker.name for speaker in bank.speakers]
