"""Where work runs: the one `map` that archives, sweeps and sharded EM share."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from typing import Any

from gpuspk.batch.private_ray import PRIVATE_NODE, NotPrivate, private_ray
from gpuspk.errors import UserError
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def executor(settings: Settings) -> Iterator[Mapper]:
    """Yield a function like the built-in `map`, which is what it is under `executor=local`.

    Under `executor=ray` each item goes to a worker with one GPU or `executor.cores` cores, and is redone if that worker
    is lost. Results come in order. The function, items and results must pickle; tensors should be on the CPU.
    """
    if settings.executor.backend == "local":
        yield map
        return
    if not find_spec("ray"):
        raise UserError("executor=ray needs Ray. Install it with `pip install ray`.")
    if ":" in settings.device:
        raise UserError(
            f"device={settings.device} names one GPU, but Ray gives each worker its own. "
            "Use device=cuda, and CUDA_VISIBLE_DEVICES to leave some out."
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(_connected(settings.executor.address))
        except NotPrivate as error:
            log.warning(
                "This release of Ray cannot be kept from contacting outside hosts (%s), so the work is done in this "
                "process. Install an earlier Ray, or start a cluster yourself and name it in executor.address.",
                error,
            )
            mapper: Mapper = map
        else:
            from gpuspk.batch.actors import Actors

            mapper = stack.enter_context(closing(Actors(*_workers(settings), settings.executor.retries))).map
        yield mapper


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if not address:
            stack.enter_context(private_ray())
        import ray

        if not ray.is_initialized():  # a caller's own connection is used and left open
            stack.callback(ray.shutdown)
            if address:
                _check_reachable(address)
            ray.init(address or "local", logging_level=logging.ERROR, **({} if address else PRIVATE_NODE))
        yield


def _check_reachable(address: str) -> None:
    """Fail in seconds where Ray would retry for many minutes."""
    import socket

    host, _, port = address.rpartition(":")
    if address != "auto":
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise UserError(
                f"No Ray cluster answers at executor.address={address}. Give the HOST:PORT that `ray start` printed."
            ) from error


def _workers(settings: Settings) -> tuple[int, int, int]:
    """How many there is room for, and the cores and GPUs of each."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if with_gpus := [node for node in nodes if node.get("GPU") and settings.device != "cpu"]:
        count = sum(int(node["GPU"]) for node in with_gpus)
        log.info("Ray runs %d workers, each with a GPU", count)
        return count, min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus), 1
    if settings.device == "cuda":
        raise UserError("device=cuda was asked for, but the Ray cluster has no GPU. Use device=cpu or device=auto.")
    sizes = [int(node.get("CPU", 0)) for node in nodes]
    cores = min([settings.executor.cores, *filter(None, sizes)])
    count = max(1, sum(size // cores for size in sizes))
    log.info("Ray runs %d workers, each with %d cores", count, cores)
    return count, cores, 0
