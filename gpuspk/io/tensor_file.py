"""Named tensors in a safetensors file with a checksum, for caches that are rebuilt when damaged."""

import zlib
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from gpuspk.io.paths import atomic

CHECKSUM = "_crc32"


def _checksum(tensors: dict[str, Tensor]) -> list[int]:
    crc = 0
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {[*tensor.shape]}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc)
    return [crc]


def on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous copies that share no memory, as a file would give them back."""
    return {name: t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    """The content of their file."""
    tensors = on_cpu(tensors)
    return safetensors.torch.save({**tensors, CHECKSUM: torch.tensor(_checksum(tensors))})


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write atomically."""
    with atomic(path) as temporary:
        temporary.write_bytes(tensor_bytes(tensors))


def read_tensors(path: Path) -> dict[str, Tensor] | None:
    """The tensors, on the CPU; None if the file is missing or damaged."""
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        return tensors if tensors.pop(CHECKSUM).tolist() == _checksum(tensors) else None
    except (OSError, KeyError, safetensors.SafetensorError):
        return None
