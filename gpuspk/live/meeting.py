"""One meeting: its timeline, which outlives connections and the server, and the stream that adds to it."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.batch.causes import explain
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.names import is_unknown, name_key
from gpuspk.io.paths import printable
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.live.audio import Decoder, Recording, UnknownSpeech, from_pcm, to_pcm
from gpuspk.live.journal import ENDING, Facts, Journal
from gpuspk.pipelines.numbering import number_of
from gpuspk.pipelines.online.gallery import Gallery
from gpuspk.pipelines.online.history import Revision, revise
from gpuspk.pipelines.online.stream import Decided, Decision, Stream, push_together

log = logging.getLogger(__name__)

LONGEST_HOURS = 24
PAUSE_SECONDS = 1.1  # of silence, after which the last word has been decided
SAVE_SECONDS = 2  # of audio between two lines of the journal
SORT_SECONDS = 15  # for which audio waits before it is given to an unknown voice, since its turns may be revised

Reply = dict[str, Any]


class LiveMeeting:
    """Methods that a socket calls return the messages for it; docs/live.md describes them.

    The speaker of a turn is a person's id, or `unknown-N`. Names are put on as it leaves.
    """

    def __init__(self, gallery: Gallery, path: Path, facts: Facts, turns: list[Turn]) -> None:
        self.facts, self.name = facts, path.name.removesuffix(ENDING)
        self.journal, self.recording = Journal(path), Recording(path.with_name(f"{self.name}.wav"))
        self.socket: object | None = None  # the one that may send audio
        self.problems: dict[str, str] = {}  # why its audio or its timeline is not on disk
        self._gallery, self._turns = gallery, turns
        self._stream: Stream | None = None
        self._decoder: Decoder | None = None
        self._offset = facts.samples / RATE  # the meeting's time at which the stream began
        self._saved, self._changed_from = facts.samples, self._offset
        live = gallery.settings.live
        self._unknown = UnknownSpeech(live.unknown_seconds, live.unknown_voices, facts.samples)
        self._names: dict[str, str] = {}
        self.follow_bank()

    @property
    def stream(self) -> Stream:
        if not self._stream:
            numbered = max((number_of(turn.speaker) for turn in self._turns), default=0)
            self._stream = Stream(self._gallery, numbered + 1)
        return self._stream

    def connect(self, socket: object, decoder: Decoder) -> list[Reply]:
        self.check(self.socket)
        if not self._decoder or self._decoder.format != decoder.format:
            self._decoder = decoder
        self.socket, self._bank_changed = socket, False
        return [self.state()]

    def check(self, socket: object) -> None:
        """Refuse what this socket sends, unless it has the meeting."""
        if self.facts.ended:
            raise UserError(f"The meeting {self.name} has ended. Start a new one.")
        if self.socket is not socket:
            raise UserError("Another window or client has taken this meeting over.")

    def leave(self, socket: object) -> None:
        if self.socket is socket:
            self.socket = None
            self.save()

    def take(self, data: bytes) -> Tensor:
        """The samples of an audio message, for `stream`. `answer` follows."""
        assert self._decoder
        if self.facts.samples > LONGEST_HOURS * 3600 * RATE:
            raise UserError(f"The meeting {self.name} has reached {LONGEST_HOURS} hours. Start a new one.")
        self.facts.received += len(data)
        return self._keep(self._decoder.push(data))

    def answer(self, decided: Decided) -> list[Reply]:
        before = [self.state()] if self._bank_changed else []
        self._bank_changed = False
        return [*before, self._report(decided)]

    def pause(self) -> list[Reply]:
        """Bring the decisions up to the last word, without ending the meeting."""
        report = self._report(*push_together([self.stream], [self._keep(torch.zeros(round(PAUSE_SECONDS * RATE)))]))
        self.save()
        return [report, {"type": "paused"}]

    def end(self) -> list[Reply]:
        replies, self.facts.ended = self.close(), True
        self.save()
        return [*replies, self.state()]

    def close(self) -> list[Reply]:
        """Decide what is left, and save. To go on, the meeting must be read from its journal."""
        replies = []
        if self._decoder:
            replies.append(self._report(*push_together([self.stream], [self._keep(self._decoder.flush())], True)))
        if self._decoder or "timeline" in self.problems:
            self.save()
        self._stream = self._decoder = None
        return replies

    def keep_audio(self, on: bool) -> list[Reply]:
        self.facts.keep_audio = on and not self.facts.ended
        self.problems.pop("audio", None)
        self._store(b"")
        self.save()
        return [self.state()]

    def save(self) -> None:
        """A meeting that has heard nothing leaves no file."""
        self._saved = self.facts.samples
        self._unknown.sort(self._turns, self._saved / RATE - SORT_SECONDS)
        try:
            if self.facts.samples or self.recording.path.exists():
                self.journal.write(self.facts, self._turns, self._changed_from)
            self._changed_from = self._saved / RATE
            self.problems.pop("timeline", None)
        except OSError as error:
            self._failed("timeline", "The timeline is not being saved: download it before the server stops.", error)

    def follow_bank(self) -> None:
        """Past turns take people's new names, and keep those of the removed."""
        before = {**self.facts.people}
        self._call_by_name(before)
        self._bank_changed = True
        if self._stream:
            self._revise()
        if self.facts.people != before:
            self.save()

    def speech_of(self, voice: str) -> Tensor:
        """What is held of an unknown voice."""
        self._unknown.sort(self._turns, self._turns[-1].end if self._turns else 0)
        if voice not in self._unknown.voices:
            raise UserError(f"No audio of {voice} is held. Let them talk again, or enrol them.")
        return from_pcm(self._unknown.voices[voice])

    def call(self, voice: str, person: str) -> None:
        """Give an unknown voice's turns, past and to come, to the person as whom it was enrolled."""
        turns = [replace(turn, speaker=person) if turn.speaker == voice else turn for turn in self._turns]
        self._apply(Revision(0.0, turns))
        if self._stream:
            self._stream.call(voice, person)
        del self._unknown.voices[voice]
        self.facts.named = [*dict.fromkeys([*self.facts.named, person])]
        self.follow_bank()
        self.save()

    def timeline(self) -> Timeline:
        source = self.recording.path.absolute() if self.recording.path.exists() else None
        turns, duration = tuple(sorted(self._turns)), self.facts.samples / RATE
        return Timeline(self.name, duration, turns, source, models=self.facts.models).renamed(self._names)

    def state(self) -> Reply:
        return {
            "type": "meeting",
            "id": self.facts.id,
            "name": self.name,
            "started": self.facts.started.isoformat(),
            "duration": self.facts.samples / RATE,
            "turns": [self._row(turn) for turn in sorted(self._turns)],
            "has_audio": self.recording.path.exists(),
            "ended": self.facts.ended,
            **self._storage(),
        }

    def _keep(self, samples: Tensor) -> Tensor:
        self._store(pcm := to_pcm(samples))
        self._unknown.hear(pcm)
        self.facts.samples += len(samples)
        return samples

    def _store(self, pcm: bytes) -> None:
        try:
            if self.facts.keep_audio:
                self.recording.write(pcm, self.facts.samples)
        except OSError as error:
            self.facts.keep_audio = False
            self._failed("audio", "Audio is not being stored.", error)

    def _failed(self, what: str, outcome: str, error: OSError) -> None:
        if what not in self.problems:
            log.warning("%s: %s %s", self.name, outcome, explain(error))
        self.problems[what] = printable(f"{outcome} {self.journal.path.parent}: {error.strerror}.")

    def _storage(self) -> Reply:
        problem = " ".join(self.problems.values()) or None
        return {"received": self.facts.received, "keep_audio": self.facts.keep_audio, "problem": problem}

    def _report(self, decided: Decided) -> Reply:
        start, turns = self._revise()
        if self.facts.samples - self._saved >= SAVE_SECONDS * RATE or (self.facts.samples and not self._saved):
            self.save()
        now, also = self.stream.now()
        labels = {own.speaker for own in (*decided.decisions, *decided.overlap, now, also) if own and own.speaker}
        self._call_by_name(labels - {*self._names})
        return {
            "type": "decisions",
            "heard": self.facts.samples / RATE,
            "decisions": [self._row(decision, self._offset) for decision in decided.decisions],
            "now": now and self._row(now, self._offset),
            "overlap": [self._row(decision, self._offset) for decision in decided.overlap],
            "also": also and self._row(also, self._offset),
            "revision": {"from": start, "turns": [self._row(turn) for turn in turns]},
            **self._storage(),
        }

    def _revise(self) -> Revision:
        """Take over what is new in the stream's timeline."""

        def later(time: float) -> float:
            return round(time + self._offset, 4)

        start, turns = self.stream.revision()
        turns = [Turn(later(turn.start), later(turn.end), turn.speaker, turn.confidence) for turn in turns]
        self._apply(revision := Revision(later(start), turns))
        return revision

    def _apply(self, revision: Revision) -> None:
        revise(self._turns, revision)
        self._changed_from = min(self._changed_from, revision.start)
        self._call_by_name({turn.speaker for turn in revision.turns} - {*self._names})

    def _call_by_name(self, labels: Iterable[str]) -> None:
        """Look these labels up. Someone removed is told from a namesake by `(removed)`."""
        if not (ids := [label for label in labels if not is_unknown(label)]):
            return
        people, names, enrolled = self.facts.people, self._gallery.names, {*self._gallery.ids}
        people |= {person: names[person] for person in ids if person in names}
        taken = {name_key(names[person]) for person in enrolled}
        for person, name in people.items():
            if person not in enrolled:
                while name_key(name) in taken:
                    name += " (removed)"
                taken.add(name_key(name))
            self._names[person] = name

    def _row(self, stretch: Turn | Decision, offset: float = 0.0) -> Reply:
        return {
            "start": round(stretch.start + offset, 4),
            "end": round(stretch.end + offset, 4),
            "speaker": self._names.get(stretch.speaker or "", stretch.speaker),
            "confidence": round(stretch.confidence, 4),
        }
