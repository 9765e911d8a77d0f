"""What a page plays: the recording itself or, where browsers cannot play that, one channel of it beside the page."""

import os
from pathlib import Path

import soundfile

from gpuspk.constants import RATE
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.paths import LISTEN_ENDING, atomic, is_meeting, native
from gpuspk.io.sources import Source
from gpuspk.report.codecs import browsers_play

BLOCK_SECONDS = 10


def playable(source: Source, report: Path) -> Path:
    """The audio for the meeting whose report is `report`. A copy bears the date of its newest source."""
    copy = report.with_suffix(LISTEN_ENDING)
    named = source.arrays[0].paths if isinstance(source, Meeting) else source.files()
    files = [source.path, *named]
    if not all(map(Path.exists, files)) or (is_meeting(source.path) and not named):
        return copy if copy.exists() else source.path
    date = max(file.stat().st_mtime_ns for file in files)
    if copy.exists() and copy.stat().st_mtime_ns == date:
        return copy
    if not named and browsers_play(source.path):
        if copy.exists() and not copy.samefile(source.path):
            copy.unlink(missing_ok=True)
        return source.path
    with atomic(copy) as temporary:
        with soundfile.SoundFile(native(temporary), "w", RATE, 1, "PCM_16") as file:
            for block in source.mono_blocks(BLOCK_SECONDS):
                file.write(block.clamp(-1, 1).numpy())
        os.utime(temporary, ns=(date, date))
    return copy
