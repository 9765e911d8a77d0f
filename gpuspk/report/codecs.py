"""Which recordings browsers play in full, and at the right moment after a seek."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import soundfile

from gpuspk.io.audio.decoders import open_container, open_tracks
from gpuspk.io.paths import native

WAV_SUBTYPES = frozenset({"PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ALAW", "ULAW"})
# By suffix: FFmpeg's demuxer, then its codecs. Bare AAC is left out, since it has no index to seek by.
CONTAINERS = {
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "mp3"),
    ".webm": ("matroska", "opus", "vorbis"),
    **dict.fromkeys((".oga", ".ogg", ".opus"), ("ogg", "opus", "vorbis")),
    **dict.fromkeys((".m4a", ".m4b", ".m4v", ".mov", ".mp4"), ("mov", "aac")),
}
FRAME_BYTES = 1441  # of the longest MP3 frame
PLACES, PACKETS = 6, 40  # an MP3's bit rate is looked at in so many places, for so many packets each


def browsers_play(path: Path) -> bool:
    tracks = open_tracks(path)
    if [track.channels for track in tracks] not in ([1], [2]):
        return False
    if path.suffix.lower() in (".wav", ".wave"):
        with suppress(soundfile.SoundFileError), soundfile.SoundFile(native(path)) as wav:
            plain = wav.format in ("WAV", "WAVEX") and wav.endian != "BIG" and wav.subtype in WAV_SUBTYPES
            return plain and wav.frames / wav.samplerate == tracks[0].seconds  # a crash leaves the header short
    if path.suffix.lower() not in CONTAINERS:
        return False
    demuxer, *codecs = CONTAINERS[path.suffix.lower()]
    with open_container(path) as container:
        codec = container.streams.audio[0].codec_context.codec.canonical_name
        indexed = bool(container.duration)  # what a browser recorded states no length
        if not (indexed and container.format.name.startswith(demuxer) and codec in codecs):
            return False
        return codec != "mp3" or _has_constant_bit_rate(path, container)


def _has_constant_bit_rate(path: Path, container: Any) -> bool:
    """Browsers take a time in an MP3 for a share of its bytes."""
    import av

    def packets(opened: Any) -> list[Any]:
        return [packet for packet in islice(opened.demux(audio=0), PACKETS) if packet.size]

    try:
        found = packets(container)
        with path.open("rb") as file:
            start = file.seek(max(0, found[0].pos - FRAME_BYTES))
            if re.search(b"Xing|VBRI", file.read(found[0].pos - start)):  # an encoder's word for a variable rate
                return False
        for place in range(1, PLACES):
            skip = found[0].pos + (container.size - found[0].pos) * place // PLACES
            with path.open("rb") as file, av.open(file, "r", "mp3", {"skip_initial_bytes": str(skip)}) as rest:
                found += packets(rest)[1:-1]
    except av.FFmpegError, IndexError:
        return False
    sizes = [packet.size for packet in found]
    return max(sizes) - min(sizes) <= 1  # a byte of padding
