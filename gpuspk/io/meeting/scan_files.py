"""The files that hold laser scans: `.npz`, and `sensor_msgs/LaserScan` messages in ROS 1 and ROS 2 bags."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from gpuspk import limits
from gpuspk.errors import UserError

LASER_SCAN = "sensor_msgs/msg/LaserScan"
NPZ_FORM = "Save it with numpy.savez(file, times=(T,) seconds, angles=(B,) radians, ranges=(T, B) metres)."

Reader = Callable[[set[int]], Iterator[tuple[int, np.ndarray]]]  # the wanted rows and their ranges, in the file's order


@contextmanager
def _archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except (BadZipFile, ValueError, TypeError, EOFError, RuntimeError, TokenError, zlib.error) as error:
        raise UserError(f"{path} cannot be read as laser scans ({error}). {NPZ_FORM}") from None


def _header(archive: ZipFile, key: str) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """An array's shape, whether it is stored by column, its type and where its values start, if they are all there."""
    with archive.open(f"{key}.npy") as file:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        (shape, by_column, dtype), start = read(file), file.tell()
    if dtype.kind not in "fiu":
        raise ValueError(f"`{key}` has the type {dtype}, which is not one of real numbers")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > archive.getinfo(f"{key}.npy").file_size - start:
        raise ValueError(f"`{key}` claims the shape {shape}, but does not hold as many values")
    if max(shape if key == "ranges" else [math.prod(shape)], default=0) > limits.SCANS:
        raise ValueError(f"`{key}` has the shape {shape}, and the limit is {limits.SCANS:,} scans")
    return shape, by_column, dtype, start


def open_npz(path: Path) -> tuple[np.ndarray, np.ndarray, Reader]:
    """Times, angles and a reader of ranges."""
    with _archive(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if missing := [key for key in ("times", "angles", "ranges") if f"{key}.npy" not in archive.namelist()]:
            raise UserError(f"{path} has no `{missing[0]}`, only: {', '.join(names[:20])}. {NPZ_FORM}")
        *_, (shape, by_column, dtype, start) = (_header(archive, key) for key in ("times", "angles", "ranges"))
        times, angles = (npy.read_array(archive.open(f"{key}.npy")).ravel() for key in ("times", "angles"))
        if shape != (len(times), len(angles)):
            raise UserError(
                f"{path} has {len(times)} times, {len(angles)} angles and ranges of shape {shape}. {NPZ_FORM}"
            )
        times, angles = times.astype(np.float64), angles.astype(np.float64)

    def reader(wanted: set[int]) -> Iterator[tuple[int, np.ndarray]]:
        with _archive(path) as archive, archive.open("ranges.npy") as file:
            file.read(start)
            size = shape[0] if by_column else 256  # an array that was saved transposed can only be read whole
            for first in range(0, max(wanted) + 1, size):
                count = min(size, shape[0] - first)
                flat = np.frombuffer(file.read(count * shape[1] * dtype.itemsize), dtype)
                part = flat.reshape(count, shape[1], order="F" if by_column else "C")
                rows = [row for row in range(first, first + count) if row in wanted]
                yield from zip(rows, part[[row - first for row in rows]], strict=True)

    return times, angles, reader


def _messages(path: Path, topic: str | None, wanted: set[int] | None = None) -> Iterator[tuple[int, int, Any]]:
    """The row, the nanosecond of recording and the content of all or the `wanted` messages."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise UserError(f"{path} is a ROS bag, which needs the `ros` extra: pip install rosbags") from None
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            scanners = sorted({own.topic for own in bag.connections if own.msgtype == LASER_SCAN})
            chosen = [name for name in scanners if topic is None or name.lstrip("/") == topic.lstrip("/")]
            if len(chosen) != 1:
                topics = ", ".join(f"{name} ({info.msgtype})" for name, info in bag.topics.items()) or "none"
                cause = f"no laser scans under {topic}" if topic else f"{len(scanners)} topics of laser scans"
                raise UserError(f"{path} has {cause}. Set `topic` to one of type LaserScan. Its topics: {topics}.")
            stop = max(wanted) + 1 if wanted else None
            connections = [own for own in bag.connections if own.topic in chosen and own.msgtype == LASER_SCAN]
            for row, (_, recorded, raw) in enumerate(islice(bag.messages(connections), stop)):
                if wanted is None or row in wanted:
                    yield row, recorded, bag.deserialize(raw, LASER_SCAN)
    except UserError:
        raise
    except Exception as error:  # rosbags lets the errors of each of its storage libraries through
        raise UserError(
            f"{path} cannot be read as a ROS bag ({error}). If its recording was cut short, reindex it with ROS."
        ) from None


def _angles(scan: Any) -> np.ndarray:
    return scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))


def open_bag(path: Path, topic: str | None) -> tuple[np.ndarray, np.ndarray, Reader]:
    """Times, angles and a reader of ranges. A scan's time is its header's, or the bag's where the header has none."""
    times, angles = [], np.empty(0)
    for _, recorded, scan in _messages(path, topic):
        times.append(scan.header.stamp.sec + 1e-9 * scan.header.stamp.nanosec or 1e-9 * recorded)
        if len(scan.ranges) > len(angles):
            angles = _angles(scan)

    def reader(wanted: set[int]) -> Iterator[tuple[int, np.ndarray]]:
        for row, _, scan in _messages(path, topic, wanted):
            # Spinning scanners start each turn at another angle, and fit another number of beams into it.
            beams = np.rint((angles - scan.angle_min) / (scan.angle_increment or 1)).clip(-1, len(scan.ranges))
            ranges = np.concatenate([scan.ranges, [np.nan]])[beams.astype(int)]
            yield row, np.where((ranges >= scan.range_min) & (ranges < (scan.range_max or np.inf)), ranges, np.nan)

    return np.array(times), angles, reader
