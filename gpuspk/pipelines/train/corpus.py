"""A training corpus as shards of frames on disk, which any process can read one at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.corpora.htk import read_htk
from gpuspk.io.paths import atomic, file_size
from gpuspk.models.gmm.em import check_values

SHARD_VALUES = 1 << 23  # numbers per shard: 32 MB as float32
SPILL_SUFFIX = ".f32"  # frames that were made from audio or read from Kaldi's tables, as bare float32


class Piece(NamedTuple):
    """Consecutive frames of one file."""

    path: Path
    dims: int
    start: int
    stop: int


def spill(path: Path, blocks: Iterable[Tensor]) -> None:
    """Write blocks of frames as they come; the file appears only when it is whole."""
    with atomic(path, durable=True) as temporary, temporary.open("wb") as file:
        for frames in blocks:
            file.write(frames.float().cpu().numpy().tobytes())


def width(path: Path) -> int:
    """The features per frame of a `.npy` or an HTK file."""
    return _open(path, None).shape[1]


def cut_shards(files: Sequence[Path], dims: int) -> list[list[Piece]]:
    """Cut long files and join short ones into shards of equal size."""
    shards: list[list[Piece]] = []
    room = 0
    for path in files:
        count, found = _open(path, dims).shape
        if found != dims:
            raise UserError(f"{path} has {found} features per frame, but {files[0]} has {dims}. All must agree.")
        start = 0
        while start < count:
            if not room:
                shards.append([])
                room = max(1, SHARD_VALUES // dims)
            stop = min(count, start + room)
            shards[-1].append(Piece(path, dims, start, stop))
            room, start = room - (stop - start), stop
    return shards


def read_shard(shard: Sequence[Piece], check: bool = False) -> Tensor:
    """(frames, dims) on the CPU, in float64 if a file needs that and else in float32."""
    parts = []
    for path, dims, start, stop in shard:
        rows = _open(path, dims)[start:stop]
        parts.append(torch.from_numpy(np.array(rows, np.float64 if rows.itemsize > 4 else np.float32, order="C")))
        if check:
            try:
                check_values(parts[-1:], start)
            except UserError as error:
                raise UserError(f"{path}: {error}") from None
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _open(path: Path, dims: int | None) -> np.ndarray:
    if path.suffix == SPILL_SUFFIX and dims:
        return (np.memmap(path, np.float32, "r") if file_size(path) else np.empty(0)).reshape(-1, dims)
    if path.suffix.lower() != ".npy":
        return read_htk(path)
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise UserError(f"{path} is not a whole .npy file of numbers ({error}). Write it with numpy.save.") from None
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "fiu":
        raise UserError(f"{path} holds {array.dtype} of shape {array.shape}. Expected real numbers, frames x features.")
    return array
