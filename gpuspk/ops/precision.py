"""The number formats in which the networks run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


def quick_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor multiplies it natively, and else float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def has_half(device: torch.device) -> bool:
    """Whether it is a GPU with tensor cores for float16."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Within this, neither the caller's autocast nor cuDNN's default of TF32 rounds a network's float32."""
    layers: tuple[Any, ...] = torch.backends.cudnn.conv, torch.backends.cudnn.rnn  # type: ignore[attr-defined]
    before = [layer.fp32_precision for layer in layers]
    try:
        for layer in layers:
            layer.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for layer, precision in zip(layers, before, strict=True):
            layer.fp32_precision = precision
