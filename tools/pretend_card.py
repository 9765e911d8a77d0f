"""A pretend GPU, on which whole commands run without one.

    python -m tools.pretend_card identify bank monday.wav -o out
    pytest --pretend-card

Its tensors are computed by the CPU and say that they are on a card. What CUDA refuses is refused: operands on two
devices, a generator of the CPU, and handing a tensor to NumPy. It runs no Triton kernel, and gives no timing.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
MOVES = ("to", "cpu", "cuda", "type_as")
ANY_DEVICE = ("copy_", "expand_as", "view_as", "reshape_as", "new_tensor", "tensor_split", "__set__")  # after the first
NO_SCALARS = ("cat", "stack", "clamp", "clamp_", "addcmul", "addcmul_", "lerp", "equal", "searchsorted")  # of the CPU


class OnCard(Tensor):
    __torch_function__ = torch.nn.Parameter.__torch_function__  # none: the mode does it all
    device, is_cuda, is_cpu = CARD, True, False


@dataclass
class Card:
    """What can be set and seen of it."""

    largest: float = float("inf")  # bytes: a larger result raises `failure`
    failure: str = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
    broken: str | None = None  # an error that everything raises from now on
    calls: int = 0
    seconds: float = 0.0  # of CPU time that went into those

    def synchronize(self, *_: object) -> None:
        if self.broken:
            raise RuntimeError(self.broken)


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [_mapped(item, change) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return change(value)


def _is_card(value: Any) -> bool:
    if isinstance(value, str | torch.device):
        return str(value).startswith("cuda")
    return isinstance(value, OnCard)


def _plain(value: Any) -> Any:
    if not _is_card(value):
        return value
    return value.as_subclass(Tensor) if isinstance(value, Tensor) else CPU


def _check(name: str, arguments: tuple, named: dict[str, Any]) -> None:
    """Of a call that has something on the card."""
    tensors = _tensors([*arguments, *named.values()])
    strays = [tensor for tensor in tensors if not _is_card(tensor) and (tensor.ndim or name in NO_SCALARS)]
    if name in ("numpy", "__array__") and not named.get("force"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name == "pin_memory" or named.get("generator") is not None:
        raise RuntimeError(f"{name}: this takes only tensors of the CPU")
    if name in ("__getitem__", "__setitem__"):  # indices may be on the CPU, and a slice is set by copying
        indices = [index for index in _tensors(arguments[1]) if index.ndim]
        values = [value for value in _tensors(arguments[2:]) if value.ndim and indices]
        wrong = any(map(_is_card, indices)) and not _is_card(arguments[0])
        wrong |= any(_is_card(value) != _is_card(arguments[0]) for value in values)
    else:
        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        wrong = name not in ANY_DEVICE and (strays or (in_place and not _is_card(tensors[0])))
    if wrong:
        raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")


class _Pretending(TorchFunctionMode):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    def __torch_function__(self, function: Any, types: Any, arguments: tuple = (), named: Any = None) -> Any:
        name, named = getattr(function, "__name__", ""), named or {}
        given = [*arguments, *named.values()]
        if name == "_has_compatible_shallow_copy_type" or not (_tensors(given) or "device" in named):
            return function(*arguments, **named)
        if not (any(map(_is_card, _tensors(given))) or any(map(_is_card, given))):
            return arguments[0] if name == "pin_memory" else function(*arguments, **named)
        began = time.thread_time()
        self.card.synchronize()
        places = [value for value in given[1:] if isinstance(value, str | torch.device | Tensor)]
        if name in MOVES:
            stays = name == "cuda" or (name != "cpu" and _is_card(places[0] if places else arguments[0]))
        elif named.get("device") is not None:
            stays = _is_card(named["device"])
            if stays and named.get("generator"):
                _check(name, (), named)
        else:
            _check(name, arguments, named)
            stays = _is_card(arguments[0]) if name in (*ANY_DEVICE, "__getitem__") else name != "tensor"
        function = Tensor.cpu if name == "cuda" else function
        result = function(*_mapped(arguments, _plain), **{key: _mapped(own, _plain) for key, own in named.items()})
        if name in (*MOVES, "as_tensor") and _is_card(arguments[0]) != stays:
            result = result.clone()
        if any(
            tensor.layout == torch.strided and tensor.untyped_storage().nbytes() > self.card.largest
            for tensor in _tensors(result)
        ):
            raise RuntimeError(self.card.failure)
        if stays:
            result = _mapped(result, lambda value: value.as_subclass(OnCard) if isinstance(value, Tensor) else value)
        self.card.calls += 1
        self.card.seconds += time.thread_time() - began
        return result


@contextmanager
def pretend_card(capability: tuple[int, int] = (6, 1)) -> Iterator[Card]:
    """Within this, torch sees one GPU, in new threads too. By default it has no half precision, which is slow here."""
    card, run = Card(), threading.Thread.run

    def run_with_card(thread: threading.Thread) -> None:
        with _Pretending(card):
            run(thread)

    answers = {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "memory_reserved": 1,
        "get_device_name": "a pretend card",
        "get_device_capability": capability,
        "empty_cache": None,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer: answer))
        stack.enter_context(patch.object(torch.cuda, "synchronize", card.synchronize))
        stack.enter_context(patch.object(torch.nn.RNNBase, "flatten_parameters", lambda _: None))
        stack.enter_context(patch.object(threading.Thread, "run", run_with_card))
        stack.callback(torch.__future__.set_overwrite_module_params_on_conversion, False)
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        stack.enter_context(_Pretending(card))
        yield card


if __name__ == "__main__":
    from gpuspk.cli.app import main

    with pretend_card():
        sys.exit(main(sys.argv[1:]))
