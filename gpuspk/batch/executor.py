"""Where work runs: the one `map` that archives, sweeps and sharded EM share."""

import logging
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpuspk.batch.environment import environment
from gpuspk.batch.private_ray import PRIVATE_NODE, NotPrivate, private_ray
from gpuspk.errors import UserError
from gpuspk.models.pretrained import FOLDER_VARIABLE, ModelsMissing, named_folder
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
            mapper = partial(_ray_map, _worker_options(settings))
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


def _worker_options(settings: Settings) -> dict[str, int]:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpus = [node for node in nodes if node.get("GPU") and settings.device != "cpu"]
    if with_gpus:
        cores = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
        log.info("Ray runs %d workers, each with a GPU", sum(node["GPU"] for node in with_gpus))
    elif settings.device == "cuda":
        raise UserError("device=cuda was asked for, but the Ray cluster has no GPU. Use device=cpu or device=auto.")
    else:
        sizes = [int(node.get("CPU", 0)) for node in nodes]
        cores = min([settings.executor.cores, *filter(None, sizes)])
        log.info("Ray runs %d workers, each with %d cores", sum(size // cores for size in sizes), cores)
    # max_calls=0 keeps a GPU's worker, with its compiled kernels, from one item to the next.
    return {
        "num_cpus": cores,
        "num_gpus": int(bool(with_gpus)),
        "max_retries": settings.executor.retries,
        "max_calls": 0,
    }


def _ray_map(options: dict[str, Any], function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    import ray

    task = ray.remote(**options)(_call)
    shared = ray.put(function)
    pending = deque(task.remote(shared, item, Path.cwd(), named_folder(), options["num_cpus"]) for item in items)
    try:
        while pending:
            yield ray.get(pending.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise UserError(
            f"Ray lost a worker more than executor.retries={options['max_retries']} times on the same work "
            f"({type(error).__name__}). If memory ran out, lower the sizes or raise executor.cores; then run again."
        ) from error


def _call(function: Callable[[Any], Any], item: Any, folder: Path, models: Path | None, cores: int) -> Any:
    import torch

    torch.set_num_threads(max(cores, 1))
    with suppress(OSError):
        os.chdir(folder)  # relative paths mean what they meant to the caller
    # The head's folder of models holds here too, unless only the worker's own is to be found.
    follows = models and (models.is_dir() or not named_folder())
    try:
        with environment(**({FOLDER_VARIABLE: str(models)} if follows else {})):
            return function(item)
    except ModelsMissing as error:
        raise UserError(
            f"The run uses the pretrained models, but the Ray worker on {platform.node()} cannot get them. "
            f"Name a folder that every node sees in {FOLDER_VARIABLE}. On that worker: {error}"
        ) from None
