"""The bank and the meetings of one server. All of their work runs on one thread, in the order it was asked for."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.results import write_results
from gpuspk.live.audio import Capture
from gpuspk.live.guarded import NotFound
from gpuspk.live.meeting import LiveMeeting
from gpuspk.models.pretrained import settled
from gpuspk.pipelines.enroll.people import enroll_samples
from gpuspk.settings import Settings

LOOK_SECONDS = 3.0  # between looks at the bank, which another program may change during a meeting


class Hub:
    def __init__(self, bank: Bank, settings: Settings) -> None:
        self.bank, self.settings = bank, settled(replace(settings, online=True))
        self.meetings: dict[str, LiveMeeting] = {}
        self._thread = ThreadPoolExecutor(1, "engine")
        self._names = {speaker.id: speaker.name for speaker in bank.speakers}
        self._fingerprint = bank.fingerprint
        self._looked = time.monotonic()
        LiveMeeting(bank, self.settings)  # loads the models, and refuses bad settings, before anyone connects

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def close(self) -> None:
        self._thread.shutdown()
        for meeting in self.meetings.values():
            meeting.close()

    def follow_bank(self, at_once: bool = True) -> None:
        """Pass on to every meeting what has changed in the bank."""
        if not at_once and time.monotonic() < self._looked + LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        self.bank.reload()
        before, names = self._names, {speaker.id: speaker.name for speaker in self.bank.speakers}
        if (names, self.bank.fingerprint) == (before, self._fingerprint):
            return
        self._names, self._fingerprint = names, self.bank.fingerprint
        renamed = {name: names[key] for key, name in before.items() if names.get(key, name) != name}
        removed = [name for key, name in before.items() if key not in names]
        for meeting in self.meetings.values():
            meeting.follow_bank(renamed, removed)

    def start_meeting(self) -> LiveMeeting:
        self.follow_bank()
        if len(self.meetings) >= self.settings.live.meetings:
            idle = (meeting for meeting in self.meetings.values() if not meeting.socket)
            self.meetings.pop(min(idle, key=lambda meeting: meeting.heard > 0).id).close()
        meeting = LiveMeeting(self.bank, self.settings)
        self.meetings[meeting.id] = meeting
        return meeting

    def meeting(self, key: str) -> LiveMeeting:
        self.follow_bank()
        if key not in self.meetings:
            raise NotFound("The server has no such meeting. It may have been restarted; start a new one.")
        return self.meetings[key]

    def speaker(self, key: str) -> Speaker:
        self.follow_bank()
        for speaker in self.bank.speakers:
            if speaker.id == key:
                return speaker
        raise NotFound("The bank has no such person. They may have been removed; reload the page.")

    def list_meetings(self) -> list[dict[str, Any]]:
        newest_first = reversed(self.meetings.values())
        return [{"id": meeting.id, "name": meeting.name, "started": meeting.started} for meeting in newest_first]

    def describe_bank(self) -> dict[str, Any]:
        self.follow_bank()
        speakers = [
            {
                "id": speaker.id,
                "name": speaker.name,
                "seconds": speaker.seconds,
                "photo": speaker.photo and f"api/speakers/{speaker.id}/photo?{speaker.photo.stat().st_mtime_ns}",
            }
            for speaker in self.bank.speakers
        ]
        live = self.settings.live
        return {"speakers": speakers, "enrol_seconds": live.enrol_seconds, "noise_seconds": live.noise_seconds}

    def enrol(self, name: str, samples: Tensor, origin: str) -> dict[str, Any]:
        enrolled = enroll_samples(self.bank, name, samples, origin, settings=self.settings)
        self.follow_bank()
        return {
            "id": self.bank.get(enrolled.name).id,
            "name": enrolled.name,
            "speech_seconds": enrolled.speech_seconds,
            "warnings": list(enrolled.warnings),
        }

    def name_voice(self, key: str, voice: str, name: str) -> dict[str, Any]:
        meeting = self.meeting(key)
        enrolled = self.enrol(name, meeting.speech_of(voice), f"{voice} of the live meeting {meeting.name}")
        meeting.call(voice, enrolled["name"])
        return enrolled

    def add_noise(self, capture: Capture) -> dict[str, Any]:
        if capture.seconds < 1 or not capture.samples.any():
            raise UserError("The recording is too short or empty. Check the microphone and record a few seconds.")
        if capture.speech_seconds > capture.seconds / 10:
            raise UserError("Somebody talked in the recording. Record the room again while everyone keeps quiet.")
        self.bank.add_noise(capture.samples, "the live page")
        self.follow_bank()
        return {"seconds": capture.seconds}

    def result(self, key: str, suffix: str) -> bytes:
        """The meeting so far, as the file that `identify` would write."""
        timeline = self.meeting(key).timeline()
        with TemporaryDirectory() as folder:
            write_results(timeline, Path(folder), self.settings)
            return Path(folder, f"{timeline.name}.{suffix}").read_bytes()
