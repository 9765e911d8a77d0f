"""Ray actors that share out a `map`. Each is a process that keeps its GPU, and so its models, for the whole run."""

import os
import platform
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
import torch
from ray.exceptions import RayError, RayTaskError

from gpuspk.batch.environment import environment
from gpuspk.errors import DeviceLost, UserError
from gpuspk.memory import check_context
from gpuspk.models.pretrained import FOLDER_VARIABLE, ModelsMissing, named_folder


class Worker:
    def __init__(self, cores: int, folder: Path, models: Path | None) -> None:
        torch.set_num_threads(max(cores, 1))
        with suppress(OSError):
            os.chdir(folder)  # relative paths mean what they meant to the caller
        # The head's folder of models holds here too, unless only the worker's own is to be found.
        self._variables = {FOLDER_VARIABLE: str(models)} if models and (models.is_dir() or not named_folder()) else {}

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        try:
            with environment(**self._variables):
                return function(item)
        except ModelsMissing as error:
            raise UserError(
                f"The run uses the pretrained models, but the Ray worker on {platform.node()} cannot get them. "
                f"Name a folder that every node sees in {FOLDER_VARIABLE}. On that worker: {error}"
            ) from None
        except RuntimeError as error:
            check_context(error)
            raise


class Actors:
    """Up to `count` workers. One gets work only once it has started, so a GPU that others hold delays nothing."""

    def __init__(self, count: int, cores: int, gpus: int, retries: int) -> None:
        self._kind: Any = ray.remote(num_cpus=cores, num_gpus=gpus)(Worker)
        self._count, self._cores, self._retries = count, cores, retries
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, int | None]] = {}  # by what each will answer: it, and its item if it has one

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """In order. An item whose worker or GPU is lost goes to a new worker."""
        for answer in [answer for answer, (_, place) in self._busy.items() if place is not None]:
            ray.kill(self._busy.pop(answer)[0])  # at work for a map that was given up
        shared, work, results = ray.put(function), [*items], {}
        waiting, losses = deque(range(len(work))), Counter[int | None]()
        for turn in range(len(work)):
            while turn not in results:
                self._start(len(work))
                while waiting and self._idle:
                    actor, index = self._idle.pop(), waiting.popleft()
                    self._busy[actor.call.remote(shared, work[index])] = actor, index
                actor, place = self._busy.pop(answer := ray.wait([*self._busy])[0][0])
                try:
                    results[place] = ray.get(answer)
                    self._idle.append(actor)
                except RayError as error:
                    ray.kill(actor)
                    losses[place] += 1
                    self._check(error, losses[place])
                    waiting.extendleft([] if place is None else [place])
            yield results.pop(turn)

    def close(self) -> None:
        for actor in (*self._idle, *(actor for actor, _ in self._busy.values())):
            ray.kill(actor)

    def _start(self, wanted: int) -> None:
        for _ in range(min(wanted, self._count) - len(self._idle) - len(self._busy)):
            actor = self._kind.remote(self._cores, Path.cwd(), named_folder())
            self._busy[actor.call.remote(bool, None)] = actor, None

    def _check(self, error: RayError, losses: int) -> None:
        """Raise what another try would not mend."""
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, RayError | DeviceLost):
            raise cause from error
        if losses > self._retries:
            raise UserError(
                f"Ray lost a worker more than executor.retries={self._retries} times on the same work "
                f"({type(cause).__name__}). If memory ran out, lower the sizes or raise executor.cores; then run again."
            ) from error
