"""What tells that a source has changed, whether it lies in files or in memory."""

import hashlib

from gpuspk.io.meeting.load import Meeting
from gpuspk.io.sources import Source
from gpuspk.io.stamps import file_stamp


def source_stamp(source: Source) -> object:
    """The stamps of its files, or a checksum of its samples."""
    if not any(part.samples for part in (source.arrays if isinstance(source, Meeting) else [source])):
        return [*map(file_stamp, [source.path, *source.files()])]
    digest = hashlib.sha256()
    for audio in source.audio if isinstance(source, Meeting) else [source.open()]:
        for block in audio.blocks(10):
            digest.update(block.numpy().tobytes())
    return digest.hexdigest()
