"""Microphone arrays that are known by name, for recordings that have no meeting file."""

import math
import re

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.names import suggestion

Point = tuple[float, float, float]


def ring(count: int, radius: float, first: float = 0, way: int = 1) -> list[Point]:
    """From `first` degrees, anticlockwise unless `way` is -1."""
    angles = (math.radians(first + way * 360 * index / count) for index in range(count))
    return [(radius * math.cos(angle), radius * math.sin(angle), 0) for angle in angles]


# Each one's microphones in metres, and which channels they are in files that hold others too, by their count.
# docs/arrays.md says where the figures come from.
DEVICES: dict[str, tuple[list[Point], dict[int, tuple[int, ...]]]] = {
    "respeaker-4": (ring(4, 0.02285 * 2**0.5, 45), {6: (1, 2, 3, 4)}),
    "respeaker-4-pi": (ring(4, 0.0406), {}),
    "respeaker-6": (ring(6, 0.0463, 120), {8: (0, 1, 2, 3, 4, 5)}),
    "respeaker-xvf3800": (ring(4, 0.033 * 2**0.5, -45), {6: (2, 3, 4, 5)}),
    "uma-8": ([(0, 0, 0), *ring(6, 0.043, 90, -1)], {8: (0, 1, 2, 3, 4, 5, 6)}),
}


def find_device(name: str) -> tuple[list[Point], dict[int, tuple[int, ...]]]:
    """An entry of `DEVICES`, or `circle:N:RADIUS`: N microphones, anticlockwise from the x axis."""
    key = name.strip().lower()
    if match := re.fullmatch(r"circle:(\d{1,3}):(\d*\.?\d+)\s*(m|cm|mm)?", key.replace(",", ".")):
        count, radius = int(match[1]), float(match[2]) / {"cm": 100, "mm": 1000}.get(match[3], 1)
        if not (2 <= count <= limits.CHANNELS and 0.001 <= radius <= 0.5):
            raise UserError(
                f"--array {name} needs at least 2 microphones, and a radius of 0.001 to 0.5 metres, such as 0.05."
            )
        return ring(count, radius), {}
    if key not in DEVICES:
        raise UserError(f"--array {name} is not known. {suggestion(name, [*DEVICES, 'circle:N:RADIUS'])}")
    return DEVICES[key]
