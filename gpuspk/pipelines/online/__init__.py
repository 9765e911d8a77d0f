"""Decide who is talking from past audio and less than a second ahead: `online=true`, and the live page."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead
from gpuspk.errors import UserError
from gpuspk.io.audio import Resampler
from gpuspk.io.audio.memory import memory_track
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.sources import Recording
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.memory import shrinking, shrunk_sizes
from gpuspk.pipelines.online.gallery import Gallery
from gpuspk.pipelines.online.history import revise
from gpuspk.pipelines.online.stream import Decision, Stream, push_together
from gpuspk.settings import DEFAULTS, Settings

PIECE = 60  # seconds that go through the networks at once, at most
WILD = 2.0**15  # a larger sample is damage on any scale, and counts as silence


class Listener:
    """Push samples, get decisions. How the audio is cut into pieces changes nothing."""

    def __init__(self, bank: GivenBank, settings: Settings = DEFAULTS, attendees: Sequence[str] | None = None) -> None:
        self._bank = open_bank(bank)
        self._gallery = Gallery(self._bank, replace(settings, online=True), attendees)
        self._stream, self._samples = Stream(self._gallery), 0
        self._rate, self._resampler = RATE, Resampler(RATE)
        self._first: list[Turn] = []
        self._revised: list[Turn] = []

    def push(self, samples: Tensor | np.ndarray | tuple[Tensor | np.ndarray, int]) -> list[Decision]:
        """Take one channel of float samples at 16 kHz, or `(samples, rate)`. Returns the decisions that are final."""
        given, rate = samples if isinstance(samples, tuple) else (samples, RATE)
        track = memory_track((given := given if isinstance(given, Tensor) else np.asarray(given), rate))
        if track.channels != 1 or not (track.floats or isinstance(samples, tuple)):
            raise UserError(f"Expected one channel of floats, but found {given.dtype} {tuple(given.shape)}.")
        if rate != self._rate:
            if self._samples:
                raise UserError(f"The rate is {rate}, but it must be the same in every push.")
            self._rate, self._resampler = rate, Resampler(rate)
        pieces = (
            np.where(abs(own[0]) <= WILD, own[0], 0) for own in track.chunks(PIECE * track.rate, lambda note: None)
        )
        return [decision for piece in pieces for decision in self._push(self._resampler.push(piece))]

    def flush(self) -> list[Decision]:
        """The remaining decisions, once the audio has ended."""
        rest, self._resampler = self._resampler.push(torch.zeros(0), last=True), Resampler(self._rate)
        return self._push(rest, last=True)

    @property
    def now(self) -> Decision | None:
        """The newest decision, which may yet change. It holds a talker through a short pause."""
        newest = self._stream.now()[0]
        return newest and self._named(newest)

    def reload(self) -> None:
        """Listen for the people who are in the bank now."""
        self._bank.reload()
        self._gallery.update()

    def timeline(self, name: str = "live", revised: bool = False) -> Timeline:
        """All that is final so far, with any second talker: as first decided, or `revised` by all that came since."""
        if revised:
            revise(self._revised, self._stream.revision())
        turns = tuple(sorted(self._revised if revised else self._first))
        labels = {turn.speaker for turn in turns}
        voiceprints = {label: values for label, values in self._stream.voiceprints().items() if label in labels}
        whole = Timeline(name, self._samples / RATE, turns, voiceprints=voiceprints, models=self._gallery.models)
        return whole.renamed(self._gallery.names)

    def _push(self, samples: Tensor, last: bool = False) -> list[Decision]:
        self._samples += len(samples)
        (decided,) = push_together([self._stream], [samples], last)
        decided.add_to(self._first)
        return [*map(self._named, decided.decisions)]

    def _named(self, decision: Decision) -> Decision:
        return decision._replace(speaker=self._gallery.names.get(decision.speaker or "", decision.speaker))


@shrinking
def listen(bank: Bank, recording: Recording, settings: Settings, attendees: Sequence[str] | None = None) -> Timeline:
    """A `Listener` on a file."""
    audio = recording.open()
    listener = Listener(bank, settings, attendees)
    for block in ahead(audio.mono_blocks(shrunk_sizes(settings).sizes.block_seconds)):
        listener.push(block)
    listener.flush()
    timeline = listener.timeline(recording.name)
    return replace(timeline, source=recording.file, notes=tuple(audio.notes))
