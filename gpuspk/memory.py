"""Go on with smaller blocks when a GPU's memory runs out, and stop when the GPU itself is lost."""

import logging
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import astuple, replace
from functools import wraps

import torch

from gpuspk.device import resolve_device
from gpuspk.errors import DeviceLost
from gpuspk.settings import Settings, Sizes

log = logging.getLogger(__name__)

MOST_HALVINGS = 8
SMALLEST_BLOCK = 500  # milliseconds
# CUDA's libraries allocate behind torch's back, and each has its own words for failing to.
OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|ALLOC(ATION)?_FAILED|(CUBLAS|CUDNN)_STATUS_NOT_INITIALIZED"
    r"|(CUFFT|CUSOLVER_STATUS)_INTERNAL_ERROR|unable to find an engine|Unable to find a valid cuDNN algorithm"
)

_within = ContextVar("within", default=False)
_halvings = 0  # for the rest of the process, since what has filled the card is likely to stay


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return (
        isinstance(error, RuntimeError) and not isinstance(error, DeviceLost) and bool(OUT_OF_MEMORY.search(str(error)))
    )


def check_context(error: Exception) -> None:
    """Raise `DeviceLost` if the GPU no longer answers after `error`."""
    if isinstance(error, DeviceLost):
        raise error
    if isinstance(error, RuntimeError) and torch.cuda.is_initialized():
        try:
            for index in range(torch.cuda.device_count()):
                if torch.cuda.memory_reserved(index):
                    torch.cuda.synchronize(index)
        except RuntimeError:
            raise DeviceLost(
                f"The GPU failed, and this process cannot use it again ({str(error).strip().splitlines()[0]}). "
                "What was finished is kept: run the command again, or with device=cpu."
            ) from error


def shrunk(size: float, device: torch.device) -> int:
    """How many of something to take at once, where `size` would be best."""
    return max(1, int(size) >> (_halvings if device.type == "cuda" else 0))


def shrunk_sizes(settings: Settings) -> Settings:
    """With sizes that are `shrunk`."""
    device = resolve_device(settings.device)
    sizes = (min(own, max(shrunk(own * 1000, device), SMALLEST_BLOCK) / 1000) for own in astuple(settings.sizes))
    return replace(settings, sizes=Sizes(*sizes)) if _halvings else settings


def _halve_blocks(error: BaseException) -> bool:
    """If `error` is a GPU's memory running out, halve all that is `shrunk` from now on, unless it is tiny already."""
    global _halvings
    if not (is_out_of_memory(error) and torch.cuda.is_initialized() and _halvings < MOST_HALVINGS):
        return False
    _halvings += 1
    log.warning("The GPU's memory ran out. Going on with blocks of 1/%d of the size.", 2**_halvings)
    return True


def shrinking[**Arguments, Result](work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Call `work` again with halved blocks whenever memory runs out. It must be safe to repeat.

    Only the outermost such call is repeated, since its own tensors may be what fills the card.
    """

    @wraps(work)
    def repeated(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if _within.get():
            return work(*arguments, **named)
        token = _within.set(True)
        try:
            while True:
                try:
                    return work(*arguments, **named)
                except RuntimeError as error:
                    check_context(error)
                    if not _halve_blocks(error):
                        raise
                torch.cuda.empty_cache()  # for CUDA's libraries; only now have the failed call's tensors been let go
        finally:
            _within.reset(token)

    return repeated
