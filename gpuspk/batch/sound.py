"""Tell the same recording in another file, to which its corrections still apply, from another recording."""

from contextlib import closing, suppress
from itertools import islice

import numpy as np

from gpuspk.batch.records import pack, unpack
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.sources import Source

BLOCKS, BLOCK_SECONDS, FRAME = 3, 10, RATE // 4
SAME_LENGTH, ALIKE = 0.5, 0.9  # seconds that a codec may add; the correlation from which two envelopes are one


def envelope(source: Source) -> str | None:
    """The loudness in each quarter of a second of its opening, packed."""
    levels = []
    with suppress(UserError), closing(source.mono_blocks(BLOCK_SECONDS)) as blocks:  # type: ignore[type-var]
        for block in islice(blocks, BLOCKS):
            levels += block[: len(block) // FRAME * FRAME].reshape(-1, FRAME).square().mean(1).sqrt().tolist()
        top = max(levels, default=0) or 1
        return pack([level / top for level in levels])
    return None


def is_same_sound(seconds: float, sound: str | None, other_seconds: float, other: str | None) -> bool:
    """Where an envelope is unknown or flat, the length alone decides."""
    first, second = (unpack(own or "").astype(float) for own in (sound, other))
    first, second = first[: len(second)], second[: len(first)]
    telling = len(first) > 4 and min(first.std(), second.std()) > 0.01
    return abs(seconds - other_seconds) <= SAME_LENGTH and (not telling or np.corrcoef(first, second)[0, 1] > ALIKE)
