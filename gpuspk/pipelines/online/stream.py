"""The cheap half of listening: from a stream's ticks to decisions, and to a timeline that is revised."""

from collections.abc import Iterable, Sequence
from itertools import count
from math import exp
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.constants import RATE, UNKNOWN
from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Turn
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online.clustering import NOBODY, Move, Moves
from gpuspk.models.diarization.online.diarizer import OnlineDiarizer
from gpuspk.models.segmentation.vad import TICK
from gpuspk.pipelines.online.front_end import FrontEnd, Tick, embed
from gpuspk.pipelines.online.gallery import Gallery
from gpuspk.pipelines.online.history import SILENCE, History, Revision, revise, seconds
from gpuspk.pipelines.online.voices import Called, VoiceLabels

LOOK_AHEAD = 7  # ticks; with a stride, and the tick that the speech detector needs, a second
OVERLAP, SECOND = 0.5, 0.65  # the chance from which two are taken to talk, and from which the second is shown


class Decision(NamedTuple):
    """Who talks during a tenth of a second."""

    start: float
    end: float
    speaker: str | None  # a name; `unknown-N`; `unknown` for a newcomer not yet told from others; None for silence
    confidence: float


class Decided(NamedTuple):
    """What has become final."""

    decisions: list[Decision]  # one for each tick
    overlap: list[Decision]  # one for each tick in which a second person talks

    def add_to(self, turns: list[Turn]) -> None:
        """Extend a timeline as first decided. It goes tick by tick, so that no rounding depends on the pieces."""
        others = {second.start: second for second in self.overlap}
        for first in self.decisions:
            talkers = (own for own in (first, others.get(first.start)) if own)
            new = [Turn(start, end, speaker, sure) for start, end, speaker, sure in talkers if speaker]
            revise(turns, Revision(first.start, new))


class _Talker(NamedTuple):
    voice: int = SILENCE
    chance: float = 1.0


class Stream:
    """Its speakers are the labels of `VoiceLabels`. `push_together` gives it audio."""

    def __init__(self, gallery: Gallery, first_number: int = 1) -> None:
        settings, self.gallery = gallery.settings, gallery
        self.front_end = FrontEnd(gallery)
        clustering = Clustering(gallery.embedder.scoring.calibration, settings.voice.split)
        self._diarizer = OnlineDiarizer(clustering, gallery.voices.sums.shape[1])
        self._labels, self._history = VoiceLabels(gallery, count(first_number)), History()
        self._version = gallery.version
        self._pause = int(min(settings.naming.pause * RATE / TICK + 1e-6, LOOK_AHEAD))
        self._last, self._silent = _Talker(), 0  # the last talker that is final, and the ticks of silence since

    def decide(self, ticks: Iterable[Tick], last: bool = False) -> Decided:
        """Take the next ticks, once they are embedded."""
        self._follow_gallery()
        decided = Decided([], [])
        for tick in ticks:
            self._diarizer.hear(tick.spectrum)
            if tick.heard:
                self._follow(self._diarizer.add(tick.segment, *tick.heard))
            if self._diarizer.ticks % 2:  # a stride's last tick is judged with the next stride
                self._settle(self._diarizer.ticks - LOOK_AHEAD, decided)
        if last:
            self._settle(self._diarizer.ticks, decided)
        return decided

    def now(self) -> tuple[Decision | None, Decision | None]:
        """The newest decision, which may yet change, and that on a second talker. A short pause holds a talker."""
        newest = self._diarizer.ticks - 1
        if newest < len(self._history):
            return None, None
        spoken = [tick for tick in range(max(newest - self._pause, 0), newest + 1) if self._diarizer.is_speech(tick)]
        first, second = self._talkers(spoken[-1:])[0] if spoken else (_Talker(), _Talker())
        return self._decision(newest, first), None if second.voice == SILENCE else self._decision(newest, second)

    def revision(self) -> Revision:
        """The timeline from where it differs from that of the last call."""
        self._follow_gallery()
        return self._history.revision(self._labels.called)

    def call(self, label: str, person: str) -> None:
        """Give the turns of an `unknown-N`, past and to come, to the enrolled person of this id."""
        for voice in [voice for voice, own in self._labels.numbered.items() if own == label]:
            self._labels.given[voice], self._labels.called[voice] = person, Called(person)
            self._history.move([Move(None, voice, voice)])

    def voiceprints(self) -> dict[str, list[float]]:
        """Of the voices that have been given a number."""
        clustering, numbered = self._diarizer.clustering, self._labels.numbered
        rows = zip(clustering.ids, clustering.voices.voiceprints.tolist(), strict=True)
        return {numbered[voice]: row for voice, row in rows if voice in numbered}

    def _follow(self, moves: Moves) -> None:
        if moves.segments:
            self._history.move([*(Move(None, *pair) for pair in moves.merged.items()), *moves.segments])
            self._last = self._last._replace(voice=moves.merged.get(self._last.voice, self._last.voice))
            self._labels.merge(moves.merged)
            self._name()

    def _name(self) -> None:
        clustering = self._diarizer.clustering
        if clustering.ids:
            self._history.move(
                Move(None, voice, voice) for voice in self._labels.update(clustering.ids, clustering.voices)
            )

    @torch.inference_mode()
    def _follow_gallery(self) -> None:
        """What someone who has been removed has said stays theirs, whoever their voice is taken for from now on."""
        if self._version == self.gallery.version:
            return
        self._version, labels, people = self.gallery.version, self._labels, {*self.gallery.ids}
        for voice in self._diarizer.clustering.ids:
            if not is_unknown(label := labels.called[voice].label) and label not in people:
                labels.called[past := SILENCE - 1 - len(labels.called)] = labels.called[voice]
                labels.given.pop(voice, None)
                self._history.move([Move(None, voice, past)])
        self._name()

    def _settle(self, end: int, decided: Decided) -> None:
        """Make the ticks before `end` final. A short pause goes to the talker before it."""
        ticks, is_speech = range(len(self._history), end), self._diarizer.is_speech
        talkers = iter(self._talkers([*filter(is_speech, ticks)]))
        for tick in ticks:
            first = second = _Talker()
            if is_speech(tick):
                first, second = next(talkers)
                self._last, self._silent = first, 0
            else:
                self._silent += 1
                if any(map(is_speech, range(tick, min(tick + self._pause - self._silent + 2, self._diarizer.ticks)))):
                    first = self._last
            self._history.append((first.voice, second.voice), (first.chance, second.chance))
            decided.decisions.append(self._decision(tick, first))
            if second.voice != SILENCE:
                decided.overlap.append(self._decision(tick, second))

    def _talkers(self, ticks: Sequence[int]) -> list[tuple[_Talker, _Talker]]:
        """For ticks of speech: the likeliest label's likeliest voice, and the next one's if two people talk."""
        ids, found = [*self._diarizer.clustering.ids, NOBODY], []
        for tick, chances in zip(ticks, self._diarizer.chances(ticks) if ticks else (), strict=True):
            totals: dict[str, _Talker] = {}
            for chance, voice in sorted(zip(chances, ids, strict=True), reverse=True):
                own = totals.get(label := self._labels.called[voice].label, _Talker(voice, 0.0))
                totals[label] = _Talker(own.voice, own.chance + chance)
            overlap = 1 / (1 + exp(-self._diarizer.overlap(tick)))
            if overlap > OVERLAP and len({*totals} - {UNKNOWN}) > 1:  # two at once sound like nobody
                del totals[UNKNOWN]
            first = totals.pop(max(totals, key=lambda label: totals[label].chance))
            others, second = [talker for label, talker in totals.items() if label != UNKNOWN], _Talker()
            if others and overlap > OVERLAP:
                voice, chance = max(others, key=lambda talker: talker.chance)
                if (chance := overlap * chance / max(sum(talker.chance for talker in others), 1e-30)) > SECOND:
                    second = _Talker(voice, chance)
            found.append((first, second))
        return found

    def _decision(self, tick: int, talker: _Talker) -> Decision:
        if talker.voice == SILENCE:
            return Decision(seconds(tick), seconds(tick + 1), None, 1.0)
        label, chance = self._labels.called[talker.voice]
        return Decision(seconds(tick), seconds(tick + 1), label, round(talker.chance * chance, 2))


@torch.inference_mode()
def push_together(streams: Sequence[Stream], samples: Sequence[Tensor], last: bool = False) -> list[Decided]:
    """Give each of the streams of one gallery its next float32 samples, on the CPU."""
    ticks = [stream.front_end.push(own, last) for stream, own in zip(streams, samples, strict=True)]
    embed(streams[0].gallery, (tick for own in ticks for tick in own))
    return [stream.decide(own, last) for stream, own in zip(streams, ticks, strict=True)]
