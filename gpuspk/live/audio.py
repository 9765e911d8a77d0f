"""Audio on its way through the live server: off the wire, into an enrolment, held for naming, stored on request."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from os import SEEK_END
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE, UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.audio import Resampler
from gpuspk.io.audio.cleaning import LOUDEST
from gpuspk.io.names import is_unknown
from gpuspk.io.paths import atomic
from gpuspk.io.timeline import Turn
from gpuspk.models.segmentation.vad import CHUNK, SpeechDetector

FORMATS = {"f32": ("<f4", 1), "s16": ("<i2", 32768)}  # sample type, full scale
RATES = range(8_000, 192_001)
PIECE_BYTES = 1 << 20
HEADER = struct.Struct("<4sI8sIHHIIHH4sI")  # of a WAV file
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

    def __init__(self, seconds: float, voices: int, first: int = 0) -> None:
        self._most_bytes, self._most_voices = 2 * round(seconds * RATE), voices
        self._unsorted = bytearray()
        self._first = first  # the sample with which `_unsorted` starts
        self.voices: dict[str, bytearray] = {}

    def hear(self, pcm: bytes) -> None:
        self._unsorted += pcm

    def sort(self, turns: Sequence[Turn], end: float) -> None:
        """Give what was heard up to the time `end` to the unknown voices that talk alone in it, and drop the rest.

        `turns` are in the order of their ends.
        """
        count = max(0, min(round(end * RATE) - self._first, len(self._unsorted) // 2))
        samples, talkers, spans = np.frombuffer(self._unsorted[: 2 * count], np.int16), np.zeros(count, np.int8), []
        for turn in turns[bisect_right(turns, self._first / RATE, key=lambda turn: turn.end) :]:
            span = slice(*(max(0, round(time * RATE) - self._first) for time in (turn.start, turn.end)))
            talkers[span] += 1
            if is_unknown(turn.speaker) and turn.speaker != UNKNOWN:  # a plain `unknown` may be several people
                spans.append((turn.speaker, span))
        for voice, span in spans:
            if pcm := samples[span][talkers[span] == 1].tobytes():
                held = self.voices[voice] = self.voices.pop(voice, bytearray())
                held += pcm
                del held[: -self._most_bytes]
                if len(self.voices) > self._most_voices:
                    del self.voices[next(iter(self.voices))]
        del self._unsorted[: 2 * count]
        self._first += count


class Recording:
    """A WAV file in meeting time that is whole after every write. What was not stored is silence."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, pcm: bytes, first: int) -> None:
        """Store `pcm`, which starts at the meeting's sample `first`. The file is made if it is not there."""
        if not self.path.exists():
            with atomic(self.path) as temporary:
                temporary.write_bytes(_header(0))
        if pcm:
            with self.path.open("r+b") as file:
                file.seek(HEADER.size + 2 * first)
                file.write(pcm)
                size = file.seek(0, SEEK_END) - HEADER.size
                file.seek(0)
                file.write(_header(size))

    def snapshot(self) -> Iterator[bytes]:
        """The file as it is now, piece by piece, however it grows meanwhile."""
        size = self.path.stat().st_size

        def pieces() -> Iterator[bytes]:
            yield _header(size - HEADER.size)
            with self.path.open("rb") as file:
                file.seek(HEADER.size)
                while piece := file.read(min(PIECE_BYTES, size - file.tell())):
                    yield piece

        return pieces()


def _header(size: int) -> bytes:
    """For `size` bytes of 16-bit mono samples. The `wave` module cannot go on with a file."""
    return HEADER.pack(b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size)
