"""Many utterances, short or long, as batches of waves whose speech is marked."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gpuspk.constants import RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.sources import Source
from gpuspk.memory import shrunk_sizes
from gpuspk.models.segmentation.vad import HOP, speech_mask
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

PIECE = 30.0  # seconds of a long utterance that are heard together
BATCH_BLOCKS = 8  # a batch is about this many blocks long
LEAST = 25  # frames of speech; a piece with fewer has none
STREAMS = 32  # that a CPU's VAD hears at once, so that short ones stay in the cache
PADDING = 1.25  # the most by which one wave may be longer than another that it is stacked with


class Utterance(NamedTuple):
    """One speaker's recording, or a stretch of it in seconds."""

    name: str  # for messages
    source: Source
    start: float = 0.0
    end: float = math.inf


class Stack(NamedTuple):
    """Pieces of like length."""

    owners: list[int]  # the utterance of each
    waves: Tensor  # (pieces, samples), padded to whole frames
    speech: Tensor  # (pieces, frames), on the CPU: whether each 10 ms counts


Progress = Callable[[int], object]


def stacks(utterances: Sequence[Utterance], settings: Settings, progress: Progress) -> Iterator[list[Stack]]:
    """All the speech, a batch at a time and in any order. An utterance in which none is heard counts in full."""
    device, samples = resolve_device(settings.device), BATCH_BLOCKS * shrunk_sizes(settings).sizes.block_seconds * RATE
    waiting = dict(enumerate(utterances))
    for listening in (True, False):
        for batch in ahead(_batches(_pieces(waiting.copy()), samples)):
            made = [_stack(group, device, listening) for group in _by_length(batch)]
            heard = {
                n for stack in made for n, some in zip(stack.owners, stack.speech.any(1).tolist(), strict=True) if some
            }
            yield made
            progress(len([waiting.pop(number) for number in heard if number in waiting]))
        if not waiting:
            return
        first = next(iter(waiting.values())).name
        if not listening:
            raise UserError(f"{first} holds no audio. Check it, or leave it out.")
        others = f" and {len(waiting) - 1:,} more" * (len(waiting) > 1)
        log.warning("No speech was heard in %s%s, so all of the sound is taken.", first, others)


def _pieces(utterances: dict[int, Utterance]) -> Iterator[tuple[int, Tensor]]:
    """Each utterance's number with its samples, in pieces. A file is decoded once, however many lie in it."""
    by_source = defaultdict(list)
    for number, (_, source, start, end) in utterances.items():
        by_source[id(source)].append((start * RATE, end * RATE, number))
    for spans in by_source.values():
        held: dict[tuple[float, float, int], list[Tensor]] = {}
        waiting, last = deque(sorted(spans)), 0
        for block in utterances[spans[0][2]].source.mono_blocks(PIECE):
            first, last = last, last + len(block)
            while waiting and waiting[0][0] < last:
                held[waiting.popleft()] = []
            for (start, end, number), parts in [*held.items()]:
                parts.append(block[round(max(start - first, 0)) : round(min(end - first, len(block)))])
                if len(parts) > 2:  # so that the last piece is never a scrap
                    yield number, parts.pop(0)
                if end <= last:
                    yield number, torch.cat(held.pop((start, end, number)))
            if not (waiting or held):
                break
        yield from ((number, torch.cat(parts)) for (*_, number), parts in held.items())


def _batches(pieces: Iterable[tuple[int, Tensor]], samples: float) -> Iterator[list[tuple[int, Tensor]]]:
    batch, held = [], 0
    for piece in pieces:
        batch += [piece] if len(piece[1]) >= HOP else []
        if (held := held + len(piece[1])) >= samples:
            yield batch
            batch, held = [], 0
    yield batch


def _by_length(batch: list[tuple[int, Tensor]]) -> Iterable[list[tuple[int, Tensor]]]:
    groups = defaultdict(list)
    for piece in batch:
        groups[int(math.log(len(piece[1]), PADDING))].append(piece)
    return groups.values()


def _stack(group: list[tuple[int, Tensor]], device: torch.device, listening: bool) -> Stack:
    owners, waves = zip(*group, strict=True)
    frames = torch.tensor([len(wave) // HOP for wave in waves])
    padded = upload(pad_sequence([wave[: len(wave) // HOP * HOP] for wave in waves], batch_first=True), device)
    speech = torch.arange(padded.shape[1] // HOP) < frames[:, None]
    if listening:
        speech &= torch.cat([*map(speech_mask, padded.split(STREAMS if padded.is_cpu else len(padded)))]).cpu()
        speech &= speech.sum(1, keepdim=True) >= LEAST
    return Stack([*owners], padded, speech)
