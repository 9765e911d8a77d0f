"""oneDNN's matrix products on the CPU: the one place where operators are called that torch does not publish.

They pay, since MKL, which serves `@`, has no AVX-512 on AMD's processors, and since no public 8-bit product also scales
its result. Each is tried before its first use. If a release has moved or changed it, the callers use plain products.
"""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

log = logging.getLogger(__name__)


def linear(rows: Tensor, weights: Tensor, bound: float | None = None) -> Tensor:
    """rows @ weightsᵀ in float32, clamped to ±bound at no cost. Ask `has_linear` first."""
    then = ("none", []) if bound is None else ("hardtanh", [-bound, bound])
    return torch.ops.mkldnn._linear_pointwise(rows, weights, None, *then, "")


def pack_8bit(weights: Tensor) -> Tensor:
    """int8 weights (columns, inner) in the layout that `linear_8bit` takes."""
    return torch.ops.onednn.qlinear_prepack(weights, None)


def linear_8bit(rows: Tensor, packed: Tensor, scales: Tensor, offsets: Tensor) -> Tensor:
    """scales · (rows @ weightsᵀ) + offsets, from uint8 to uint8, which saturates. Ask `has_linear_8bit` first."""
    zero = torch.zeros(1, dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(rows, 1.0, 0, packed, scales, zero, offsets, 1.0, 0, None, "none", [], "")


@cache
def has_linear() -> bool:
    return _works(
        "float32", lambda rows, weights: linear(rows.float(), weights.float(), 20.0), lambda x: x.clamp(-20, 20)
    )


@cache
def has_linear_8bit() -> bool:
    def found(rows: Tensor, weights: Tensor) -> Tensor:
        ones = torch.ones(len(weights), dtype=torch.float32)
        return linear_8bit(rows.byte(), pack_8bit(weights.char()), 2 * ones, 9 * ones)

    return _works("8-bit", found, lambda x: (2 * x + 9).clamp(0, 255))


def _works(kind: str, found: Callable[[Tensor, Tensor], Tensor], then: Callable[[Tensor], Tensor]) -> bool:
    """Whether this CPU is one that it pays on, and `found` gives then(rows @ weightsᵀ) for small whole numbers."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    rows, weights = torch.arange(64).view(4, 16) % 5, torch.arange(48).view(3, 16) % 7 - torch.tensor([[2], [3], [4]])
    try:
        if not found(rows, weights).long().equal(then(rows @ weights.T)):  # `assert_close` would import SymPy
            raise RuntimeError("It gives other values.")
    except (AttributeError, RuntimeError, TypeError) as error:
        log.info("This torch lacks oneDNN's %s product, so a slower one is used. %s", kind, error)
        return False
    return True
