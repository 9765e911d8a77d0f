"""Half seconds from all through a recording, in flat memory, against which an array's description is checked."""

import torch
from torch import Tensor

from gpuspk.ops.array.doa import Onsets

HELD = 256  # chunks; with more, every other one goes
JUDGED = 64  # chunks


class Excerpt:
    def __init__(self) -> None:
        self._stride, self._seen = 1, 0
        self._held: list[tuple[Tensor, ...]] = []

    def push(self, onsets: Onsets, levels: Tensor) -> None:
        """`levels` (chunks, mics) is each microphone's power."""
        wanted = slice(-self._seen % self._stride, None, self._stride)
        if wanted.start < len(levels):
            self._held.append(tuple(part[wanted].clone() for part in (*onsets, levels)))
        self._seen += len(levels)
        while self._seen > HELD * self._stride:
            self._held, self._stride = [tuple(part[::2].clone() for part in self._joined())], 2 * self._stride

    def of_talk(self, voiced: Tensor) -> tuple[Tensor, Onsets, Tensor] | None:
        """The numbers, onsets and levels of some chunks that are `voiced` (chunks), if there are any. On the CPU."""
        rows = voiced[:: self._stride].nonzero()[:, 0].cpu()
        if not len(rows):
            return None
        rows = rows[torch.linspace(0, len(rows) - 1, min(len(rows), JUDGED)).round().long()]
        vectors, weights, levels = (part.cpu()[rows] for part in self._joined())
        return rows * self._stride, Onsets(vectors, weights), levels

    def _joined(self) -> list[Tensor]:
        return [*map(torch.cat, zip(*self._held, strict=True))]
