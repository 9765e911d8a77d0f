"""A meeting's audio as the default method takes it: in parts of arrays, and in spans."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import pad

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.meeting.load import Meeting
from gpuspk.ops.array.spatial import HOP, HOPS
from gpuspk.settings import Settings

PART = 24  # microphones: a larger array is processed as interleaved parts, so that cost stays linear in its size


class Part(NamedTuple):
    """Microphones that are heard together."""

    array: int
    first: int
    stride: int  # the number of parts in the array

    @property
    def rows(self) -> slice:
        return slice(self.first, None, self.stride)

    def microphones(self, meeting: Meeting) -> Tensor:
        return meeting.arrays[self.array].microphones[self.rows]

    def channels(self, meeting: Meeting) -> list[int]:
        """Their numbers in the array's files."""
        array = meeting.arrays[self.array]
        return [*(array.channels or range(len(array.microphones)))][self.rows]


def array_parts(meeting: Meeting) -> list[Part]:
    """Those of the arrays that can hear a direction."""
    parts = [
        Part(index, part, count)
        for index, array in enumerate(meeting.arrays)
        if (array.microphones - array.microphones[0]).any() and (count := -(-len(array.microphones) // PART))
        for part in range(count)
    ]
    if meeting.audio and not parts:
        raise UserError(
            f"{meeting.path}: no array has `microphones` at two or more places, so no direction can be heard. "
            "List the files of one recorder as one array's `audio`, or give the recording itself as the input."
        )
    return parts


def span_blocks(meeting: Meeting, parts: list[Part], settings: Settings) -> Iterator[tuple[list[Tensor], int, int]]:
    """Each part's samples, how many spans they make, and the samples in each. A shorter last span comes alone."""
    seconds = settings.spatial.span_seconds
    length = round(seconds * RATE)
    for arrays in meeting.blocks(max(1, int(settings.sizes.array_block_seconds / seconds)) * seconds):
        blocks = [arrays[part.array][part.rows] for part in parts]
        spans, rest = divmod(blocks[0].shape[1], length)
        if spans:
            yield [block[:, : spans * length] for block in blocks], spans, length
        if rest:
            yield [pad(block[:, -rest:], (0, -rest % (HOP * HOPS))) for block in blocks], 1, rest
