"""What a page plays: the recording itself or, where browsers cannot play that, one channel of it beside the page."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import soundfile
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.io.audio.decoders import open_tracks
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.paths import LISTEN_ENDING, atomic
from gpuspk.io.sources import Source
from gpuspk.report.render import relative_url

PLAYED = frozenset(".aac .flac .m4a .m4b .m4v .mov .mp3 .mp4 .oga .ogg .opus .wav .wave .webm".split())  # noqa: SIM905
BLOCK_SECONDS = 10


def recording(source: Source, report: Path, page: Path) -> dict[str, Any]:
    """The name and addresses of the audio for the meeting whose report is `report`, as `page` needs them.

    The first address holds when the page and the audio move together, the second when the page moves alone.
    """
    copy = report.with_suffix(LISTEN_ENDING)
    played = source.path
    if isinstance(source, Meeting):
        played = _keep_copy(copy, [played, *source.arrays[0].paths], source.mono_blocks(BLOCK_SECONDS))
    elif played.suffix.lower() not in PLAYED or [track.channels for track in open_tracks(played)] not in ([1], [2]):
        played = _keep_copy(copy, [played], source.mono_blocks(BLOCK_SECONDS))
    return {"name": played.name, "urls": [relative_url(played, page), played.resolve().as_uri()]}


def _keep_copy(copy: Path, sources: list[Path], blocks: Iterator[Tensor]) -> Path:
    """Write `blocks`, unless the copy bears the date of its newest source."""
    date = max(source.stat().st_mtime_ns for source in sources)
    if not (copy.exists() and copy.stat().st_mtime_ns == date):
        with atomic(copy) as temporary:
            with soundfile.SoundFile(bytes(temporary), "w", RATE, 1, "PCM_16") as file:
                for block in blocks:
                    file.write(block.clamp(-1, 1).numpy())
            os.utime(temporary, ns=(date, date))
    return copy
