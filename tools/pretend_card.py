"""A pretend GPU, on which whole commands run without one.

    python -m tools.pretend_card identify bank monday.wav -o out
    pytest --pretend-card

Its tensors are computed by the CPU and say that they are on a card. What CUDA refuses is refused: operands on two
devices, a generator of the CPU, and handing a tensor to NumPy. It runs no Triton kernel, and gives no timing.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from traceback import walk_stack
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.backends import cudnn
from torch.overrides import TorchFunctionMode

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
MOVES = ("to", "cpu", "cuda", "type_as")
ANY_DEVICE = ("copy_", "expand_as", "view_as", "reshape_as", "new_tensor", "tensor_split", "__set__")  # after the first
READS = ("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "unique_consecutive")
CUDNN = {"conv1d": cudnn.conv, "conv2d": cudnn.conv, "lstm": cudnn.rnn, "gru": cudnn.rnn}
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
    waits: Counter[str] = field(default_factory=Counter)  # the calls that make the host wait for it, by their line
    rounded: set[str] = field(default_factory=set)  # the lines from which cuDNN was called with TF32 allowed
    seconds: float = 0.0  # of CPU time that went into computing for it, and into pretending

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


def _result_stays(name: str, arguments: tuple, named: dict[str, Any]) -> bool:
    """Whether the result of a call that involves the card is on it. Raises what CUDA would."""
    if name in MOVES:
        places = [
            value for value in (*arguments[1:], *named.values()) if isinstance(value, str | torch.device | Tensor)
        ]
        return name == "cuda" or (name != "cpu" and _is_card(places[0] if places else arguments[0]))
    if named.get("device") is not None:
        if named.get("generator"):
            _check(name, (), named)
        return _is_card(named["device"])
    _check(name, arguments, named)
    return _is_card(arguments[0]) if name in (*ANY_DEVICE, "__getitem__") else name != "tensor"


def _waits(name: str, arguments: tuple, named: dict[str, Any], stays: bool) -> bool:
    """Whether a call reads values, gives a shape that depends on them, or copies from memory that is not pinned."""
    if name in MOVES:
        return _is_card(arguments[0]) != stays and not named.get("non_blocking")
    if name in ("__getitem__", "__setitem__"):
        return any(index.dtype == torch.bool or not _is_card(index) for index in _tensors(arguments[1]))
    return name in READS


def _caller() -> str:
    """The line outside torch from which a call came."""
    frames = ((Path(frame.f_code.co_filename), line) for frame, line in walk_stack(None))
    return next(f"{path.name}:{line}" for path, line in frames if "torch" not in path.parts and path != Path(__file__))


class _Pretending(TorchFunctionMode):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    def __torch_function__(self, function: Any, types: Any, arguments: tuple = (), named: Any = None) -> Any:
        began, name, named = time.thread_time(), getattr(function, "__name__", ""), named or {}
        given = [*arguments, *named.values()]
        tensors = _tensors(given)
        is_work = (tensors or "device" in named) and name != "_has_compatible_shallow_copy_type"
        if is_work and any(map(_is_card, (*tensors, *given))):
            result = self._on_card(function, name, arguments, named)
            self.card.seconds += time.thread_time() - began
            return result
        self.card.seconds += time.thread_time() - began
        return arguments[0] if name == "pin_memory" else function(*arguments, **named)

    def _on_card(self, function: Any, name: str, arguments: tuple, named: dict[str, Any]) -> Any:
        self.card.synchronize()
        stays = _result_stays(name, arguments, named)
        function = Tensor.cpu if name == "cuda" else function
        result = function(*_mapped(arguments, _plain), **{key: _mapped(own, _plain) for key, own in named.items()})
        if name in (*MOVES, "as_tensor") and isinstance(arguments[0], Tensor) and _is_card(arguments[0]) != stays:
            result = result.clone()
        if any(own.untyped_storage().nbytes() > self.card.largest for own in _tensors(result)):
            raise RuntimeError(self.card.failure)
        if name in CUDNN and arguments[0].dtype == torch.float32 and CUDNN[name].fp32_precision != "ieee":
            self.card.rounded.add(_caller())
        if _waits(name, arguments, named, stays):
            self.card.waits[_caller()] += 1
        self.card.calls += bool(_tensors(result))
        return _mapped(result, lambda own: own.as_subclass(OnCard) if stays and isinstance(own, Tensor) else own)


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
