"""`sensor_msgs/LaserScan` messages from ROS 1 and ROS 2 bags, by way of rosbags."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuspk.errors import UserError

if TYPE_CHECKING:
    from gpuspk.io.meeting.scans import Reader

LASER_SCAN = "sensor_msgs/msg/LaserScan"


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


def open_bag(path: Path, topic: str | None) -> tuple[np.ndarray, np.ndarray, "Reader"]:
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
