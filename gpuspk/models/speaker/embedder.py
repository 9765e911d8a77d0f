"""The second stage: what a stretch of speech sounds like."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import upload
from gpuspk.memory import shrinking, shrunk
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.ops.precision import exact_float32
from gpuspk.ops.threads import each

SEGMENT = 2 * RATE  # samples: about the most that is embedded at once
GRAIN = RATE // 2  # a wave is cut or looped to a multiple of this, so that few shapes occur


class Embedder(Protocol):
    """Maps speech to vectors whose cosine is high for one speaker and low for two."""

    name: str
    key: str  # differs whenever the embeddings do
    scoring: Scoring

    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        """Embed each of `waves`, a few seconds of one speaker at 16 kHz: (len(waves), size), of unit length."""


@shrinking
def in_batches(embed: Callable[[Tensor], Tensor], waves: Sequence[Tensor], size: int, seconds: float) -> Tensor:
    """`embed`, which maps (batch, samples) to (batch, size), on waves of any lengths, in batches of about `seconds`.

    No wave is padded, so its embedding does not depend on the others.
    """
    by_length: dict[int, list[int]] = defaultdict(list)
    for index, wave in enumerate(waves):
        by_length[max(1, round(len(wave) / GRAIN)) * GRAIN].append(index)
    batches = [
        (length, indices[first : first + count])
        for length, indices in by_length.items()
        if (count := shrunk(seconds * RATE / length, waves[0].device))
        for first in range(0, len(indices), count)
    ]

    def work(batch: tuple[int, list[int]]) -> Tensor:
        length, indices = batch
        return embed(torch.stack([_fitted(waves[index], length) for index in indices]))

    if not batches:
        return torch.zeros(0, size)
    with exact_float32(device := waves[0].device):
        rows = torch.cat(each(work, batches, device))
    places = torch.tensor([index for _, indices in batches for index in indices])
    return rows[upload(places.argsort(), rows.device)]


def _fitted(wave: Tensor, length: int) -> Tensor:
    return (wave if len(wave) >= length else wave.repeat(length // len(wave) + 1))[:length]
