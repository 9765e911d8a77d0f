"""What stands out from a room's steady noise, and from its echo."""

import math

import torch
from torch import Tensor

from gpuspk.constants import FRAME
from gpuspk.ops.array import spatial
from gpuspk.ops.array.spatial import HOP, WIDTH

FLOOR_RISE = 0.15  # nats a second, by which the noise floor may climb
OVER_FLOOR = 4.0  # times the floor, from which a bin is audible; the floor lies below the mean of the noise
DIGITAL_SILENCE = 1e-18


class NoiseFloor:
    """Each group's quietest recent tenth of a second."""

    def __init__(self, device: torch.device) -> None:
        self._floor = torch.tensor(math.inf, device=device)
        self._last = torch.zeros(1, 1, HOP, device=device)

    def push(self, energy: Tensor, spans: int) -> tuple[Tensor, Tensor, Tensor]:
        """Of `energy` (chunks, GROUPS, 1, snapshots): the floor, and each bin's shares above it and new."""
        tenths = energy.masked_fill(energy < DIGITAL_SILENCE, math.inf).unflatten(3, (-1, 5 * WIDTH)).mean(4)
        floors, chunks = tenths.unflatten(0, (spans, -1)).amin((1, 4))[..., None], len(energy) // spans
        for floor in floors:
            self._floor = floor.copy_(floor.minimum(self._floor * math.exp(FLOOR_RISE * FRAME * chunks)))
        joined = torch.cat([self._last, spatial.frames(energy)], 1)
        self._last = joined[:, -1:]
        floors = floors.repeat_interleave(chunks, 0)
        rising = (1 - spatial.snapshots(joined[:, :-1]) / energy).relu_()
        return floors, (1 - OVER_FLOOR * floors / energy).relu_(), rising
