"""Recordings of any kind, as blocks of float32 samples at `RATE`, in flat memory."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, tee, zip_longest
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk import limits
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.arguments import Paths, path_list
from gpuspk.io.audio.cleaning import Chunks, mix_down, remove_offset, repair_floats
from gpuspk.io.audio.decoders import Note, Track, open_tracks
from gpuspk.io.audio.memory import Samples, is_samples, memory_track
from gpuspk.io.paths import atomic, printable

CHUNK_SECONDS = 2  # files are decoded and repaired in chunks of one size, so the block size changes no sample
_warn_once = cache(logging.getLogger(__name__).warning)


class Resampler:
    """From `rate` to `RATE`, piece by piece and without seams."""

    def __init__(self, rate: float, channels: int = 1) -> None:
        self.stream = None
        if rate != RATE:
            import soxr

            self.stream = soxr.ResampleStream(rate, RATE, channels)

    def push(self, samples: Tensor | np.ndarray, last: bool = False) -> Tensor:
        """(n,) or (channels, n) in, the same out. The filter holds some samples back until the `last` piece."""
        data = np.asarray(samples, np.float32)
        if self.stream:
            data = self.stream.resample_chunk(np.ascontiguousarray(data.T), last).T
        return torch.from_numpy(np.require(data, requirements=["C", "W"]))


@dataclass(frozen=True)
class Part:
    """A file that is mixed down to one channel, whose first sample lies `offset` seconds into the whole."""

    path: Path
    offset: float = 0.0


class Audio:
    """The channels of one or more files, and of all their tracks, joined in order. It can be read many times."""

    def __init__(self, sounds: Sequence[Path | Part | Samples], channels: Sequence[int] | None = None) -> None:
        opened = [_tracks(sound) for sound in sounds]
        tracks, paths = [*chain(*opened)], [own[0].path for own in opened]
        places = [(index, channel) for index, track in enumerate(tracks) for channel in range(track.channels)]
        called = str(paths[0]) + (f" and {len(paths) - 1} more files" if len(paths) > 1 else "")
        if channels is not None:
            if not channels or not all(0 <= channel < len(places) for channel in channels):
                raise UserError(
                    f"{called}: `channels` is {list(channels)}, but the audio has {len(places)} channels. "
                    f"Count them from 0 to {len(places) - 1}."
                )
            places = [places[channel] for channel in channels]
        if len(places) > limits.CHANNELS:
            raise UserError(f"{called}: {len(places)} channels, and the limit is {limits.CHANNELS}. Keep fewer.")
        ordered = sorted(set(places))
        used = sorted({index for index, _ in places})
        self._parts = [(tracks[index], [channel for own, channel in ordered if own == index]) for index in used]
        self._order = None if places == ordered else [ordered.index(place) for place in places]
        self.paths = tuple(paths)
        self.channels = len(places)
        self.native_rate = min(track.rate for track, _ in self._parts)
        self.seconds = max(track.seconds for track, _ in self._parts)  # by the headers: an estimate
        self.notes: list[str] = []  # what had to be repaired; complete once the audio has been read

    @property
    def bandwidth(self) -> float:
        """The frequency in hertz above which the source can hold nothing: 4,000 for 8 kHz audio."""
        return min(self.native_rate, RATE) / 2

    def blocks(self, seconds: float, offset: float = 0.0) -> Iterator[Tensor]:
        """(channels, n) blocks, all but the last of `round(seconds * RATE)` samples.

        The audio begins `offset` seconds into the first block; if that is negative, its start is dropped.
        """
        return self._each([self._decoded(*part) for part in self._parts], seconds, offset)

    def mono_blocks(self, seconds: float) -> Iterator[Tensor]:
        """(n,) blocks of all channels mixed, such that a silent or inverted one does no harm."""
        return self._mixed([self._decoded(*part) for part in self._parts], seconds)

    def both_blocks(self, seconds: float) -> Iterator[tuple[Tensor, Tensor]]:
        """`mono_blocks` and `blocks` side by side, from one decoding."""
        first, second = zip(*(tee(self._decoded(*part)) for part in self._parts), strict=True)
        return zip(self._mixed(first, seconds), self._each(second, seconds), strict=True)

    def _each(self, decoded: Sequence[Chunks], seconds: float, offset: float = 0.0) -> Iterator[Tensor]:
        parts = zip(decoded, self._parts, strict=True)
        chunks = _join([_resampled(own, track.rate, len(channels)) for own, (track, channels) in parts])
        if self._order:
            chunks = (chunk[self._order] for chunk in chunks)
        return map(torch.from_numpy, _reblock(_shift(chunks, round(offset * RATE), self.channels), seconds))

    def _mixed(self, decoded: Sequence[Chunks], seconds: float) -> Iterator[Tensor]:
        parts = zip(decoded, self._parts, strict=True)
        chunks = mix_down(_join([_resampled(mix_down(own), track.rate, 1) for own, (track, _) in parts]))
        return (torch.from_numpy(block[0]) for block in _reblock(chunks, seconds))

    def _decoded(self, track: Track, channels: list[int]) -> Chunks:
        note = partial(self._note, track.path)
        chunks = track.chunks(CHUNK_SECONDS * track.rate, note)
        if len(channels) < track.channels:
            chunks = (chunk[channels] for chunk in chunks)
        yield from remove_offset(repair_floats(chunks, note) if track.floats else chunks, track.rate)

    def _note(self, path: Path, text: str) -> None:
        if (note := f"{printable(path.name)}: {text}") not in self.notes:
            self.notes.append(note)
            _warn_once("%s: %s", printable(path), text)


def _tracks(sound: Path | Part | Samples) -> list[Track]:
    if not isinstance(sound, Part):
        return [memory_track(sound)] if isinstance(sound, tuple) else open_tracks(sound)
    audio = Audio([sound.path])

    def chunks(size: int, note: Note) -> Chunks:
        mixed = (block.numpy()[None] for block in audio.mono_blocks(CHUNK_SECONDS))
        yield from _reblock(_shift(mixed, round(sound.offset * RATE), 1), size / RATE)
        for text in audio.notes:
            note(text.removeprefix(f"{printable(sound.path.name)}: "))

    return [Track(sound.path, RATE, 1, max(0.0, audio.seconds + sound.offset), chunks)]


def _resampled(chunks: Chunks, rate: int, channels: int) -> Chunks:
    resampler = Resampler(rate, channels)
    for chunk in chunks:
        yield resampler.push(chunk).numpy() if resampler.stream else chunk
    yield resampler.push(np.empty((channels, 0)), last=True).numpy()


def _reblock(chunks: Iterable[np.ndarray], seconds: float) -> Chunks:
    """The same samples in fresh blocks of one length, but for the last."""
    size, held = max(1, round(seconds * RATE)), 0
    pending: list[np.ndarray] = []
    for chunk in chunks:
        while held + chunk.shape[1] >= size:
            yield np.concatenate([*pending, chunk[:, : size - held]], axis=1)
            chunk, pending, held = chunk[:, size - held :], [], 0
        pending.append(chunk)
        held += chunk.shape[1]
    if held:
        yield np.concatenate(pending, axis=1)


def _shift(chunks: Chunks, samples: int, channels: int) -> Chunks:
    """Delay by some samples of silence, or drop as many if they are negative."""
    yield np.broadcast_to(np.float32(0), (channels, max(samples, 0)))
    for chunk in chunks:
        yield chunk[:, max(-samples, 0) :]
        samples += chunk.shape[1]


def _join(streams: list[Chunks]) -> Chunks:
    """Stack the channels of streams. One that ends early goes on as silence."""
    if len(streams) == 1:
        return streams[0]
    firsts = [next(stream) for stream in streams]
    blocks = [_reblock(chain([first], stream), CHUNK_SECONDS) for first, stream in zip(firsts, streams, strict=True)]
    return map(np.concatenate, in_step(blocks, [len(first) for first in firsts]))


def in_step(streams: Sequence[Iterable[np.ndarray]], channels: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """One (channels, n) block of each stream at a time, padded with silence to the longest."""
    for found in zip_longest(*streams):
        blocks = [np.empty((c, 0), np.float32) if b is None else b for b, c in zip(found, channels, strict=True)]
        size = max(block.shape[1] for block in blocks)
        yield [b if b.shape[1] == size else np.pad(b, ((0, 0), (0, size - b.shape[1]))) for b in blocks]


def open_audio(paths: Paths | Samples, channels: Sequence[int] | None = None) -> Audio:
    """Open a file, files whose channels are joined, or `(samples, rate)`. `channels` picks some, from 0."""
    return Audio([paths] if is_samples(paths) else path_list(paths), channels)  # type: ignore[arg-type]


def read_audio(path: str | PathLike | Samples) -> Tensor:
    """A whole recording as one channel, (n,)."""
    return torch.cat([torch.empty(0), *open_audio(path).mono_blocks(60)])


def write_audio(path: Path, samples: Tensor, subtype: str | None = None) -> None:
    """Write (n,) or (channels, n) atomically, in the format of the suffix. A WAV holds exact floats by default."""
    import soundfile

    subtype = subtype or ("FLOAT" if path.suffix.lower() == ".wav" else None)
    # In memory, since libsndfile does not say why a file could not be written: a full disk has to be an OSError.
    soundfile.write(encoded := io.BytesIO(), samples.detach().cpu().numpy().T, RATE, subtype, format=path.suffix[1:])
    with atomic(path) as temporary:
        temporary.write_bytes(encoded.getbuffer())
