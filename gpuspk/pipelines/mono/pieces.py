"""Cut recordings into pieces of a few minutes, and batch those across recordings."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead_of_each
from gpuspk.errors import UserError
from gpuspk.io.sources import Recording
from gpuspk.pipelines.channels.streams import Streams
from gpuspk.settings.channels import ChannelSettings

PIECE = 300 * RATE  # samples that are diarized together; a stream's last piece may be half as long again
DECODERS, DEPTH = 8, 12  # the most recordings that are decoded at once, and the pieces by which each may run ahead


class Piece(NamedTuple):
    streams: Streams
    channel: int | None  # None for the mix
    wave: Tensor
    start: int  # samples of its stream before it
    last: bool = False  # of the recording


def decoded(
    recordings: Iterable[Recording], settings: ChannelSettings, device: torch.device
) -> Iterator[Piece | UserError]:
    """The pieces of each in turn. For a GPU, several recordings are decoded at once, into pinned memory."""
    each = (_pieces(recording, settings) for recording in recordings)
    if device.type == "cpu":
        return chain.from_iterable(each)
    return ahead_of_each((map(_pinned, own) for own in each), min(torch.get_num_threads(), DECODERS), DEPTH)


def _pinned(item: Piece | UserError) -> Piece | UserError:
    return item._replace(wave=item.wave.pin_memory()) if isinstance(item, Piece) else item


def batches(pieces: Iterable[Piece | UserError], samples: float) -> Iterator[list[Piece | UserError]]:
    """As many at a time as make `samples` if each were as long as their longest."""
    batch: list[Piece | UserError] = []
    longest = RATE
    for item in pieces:
        length = len(item.wave) if isinstance(item, Piece) else 0
        if batch and (len(batch) + 1) * max(longest, length) > samples:
            yield batch
            batch, longest = [], RATE
        batch.append(item)
        longest = max(longest, length)
    yield batch


def _pieces(recording: Recording, settings: ChannelSettings) -> Iterator[Piece | UserError]:
    """The pieces of one recording. If it is damaged, an error stands in place of the rest.

    Its channels are judged before the first piece of the mix and before the last. If they are separate, theirs follow.
    """
    seconds = PIECE / RATE / 10
    try:
        streams = Streams(recording, settings)
        for piece in _cut(streams, [None], ([block] for block in streams.mixed(seconds))):
            if (piece.last or not piece.start) and streams.is_separate():
                yield from _cut(streams, [*range(streams.audio.channels)], streams.separate(seconds))
                return
            yield piece
    except UserError as error:
        yield error


def _cut(streams: Streams, channels: list[int | None], blocks: Iterable[list[Tensor]]) -> Iterator[Piece]:
    held, starts = {channel: [torch.zeros(0)] for channel in channels}, dict.fromkeys(channels, 0)
    for block in blocks:
        for channel, samples in zip(channels, block, strict=True):
            held[channel].append(samples)
            if sum(map(len, held[channel])) > 1.5 * PIECE:
                wave, held[channel] = _first_piece(held[channel])
                yield Piece(streams, channel, wave, starts[channel])
                starts[channel] += PIECE
    for channel in channels:
        yield Piece(streams, channel, torch.cat(held[channel]), starts[channel], channel == channels[-1])


def _first_piece(blocks: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The first PIECE samples in one copy, and the blocks that are left."""
    ends = [max(0, PIECE - start) for start in accumulate(map(len, blocks[:-1]), initial=0)]
    pairs = [*zip(blocks, ends, strict=True)]
    return torch.cat([block[:end] for block, end in pairs]), [block[end:] for block, end in pairs if end < len(block)]
