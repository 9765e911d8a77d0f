"""The bank and the meetings of one server. All of their work runs on one thread, in the order it was asked for."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.bank.photos import small_photo
from gpuspk.io.paths import MANIFEST
from gpuspk.io.results import write_results
from gpuspk.live.audio import Capture
from gpuspk.live.guarded import NotFound
from gpuspk.live.meeting import LiveMeeting, Reply
from gpuspk.live.meetings import Meetings
from gpuspk.live.reports import Reports
from gpuspk.models.pretrained import settled
from gpuspk.pipelines.enroll.people import enroll_samples
from gpuspk.pipelines.online.gallery import Gallery
from gpuspk.pipelines.online.stream import push_together
from gpuspk.settings import Settings


@dataclass
class _Audio:
    """A message that waits to be heard."""

    meeting: LiveMeeting
    socket: object
    data: bytes
    replies: list[Reply] = field(default_factory=list)
    error: Exception | None = None


class Hub:
    def __init__(self, bank: Bank, settings: Settings) -> None:
        self.bank, self.settings = bank, settled(replace(settings, online=True))
        self._stamp = self._bank_stamp()
        bank.reload()
        self._gallery = Gallery(bank, self.settings)  # loads the models, and refuses bad settings, before anyone comes
        self.meetings, self.reports = Meetings(self._gallery), Reports(bank.path, self.settings)
        self._thread = ThreadPoolExecutor(1, "engine")
        self._waiting: deque[_Audio] = deque()

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def later(self, work: Callable[..., object], *arguments: Any) -> None:
        """`run`, for a task that may have been cancelled, and so cannot wait."""
        self._thread.submit(work, *arguments)

    async def hear(self, meeting: LiveMeeting, socket: object, data: bytes) -> list[Reply]:
        """Answer an audio message. All that have come while the thread was busy go through the networks together."""
        self._waiting.append(audio := _Audio(meeting, socket, data))
        await self.run(self._hear_waiting)
        if audio.error:
            raise audio.error
        return audio.replies

    def close(self) -> None:
        self._thread.shutdown()
        self.meetings.close()
        self.reports.close()

    def follow_bank(self) -> str:
        """Pass on to every meeting what has changed in the bank. Returns a text that changes with the bank."""
        if (stamp := self._bank_stamp()) != self._stamp:
            self.bank.reload()
            self._gallery.update()
            self._stamp = stamp
            for meeting in self.meetings.held.values():
                meeting.follow_bank()
        return stamp

    def meeting(self, key: str) -> LiveMeeting:
        self.follow_bank()
        return self.meetings.get(key)

    def speaker(self, key: str) -> Speaker:
        self.follow_bank()
        for speaker in self.bank.speakers:
            if speaker.id == key:
                return speaker
        raise NotFound("The bank has no such person. They may have been removed.")

    def describe_bank(self) -> Reply:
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

    def describe(self, meeting: LiveMeeting) -> Reply:
        return meeting.state() | {"report": self.reports.status(meeting.name)}

    def changes(self, key: str | None) -> Reply:
        """Values that differ once the bank, the list of meetings or the meeting `key` does."""
        meeting, folder = self.meetings.held.get(key or ""), self.meetings.folder
        return {
            "bank": self.follow_bank(),
            "meetings": [folder.is_dir() and folder.stat().st_mtime, sorted(self.meetings.held)],
            "meeting": meeting and [repr(meeting.facts), self.reports.status(meeting.name)],
        }

    def edit(self, key: str, name: str | None, photo: bytes | None) -> None:
        """Neither is changed if either is refused."""
        image = None if photo is None else small_photo(photo)
        if name is not None:
            self.bank.rename(self.speaker(key).name, name)
        if image:
            self.bank.add(self.speaker(key).name, [], image)
        self.follow_bank()

    def remove(self, key: str) -> None:
        self.bank.remove(self.speaker(key).name)
        self.follow_bank()

    def enrol(self, name: str, samples: Tensor, origin: str, photo: bytes | None) -> Reply:
        enrolled = enroll_samples(self.bank, name, samples, origin, photo, self.settings)
        self.follow_bank()
        return {
            "id": self.bank.get(enrolled.name).id,
            "name": enrolled.name,
            "speech_seconds": enrolled.speech_seconds,
            "warnings": list(enrolled.warnings),
        }

    def name_voice(self, key: str, voice: str, name: str, photo: bytes | None) -> Reply:
        meeting = self.meeting(key)
        enrolled = self.enrol(name, meeting.speech_of(voice), f"{voice} of the live meeting {meeting.name}", photo)
        meeting.call(voice, enrolled["id"])
        return enrolled

    def add_noise(self, capture: Capture) -> Reply:
        if capture.seconds < 1 or not capture.samples.any():
            raise UserError("The recording is too short or empty. Check the microphone and record a few seconds.")
        if capture.speech_seconds > capture.seconds / 10:
            raise UserError("Somebody talked in the recording. Record the room again while everyone keeps quiet.")
        self.bank.add_noise(capture.samples, "the live page")
        self.follow_bank()
        return {"seconds": capture.seconds}

    def end(self, meeting: LiveMeeting) -> list[Reply]:
        """End a meeting, and have the report of its stored audio made, unless there is one."""
        replies, timeline = meeting.end(), meeting.timeline()
        if timeline.source and timeline.duration:
            named = [speaker.name for speaker in self.bank.speakers if speaker.id in meeting.facts.named]
            self.reports.make(timeline, named)
        return replies

    def result(self, key: str, suffix: str) -> bytes:
        """The meeting so far, as the file that `identify` would write."""
        timeline = self.meeting(key).timeline()
        with TemporaryDirectory() as folder:
            write_results(timeline, Path(folder), self.settings)
            return Path(folder, f"{timeline.name}.{suffix}").read_bytes()

    def _bank_stamp(self) -> str:
        """Every change to a bank puts a new manifest in place."""
        status = (self.bank.path / MANIFEST).stat()
        return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"

    def _hear_waiting(self) -> None:
        waiting, taken = [self._waiting.popleft() for _ in range(len(self._waiting))], []
        try:
            for audio in waiting:
                try:
                    self.follow_bank()
                    audio.meeting.check(audio.socket)
                    taken.append((audio, audio.meeting.take(audio.data)))
                except (UserError, OSError) as error:
                    audio.error = error
            if taken:
                found = push_together([audio.meeting.stream for audio, _ in taken], [own for _, own in taken])
                for (audio, _), decided in zip(taken, found, strict=True):
                    audio.replies = audio.meeting.answer(decided)
        except Exception as error:  # each socket that waits must hear of it
            for audio in waiting:
                audio.error = error
