"""Sets of frames of unequal length, padded into a few batches."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.types import Mixtures, Statistics
from gpuspk.ops.threads import in_threads, worth_threads
from gpuspk.ops.tiles import tile_rows

_Batch = tuple[slice, Tensor, Tensor | None]  # places in the order by length, padded frames, their weights


class Ragged:
    """Sets (frames, dims) of like length share a batch of at most one tile; a longer set is used where it lies."""

    def __init__(self, sets: Sequence[Tensor], components: int) -> None:
        device = sets[0].device
        order = sorted(range(len(sets)), key=lambda index: -len(sets[index]))
        self._batches: list[_Batch] = []
        first = 0
        while first < len(sets):
            longest = len(sets[order[first]])
            span = slice(first, first + max(1, tile_rows(components, device) // max(longest, 1)))
            members = [sets[index] for index in order[span]]
            if len(members) == 1:
                self._batches.append((span, members[0][None], None))
            else:
                real = torch.arange(longest) < torch.tensor([len(member) for member in members])[:, None]
                self._batches.append((span, pad_sequence(members, batch_first=True), real.float().to(device)))
            first = span.stop
        self._order = torch.tensor(order).to(device)
        total = sum(map(len, sets))
        even = (
            2 * torch.get_num_threads() * len(sets[order[0]]) <= total
        )  # else the longest would keep the rest waiting
        self._threads = even and worth_threads(total * components, device)

    def statistics(self, mixtures: Mixtures) -> Statistics:
        """Of each set, under one model or under its own."""
        if len(self._order) == 1:
            return statistics(self._batches[0][1], mixtures)

        def work(batches: Sequence[_Batch]) -> list[tuple[Tensor, ...]]:
            return [statistics(frames, own(span), weights).sums for span, frames, weights in batches]

        def own(span: slice) -> Mixtures:
            if mixtures.weights.ndim == 1:
                return mixtures
            some = Mixtures(*mixtures[self._order[span]].parameters)
            return some if mixtures.sharp is None else some.guarded()  # the other batches' sharp ones need not slow it

        parts = chain.from_iterable(in_threads(work, self._batches)) if self._threads else work(self._batches)
        return Statistics(*map(torch.cat, zip(*parts, strict=True)))[self._order.argsort()]
