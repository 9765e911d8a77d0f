"""HTK parameter files (The HTK Book, "Storage of Parameter Files"): plain or compressed, in either byte order."""

import struct
from pathlib import Path

import numpy as np

from gpuspk.errors import UserError

SUFFIXES = frozenset({".htk", ".mfc", ".mfcc", ".fea", ".fb", ".fbk", ".plp"})
_HEADER = 12  # bytes
_COMPRESSED, _CHECKSUM = 0o2000, 0o10000
_KINDS = {1, 2, 3, 4, 6, 7, 8, 9, 11}  # of real numbers: the others are waveforms, integers and codebook entries


def is_htk(path: Path) -> bool:
    """Whether the header is that of such a file, and fits its size. The format has no signature."""
    return _layout(path) is not None


def read_htk(path: Path) -> np.ndarray:
    """(frames, dims). A plain file is mapped into memory, not read."""
    if not (layout := _layout(path)):
        raise UserError(f"{path} is not a whole HTK file of features: its header does not fit it. Make it again.")
    order, count, size, compressed = layout
    if not compressed:
        return np.memmap(path, np.uint8, "r")[_HEADER:][: count * size].view(f"{order}f4").reshape(count, size // 4)
    # The first four frames hold the floats A and B, where a stored value is A x - B.
    scale, bias = np.fromfile(path, f"{order}f4", size, offset=_HEADER).reshape(2, -1)
    stored = np.fromfile(path, f"{order}i2", (count - 4) * size // 2, offset=_HEADER + 4 * size)
    return (stored.reshape(-1, size // 2) + bias) / scale


def _layout(path: Path) -> tuple[str, int, int, bool] | None:
    """The byte order, the number of frames, the bytes of each, and whether they are compressed."""
    with path.open("rb") as file:
        header, length = file.read(_HEADER).ljust(_HEADER, b"\0"), file.seek(0, 2)
    for order in "><":
        count, _, size, kind = struct.unpack(f"{order}IIHH", header)
        compressed = bool(kind & _COMPRESSED)
        whole = length == _HEADER + count * size + 2 * bool(kind & _CHECKSUM) and count >= 4 * compressed
        if whole and kind & 0o77 in _KINDS and size and not size % (2 if compressed else 4):
            return order, count, size, compressed
    return None
