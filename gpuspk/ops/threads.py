"""Give each CPU core whole tiles of its own.

torch splits every single operation over its threads, so that a tile changes cores between a product and the sums
that follow it, and small operations use one core only. Here each thread runs its own operations, unsplit.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache

import torch

from gpuspk.device import unsplit_threads

_FROM = 1 << 25  # elements; less work is over before torch's own threads have stopped spinning
_MOST = 8  # threads; more would queue for the interpreter lock, so torch's splitting takes over


def worth_threads(elements: float, device: torch.device) -> bool:
    return device.type == "cpu" and elements >= _FROM and 1 < torch.get_num_threads() <= _MOST


def in_threads[Item, Result](work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on a few consecutive shares of `items`, in as many threads as torch may use."""
    threads, inference = torch.get_num_threads(), torch.is_inference_mode_enabled()
    count = min(len(items), 8 * threads)

    def run(index: int) -> Result:
        with torch.inference_mode(inference):  # the mode belongs to a thread, and tensors made in it need it
            return work(items[index * len(items) // count : (index + 1) * len(items) // count])

    return list(_pool(threads).map(run, range(count)))


def each[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
    """`work` on each of `items`, which are all large: in threads where that pays, and else in turn."""
    if len(items) < 2 or not worth_threads(_FROM, device):
        return [*map(work, items)]
    return [result for share in in_threads(lambda share: [*map(work, share)], items) for result in share]


_pool = cache(unsplit_threads)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
