"""Microphone arrays that are known by name, for recordings that have no meeting file."""

import math
import re

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.names import suggestion

Point = tuple[float, float, float]

# Each one's microphones in metres, and which channels they are in files that hold others too, by their count.
DEVICES: dict[str, tuple[list[Point], dict[int, tuple[int, ...]]]] = {
    "respeaker-4": ([(0.02285 * x, 0.02285 * y, 0) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))], {6: (1, 2, 3, 4)})
}


def find_device(name: str) -> tuple[list[Point], dict[int, tuple[int, ...]]]:
    """An entry of `DEVICES`, or `circle:N:RADIUS`: N microphones, anticlockwise from the x axis."""
    key = name.strip().lower()
    if match := re.fullmatch(r"circle:(\d{1,3}):(\d*\.?\d+)", key):
        count, radius = int(match[1]), float(match[2])
        if not (2 <= count <= limits.CHANNELS and 0 < radius <= 1):
            raise UserError(f"--array {name} needs at least 2 microphones, and a radius in metres, such as 0.05.")
        angles = (2 * math.pi * index / count for index in range(count))
        return [(radius * math.cos(angle), radius * math.sin(angle), 0) for angle in angles], {}
    if key not in DEVICES:
        raise UserError(f"--array {name} is not known. {suggestion(name, [*DEVICES, 'circle:N:RADIUS'])}")
    return DEVICES[key]
