"""Choose the torch device, and keep it fed."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice, takewhile
from queue import Queue
from threading import Barrier, Event

import torch
from torch import Tensor

from gpuspk.errors import UserError

log = logging.getLogger(__name__)


@cache
def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The device that `name` stands for. `auto` is the GPU where there is one that works, and says what it chose."""
    if name == "auto":
        if not torch.cuda.device_count():
            log.info("device=auto chose the CPU")
        elif trouble := _trouble(device := torch.device("cuda")):
            log.warning("device=auto chose the CPU, since torch cannot use the GPU: %s", trouble)
        else:
            log.info("device=auto chose %s", torch.cuda.get_device_name())
            return device
        return torch.device("cpu")
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise UserError(f"device={name} is not a device. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"device={name} was asked for, but torch sees {count} GPUs. Use device=cpu or device=auto.")
    device = torch.device(kind, int(index)) if colon else torch.device(kind)
    if kind == "cuda" and (trouble := _trouble(device)):
        raise UserError(
            f"device={name} was asked for, but torch cannot use that GPU: {trouble} "
            "Use device=cpu, or a driver and a build of torch that suit the card."
        )
    return device


def _trouble(device: torch.device) -> str | None:
    """Why a card that torch sees cannot compute. Torch's own kernels, cuBLAS and cuDNN each have their oldest card."""
    try:
        ones = torch.ones(1, 8, 8, device=device)
        torch.nn.functional.conv1d(ones @ ones, ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # the second is from a build without CUDA
        return str(error).strip().splitlines()[0].rstrip(".") + "."
    return None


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


def ahead_of_each[Item](streams: Iterable[Iterable[Item]], workers: int, depth: int) -> Iterator[Item]:
    """The items of one stream after another. `workers` streams are read at once, each up to `depth` items ahead."""
    waiting, stopped = iter(streams), Event()

    def read(stream: Iterable[Item], queue: Queue[Item | None]) -> None:
        try:
            for item in takewhile(lambda _: not stopped.is_set(), stream):
                queue.put(item)
        finally:
            queue.put(None)

    with unsplit_threads(workers) as threads:
        begun = ((queue := Queue[Item | None](depth), threads.submit(read, stream, queue)) for stream in waiting)
        running = deque(islice(begun, workers))
        try:
            while running:
                yield from iter(running[0][0].get, None)
                running.popleft()[1].result()
                running.extend(islice(begun, 1))
        finally:
            stopped.set()
            for queue, _ in running:
                deque(iter(queue.get, None), 0)


def upload(samples: Tensor, device: torch.device) -> Tensor:
    """Copy samples to `device` without waiting for it."""
    return (
        samples.to(device)
        if device.type == "cpu" or samples.is_cuda
        else samples.pin_memory().to(device, non_blocking=True)
    )
