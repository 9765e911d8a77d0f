"""Decide who is talking from past audio and less than a second ahead: `online=true`, and the live page."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead, upload
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.sources import Recording
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.segmentation.vad import CLEAR_SPEECH, HOP
from gpuspk.models.speaker.frames import PATCH, VadFrameStream
from gpuspk.pipelines.online.voices import Guess, OnlineVoices
from gpuspk.settings import DEFAULTS, Settings
from gpuspk.settings.voice import FEATURES

TICK = PATCH * HOP  # samples per decision
STRIDE = 2 * TICK  # samples that are heard at once
LOOK_AHEAD = 7  # ticks; with a stride, and the tick that the speech detector needs, a second


class Decision(NamedTuple):
    """Who talks during a tenth of a second."""

    start: float
    end: float
    speaker: str | None  # a name; `unknown-N`; `unknown` for a newcomer not yet told from others; None for silence
    confidence: float


@dataclass
class _Tick:
    index: int
    guess: Guess | None = None  # shared by the ticks of a chunk, and revised as more is heard


class _Speech(NamedTuple):
    samples: Tensor
    weights: Tensor


class Listener:
    """Push 16 kHz samples, get decisions. How the audio is cut into pieces changes nothing."""

    def __init__(self, bank: Bank, settings: Settings = DEFAULTS, attendees: Sequence[str] | None = None) -> None:
        if settings.method != "default":
            raise UserError("Listening live needs method=default. On a file, `method=paper online=true` works.")
        self._bank, self._settings, self._attendees = bank, settings, attendees
        self._pending = torch.zeros(0)
        self._samples = self._ticks = 0  # samples taken; ticks heard
        self._waiting: deque[_Tick] = deque()
        self._spoken: _Tick | None = None  # the last tick of speech
        self._half: tuple[_Tick, _Speech, bool] | None = None  # of a chunk: its tick, its sound, `resumed`
        self._turns: list[Turn] = []
        self._voices = OnlineVoices(replace(settings, online=True))
        self._voices.use(bank, bank.select(attendees))
        self._frames = VadFrameStream(FEATURES, self._voices.device)
        self._undecided = torch.zeros(0, device=self._voices.device)  # the samples from the next tick on

    @torch.inference_mode()
    def push(self, samples: Tensor | np.ndarray) -> list[Decision]:
        """Take one channel of float samples. Returns the decisions that are now final."""
        samples = torch.as_tensor(samples).cpu()
        if samples.ndim != 1 or not samples.is_floating_point():
            raise UserError(f"Expected one channel of floats, but found {samples.dtype} {tuple(samples.shape)}.")
        self._samples += len(samples)
        self._pending = torch.cat([self._pending, samples.float()])
        if not (whole := len(self._pending) // STRIDE * STRIDE):
            return []
        strides, self._pending = self._pending[:whole].view(-1, STRIDE), self._pending[whole:].clone()
        return [decision for stride in strides for decision in self._step(stride)]

    @torch.inference_mode()
    def flush(self) -> list[Decision]:
        """The remaining decisions, once the audio has ended."""
        return self._step(self._pending, last=True)

    @property
    def now(self) -> Decision | None:
        """The newest decision, which may yet change. It holds a talker through a short pause."""
        if not self._waiting:
            return None
        guess = self._spoken.guess if self._spoken and self._within_pause(self._ticks) else None
        return self._decision(_Tick(self._ticks - 1, guess), final=False)

    @torch.inference_mode()
    def reload(self) -> None:
        """Listen for the people who are in the bank now."""
        self._bank.reload()
        self._voices.use(self._bank, self._bank.select(self._attendees))

    def timeline(self, name: str = "live") -> Timeline:
        """All that is final so far."""
        models = {"segmenter": BUILTIN, "embedder": self._voices.embedder.name}
        return Timeline(
            name, self._samples / RATE, tuple(self._turns), voiceprints=self._voices.voiceprints(), models=models
        )

    def _step(self, samples: Tensor, last: bool = False) -> list[Decision]:
        samples = upload(samples.nan_to_num(0.0, 0.0, 0.0), self._voices.device)
        self._undecided = torch.cat([self._undecided, samples])
        odds = self._frames.push(samples[None], last)[1]
        weights, values = (odds[0] > CLEAR_SPEECH).float().clamp_min_(0.1), odds[0].tolist()
        for first in range(0, len(values) - PATCH + 1, PATCH):
            patch = slice(first, first + PATCH)
            self._waiting.append(tick := _Tick(self._ticks))
            self._ticks += 1
            if sum(values[patch]) / PATCH > self._settings.naming.speech_threshold:
                self._speak(tick, _Speech(self._undecided[:TICK], weights[patch]))
            self._undecided = self._undecided[TICK:]
        return [self._settle() for _ in range(len(self._waiting) - (0 if last else LOOK_AHEAD))]

    def _speak(self, tick: _Tick, speech: _Speech) -> None:
        """Two ticks of speech make a chunk. Until its second comes, the first goes with the speech before it."""
        before = self._spoken if self._within_pause(tick.index) else None
        if before:
            for later in self._waiting:
                later.guess = before.guess if later.index > before.index else later.guess
        if self._half and self._half[0].index == tick.index - 1:
            first, earlier, resumed = self._half
            first.guess = tick.guess = self._voices.push(
                *_Speech(*map(torch.cat, zip(earlier, speech, strict=True))), resumed
            )
            self._half = None
        else:
            self._half = tick, speech, not before or before.index < tick.index - 1
        self._spoken = tick

    def _within_pause(self, index: int) -> bool:
        """Whether speech at this tick goes on from the last."""
        longest = min(self._settings.naming.pause * RATE / TICK + 1e-6, LOOK_AHEAD)
        return self._spoken is not None and index - self._spoken.index - 1 <= longest

    def _decision(self, tick: _Tick, final: bool) -> Decision:
        start, end = tick.index * TICK / RATE, (tick.index + 1) * TICK / RATE
        if tick.guess is None:
            return Decision(start, end, None, 1.0)
        return Decision(start, end, self._voices.label(tick.guess.talker, final), tick.guess.chance)

    def _settle(self) -> Decision:
        start, end, speaker, chance = decision = self._decision(self._waiting.popleft(), final=True)
        if speaker is not None:
            if self._turns and (self._turns[-1].end, self._turns[-1].speaker) == (start, speaker):
                turn = self._turns.pop()
                chance += (turn.confidence - chance) * (start - turn.start) / (end - turn.start)
                start = turn.start
            self._turns.append(Turn(start, end, speaker, chance))
        return decision


def listen(bank: Bank, recording: Recording, settings: Settings, attendees: Sequence[str] | None = None) -> Timeline:
    """A `Listener` on a file."""
    audio = recording.open()
    listener = Listener(bank, settings, attendees)
    for block in ahead(audio.mono_blocks(settings.sizes.block_seconds)):
        listener.push(block)
    listener.flush()
    timeline = listener.timeline(recording.name)
    return replace(timeline, source=recording.file, notes=tuple(audio.notes))
