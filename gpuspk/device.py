"""Choose the torch device, and keep it fed."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch
from torch import Tensor

from gpuspk.errors import UserError

log = logging.getLogger(__name__)


@cache
def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The device that `name` stands for. `auto` is the GPU where there is one, and says what it chose."""
    if name == "auto":
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        log.info("device=auto chose %s", torch.cuda.get_device_name() if device.type == "cuda" else "the CPU")
        return device
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise UserError(f"device={name} is not a device. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"device={name} was asked for, but torch sees {count} GPUs. Use device=cpu or device=auto.")
    return torch.device(kind, int(index)) if colon else torch.device(kind)


def unsplit_threads(count: int) -> ThreadPoolExecutor:
    """Threads whose torch operations each stay on one core.

    An ordinary thread would start an OpenMP team of its own, and even an idle one can slow the caller's fivefold.
    """
    pool, everyone, threads = ThreadPoolExecutor(count, "gpuspk"), Barrier(count), torch.get_num_threads()

    def go_single(_: int) -> None:
        torch.get_num_threads()  # a thread's first call copies the shared count, and would undo the next line
        torch.set_num_threads(1)
        everyone.wait()

    list(pool.map(go_single, range(count)))
    torch.set_num_threads(threads)  # the count that other new threads start with
    return pool


def ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use. None may be None."""
    source = iter(items)
    with unsplit_threads(1) as thread:
        coming = thread.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, source, None)
            yield item


def upload(samples: Tensor, device: torch.device) -> Tensor:
    """Copy samples to `device` without waiting for it."""
    return (
        samples.to(device)
        if device.type == "cpu" or samples.is_cuda
        else samples.pin_memory().to(device, non_blocking=True)
    )
