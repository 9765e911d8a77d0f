"""From a file's bytes to chunks of samples at the file's own rate: libsndfile for PCM, FFmpeg for the rest."""

import io
import re
import struct
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.audio.clock import Shifts, StreamClock
from gpuspk.io.paths import file_size, native
from gpuspk.io.stamps import file_stamp

Note = Callable[[str], None]
SOUNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"NIST", b"FORM", b".snd")
# Playlists are left out: they would make FFmpeg open other files and addresses.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,loas,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,"
    "ogg,w64,wav,wtv,wv"
)
REMEDY = "Check that it plays, and export it again as WAV or FLAC."
OPUS_RATES = (8_000, 12_000, 16_000, 24_000)  # below 48 kHz, at which FFmpeg decodes all Opus

warnings.filterwarnings("ignore", ".*'ignore_length'", module=__name__)  # only WAV's demuxer takes this option
_recent: deque[tuple[list[Any], Shifts]] = deque(maxlen=256)  # by file stamp, of the files that were decoded last


@dataclass(frozen=True)
class Track:
    """One stream of one file. `chunks(frames, note)` yields float32 (channels, n), with n at most `frames`."""

    path: Path
    rate: int
    channels: int
    seconds: float  # by the header: an estimate
    chunks: Callable[[int, Note], Iterator[np.ndarray]]
    floats: bool = False  # whether samples are stored as floats, and so may be NaN or on any scale


def open_tracks(path: Path) -> list[Track]:
    """The audio tracks of a file, whose kind is told from its content."""
    if not file_size(path):
        raise UserError(f"{path} is empty (0 bytes), so it is not audio. Copy or export it again.")
    tracks = _soundfile_tracks(path) or _container_tracks(path)
    low, high = limits.SAMPLE_RATES
    if odd := [track.rate for track in tracks if not low <= track.rate <= high]:
        raise UserError(f"{path} has a rate of {odd[0]:,} Hz; {low:,} to {high:,} are taken. Resample it to 16 kHz.")
    return tracks


def clock_shifts(path: Path) -> Shifts:
    """Where a player's clock parts from the count of the first track's samples. Free for a file that was just read."""
    stamp = file_stamp(path)
    if (known := next((shifts for own, shifts in [*_recent] if own == stamp), None)) is not None:
        return known
    if _soundfile_tracks(path):
        return []
    with open_container(path) as container:
        clock = StreamClock(container)
        for stream in container.streams.audio[:1]:
            for frame in _frames(stream, lambda _: None):
                clock.place(frame)
    return clock.shifts


def _soundfile_tracks(path: Path) -> list[Track]:
    """The one track of a file that libsndfile reads in full, or nothing."""
    import soundfile

    sequential = _sequential_file()
    with path.open("rb", buffering=0) as file:
        magic = file.read(4)
        if magic not in SOUNDFILE_MAGIC:
            return []
        start, stated, held = _wav_extent(file) if magic in (b"RIFF", b"RF64") else (0, 0, 0)
    try:
        with sequential(native(path)) as sound:
            raw = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
            frames = sound.frames
        whole = held > stated and soundfile.check_format("RAW", raw["subtype"]) and "ADPCM" not in raw["subtype"]
        if whole:
            with _Tail(path, start) as tail, sequential(tail, format="RAW", endian="LITTLE", **raw) as sound:
                frames = sound.frames
    except soundfile.SoundFileError:
        return []
    rate = raw["samplerate"]
    if (held > stated and not whole) or frames > 2**60:
        return []

    def chunks(size: int, note: Note) -> Iterator[np.ndarray]:
        if whole:
            note(f"its header understates its length, as after a crash. All {frames / rate:.1f} s were read.")
        elif held < stated < 0x7FFF0000:  # larger sizes are what a recorder writes until it knows better
            note(f"it is cut short: {1 - held / stated:.0%} of the audio that its header promises is missing.")
        with ExitStack() as stack:
            if whole:
                sound = sequential(stack.enter_context(_Tail(path, start)), format="RAW", endian="LITTLE", **raw)
            else:
                sound = sequential(native(path))
            yield from _read(path, stack.enter_context(sound), size)

    return [Track(path, rate, raw["channels"], frames / rate, chunks, raw["subtype"] in ("FLOAT", "DOUBLE"))]


def _read(path: Path, sound: Any, size: int) -> Iterator[np.ndarray]:
    """16-bit audio is read as it is stored, then scaled and transposed in cache-sized tiles."""
    import soundfile

    short = sound.subtype == "PCM_16"
    buffer = np.empty((size, sound.channels), np.int16 if short else np.float32)
    tile = max(2**15 // sound.channels, 512) if sound.channels > 1 else size
    try:
        while len(data := sound.read(size, out=buffer)):
            chunk = np.empty(data.shape[::-1], np.float32)
            for first in range(0, len(data), tile):
                chunk[:, first : first + tile] = data[first : first + tile].T
            yield np.multiply(chunk, 2**-15, out=chunk) if short else chunk
    except soundfile.SoundFileError as error:
        raise UserError(f"{path} is damaged ({error}). {REMEDY}") from None


@cache
def _sequential_file() -> type:
    """A `SoundFile` that does not seek after every read, which is slow and upsets decoders."""
    import soundfile

    class Sequential(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False

    return Sequential


class _Tail(io.FileIO):
    """A file from byte `start` on."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self.start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(offset + self.start * (whence == io.SEEK_SET), whence) - self.start

    def tell(self) -> int:
        return super().tell() - self.start


def _wav_extent(file: BinaryIO) -> tuple[int, int, int]:
    """Where a WAV's samples start, the bytes that its header states, and the bytes that are there.

    What follows the stated samples is audio too, unless it is a chunk that fits the file or an ID3 tag.
    """
    end, position, long_size = file.seek(0, io.SEEK_END), 12, None
    for _ in range(1000):
        file.seek(position)
        name, size, _, data_size = struct.unpack("<4sIQQ", file.read(24).ljust(24, b"\0"))
        position += 8
        if name == b"ds64":
            long_size = data_size
        if name == b"data":
            stated = size if long_size is None else long_size
            file.seek(min(after := position + stated, end))
            rest = file.read(9).removeprefix(b"\0" * (stated % 2)).ljust(8, b"\0")
            chunk = re.match(rb"[\w ]{4}", rest) and after + 8 + int.from_bytes(rest[4:8], "little") <= end
            tag = rest.startswith((b"ID3", b"TAG"))
            return position, stated, stated if chunk or tag or 0 <= end - after < 8 else end - position
        if (position := position + size + size % 2) >= end:
            break
    return 0, 0, 0


def open_container(path: Path) -> Any:
    import av

    options = {"protocol_whitelist": "file", "format_whitelist": DEMUXERS, "ignore_length": "1"}
    try:
        return av.open(f"file:{path.absolute()}", container_options=options)
    except av.FFmpegError:
        raise UserError(f"{path} is not audio in a known format, or it is damaged. {REMEDY}") from None


def _container_tracks(path: Path) -> list[Track]:
    with open_container(path) as container:
        seconds = container.duration / 1e6 if container.duration else _seconds_by_packets(container)
        tracks = [
            Track(path, _rate(codec), codec.channels, seconds, partial(_decode, path, stream.index), floats)
            for stream in container.streams.audio
            if (codec := stream.codec_context) and codec.sample_rate and codec.channels
            for floats in [codec.name.startswith("pcm_f")]
        ]
    if not tracks:
        raise UserError(f"{path} has no audio track that can be decoded. {REMEDY}")
    return tracks


def _rate(codec: Any) -> int:
    """For Opus, the rate that it was made from, by its header: that tells a telephone's band."""
    stated = int.from_bytes((codec.extradata or b"")[12:16], "little") if codec.name.endswith("opus") else 0
    return stated if stated in OPUS_RATES else codec.sample_rate


def _seconds_by_packets(container: Any) -> float:
    """The length of a file that states none, as browsers record them."""
    import av

    end = 0.0
    with suppress(av.FFmpegError):
        for packet in container.demux():
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
    return max(0.0, end - (container.start_time or 0) / 1e6)


def _frames(stream: Any, note: Note) -> Iterator[Any]:
    """A stream's decoded frames. A packet that does not decode is passed over."""
    import av

    lost = 0
    try:
        for packet in stream.container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                lost += 1
    except av.FFmpegError:
        note("it is damaged, and was read only up to the damage.")
    if lost:
        note(f"{lost} of its packets could not be decoded, and count as silence.")


def _decode(path: Path, index: int, size: int, note: Note) -> Iterator[np.ndarray]:
    """One stream on its container's clock: a late start and gaps are silence, and a change of format is undone."""
    import av

    def arrays(frames: list[Any]) -> Iterator[np.ndarray]:
        return (frame.to_ndarray().reshape(-1, layout.nb_channels).T.copy() for frame in frames)

    with open_container(path) as container:
        stream = container.streams[index]
        rate, layout = _rate(stream.codec_context), stream.codec_context.layout
        fresh = partial(av.AudioResampler, "flt", layout, rate, frame_size=size)
        converter, clock = fresh(), StreamClock(container)
        for frame in _frames(stream, note):
            if (gap := clock.place(frame)) < 0:
                continue
            if silent := round(gap * rate):
                yield from arrays(converter.resample(None))
                converter = fresh()
                for first in range(0, silent, size):
                    yield np.zeros((layout.nb_channels, min(size, silent - first)), np.float32)
            try:
                ready = converter.resample(frame)
            except ValueError:
                ready, converter = converter.resample(None), fresh()
                ready += converter.resample(frame)
            if ready:
                yield from arrays(ready)
        yield from arrays(converter.resample(None))
        if index == container.streams.audio[0].index:
            _recent.append((file_stamp(path), clock.shifts))
        now, stated = clock.now, float((stream.duration or 0) * stream.time_base)
        if stated - now > 1 and stream.codec_context.name in ("flac", "alac", "aac") and container.format.name != "aac":
            note(f"it is cut short: {now:.1f} s of the {stated:.1f} s that its header promises were there.")
