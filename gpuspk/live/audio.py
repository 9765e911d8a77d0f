"""Audio on its way through the live server: off the wire, into an enrolment, held for naming, stored on request."""

import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.audio import Resampler
from gpuspk.io.audio.cleaning import LOUDEST
from gpuspk.models.segmentation.vad import CHUNK, SpeechDetector

FORMATS = {"f32": ("<f4", 1), "s16": ("<i2", 32768)}  # sample type, full scale
RATES = range(8_000, 192_001)
PIECE_BYTES = 1 << 20
ENROLMENT_SECONDS = 300  # the longest recording of one enrolment


class Decoder:
    """Bytes of mono audio, cut anywhere, to samples at `RATE`."""

    def __init__(self, rate: str, kind: str) -> None:
        if not (rate.isdecimal() and len(rate) < 7 and int(rate) in RATES):
            raise UserError(f"Give the sample rate as ?rate=N, between {RATES[0]} and {RATES[-1]}.")
        if kind not in FORMATS:
            raise UserError(f"The sample format is unknown. Use {' or '.join(f'format={key}' for key in FORMATS)}.")
        self.format = (rate, kind)
        self._type, self._scale = np.dtype(FORMATS[kind][0]), FORMATS[kind][1]
        self._resampler = Resampler(int(rate))
        self._rest = b""

    def push(self, data: bytes) -> Tensor:
        data = self._rest + data
        count = len(data) // self._type.itemsize
        self._rest = data[count * self._type.itemsize :]
        return self._resampler.push(_to_float(np.frombuffer(data, self._type, count), self._scale))

    def flush(self) -> Tensor:
        return self._resampler.push(torch.empty(0), last=True)


def _to_float(samples: np.ndarray, scale: float) -> Tensor:
    """Samples that are no numbers, or far past full scale, must not spoil the state of what they pass through."""
    return torch.from_numpy(samples / np.float32(scale)).nan_to_num_(0, 0, 0).clamp_(-LOUDEST, LOUDEST)


def to_pcm(samples: Tensor) -> bytes:
    return (samples * 32768).round_().clamp_(-32768, 32767).short().numpy().tobytes()


def from_pcm(data: bytearray) -> Tensor:
    return _to_float(np.frombuffer(data, np.int16), 32768)


class Capture:
    """A recording for the bank, which counts the speech in it as it grows."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._detector = SpeechDetector(device)
        self._pcm = bytearray()
        self.speech_seconds = 0.0

    @property
    def seconds(self) -> float:
        return len(self._pcm) / 2 / RATE

    @property
    def samples(self) -> Tensor:
        return from_pcm(self._pcm)

    def push(self, samples: Tensor) -> None:
        samples = samples[: ENROLMENT_SECONDS * RATE - len(self._pcm) // 2]
        self._pcm += to_pcm(samples)
        self.speech_seconds += int((self._detector.push(samples.to(self._device)) > 0).sum()) * CHUNK / RATE


class UnknownSpeech:
    """The latest `seconds` of each of the latest `voices` unknown voices, in memory only."""

    def __init__(self, seconds: float, voices: int) -> None:
        self._most_bytes, self._most_voices = 2 * round(seconds * RATE), voices
        self._undecided = bytearray()
        self._first = 0  # the sample with which `_undecided` starts
        self.voices: dict[str, bytearray] = {}

    def hear(self, pcm: bytes) -> None:
        self._undecided += pcm

    def settle(self, end: float, voice: str | None) -> None:
        """Give what was heard up to the time `end` to `voice`, or drop it."""
        size = min(2 * (round(end * RATE) - self._first), len(self._undecided))
        if voice:
            held = self.voices[voice] = self.voices.pop(voice, bytearray())
            held += self._undecided[:size]
            del held[: -self._most_bytes]
            if len(self.voices) > self._most_voices:
                del self.voices[next(iter(self.voices))]
        del self._undecided[:size]
        self._first += size // 2


class Recording:
    """A WAV file in meeting time that is whole after every write. What was not stored is silence."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb", buffering=0)
        self._wave = wave.open(self._file, "wb")  # noqa: SIM115
        self._wave.setparams((1, 2, RATE, 0, "NONE", ""))
        self._wave.writeframes(b"")

    def write(self, pcm: bytes, first: int) -> None:
        """Store `pcm`, which starts at the meeting's sample `first`."""
        while gap := first - self._wave.tell():
            self._wave.writeframes(bytes(2 * min(gap, 60 * RATE)))
        self._wave.writeframes(pcm)

    def snapshot(self) -> Iterator[bytes]:
        """The file as it is now, piece by piece, however it grows meanwhile."""
        size = self._file.tell()
        with self.path.open("rb") as file:
            header = file.read(PIECE_BYTES)

        def pieces() -> Iterator[bytes]:
            yield header
            with self.path.open("rb") as file:
                file.seek(len(header))
                while piece := file.read(min(PIECE_BYTES, size - file.tell())):
                    yield piece

        return pieces()

    def close(self) -> None:
        with self._file:
            self._wave.close()
