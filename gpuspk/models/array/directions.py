"""The directions that talk comes from: in each half second, and as the seats of some minutes."""

import torch
from torch import Tensor

from gpuspk.ops.array.doa import Onsets, direction_grid, separation, strongest, whitened_steering

METRES = 1.5  # at which talkers are expected, for the curvature of their waves
TILE = 16  # chunks that a CPU takes at once
CLEAR = 0.05  # a chunk's vote from which it counts fully, where 1 is every bin new, audible and from one direction
BESIDE = (0.05, 0.3)  # of the strongest source's vote: from where another begins to count, and counts fully
SPREAD = 0.1  # `separation` by which one talker's chunks scatter
APART = 0.33  # and the least between two seats: 19° round a ring
LEAST, LEAST_SHARE = 0.9, 0.003  # of chunks, that make a seat: so many, and this share of all
STEEP = 0.8  # the sine from which a direction counts half: echo from all round seems to come from above
MOST_SEATS = 16


class DirectionFinder:
    """For one array. Directions are indices into `grid`."""

    def __init__(self, microphones: Tensor) -> None:
        self.grid = direction_grid(microphones)
        self._steering = whitened_steering(microphones.mean(0) + METRES * self.grid, microphones)
        self._apart = separation(self.grid, self.grid, microphones).cpu()

    def __call__(self, onsets: Onsets) -> tuple[Tensor, Tensor]:
        """`strongest` of each chunk."""
        size = TILE if self.grid.is_cpu else len(onsets.weights)
        tiles = map(Onsets, onsets.vectors.split(size), onsets.weights.split(size))
        directions, votes = zip(*(strongest(tile, *self._steering) for tile in tiles), strict=True)
        return torch.cat(directions), torch.cat(votes)

    def seats(self, directions: Tensor, votes: Tensor) -> Tensor:
        """Unit vectors (seats, 3), the busiest first, from the `strongest` of chunks of talk. All on the CPU."""
        first, (low, high) = votes[:, :1], BESIDE
        counts = ((votes / first.clamp_min(1e-9) - low) / (high - low)).clamp(0, 1) * (votes / CLEAR).clamp_max(1)
        mass = torch.zeros(len(self.grid)).index_add_(0, directions.flatten(), counts.flatten())
        near, grid = (-0.5 * (self._apart / SPREAD).square()).exp(), self.grid.cpu()
        seats: list[Tensor] = []
        free = 1 - 0.5 * (grid[:, 2] > STEEP)
        least = LEAST + LEAST_SHARE * mass.sum()
        while len(seats) < MOST_SEATS and (top := (near @ mass * free).max(0)).values > least:
            seats.append(near[top.indices] * mass @ grid)
            free *= self._apart[top.indices] > APART
            mass = mass * (self._apart[top.indices] > 0.75 * APART)
        return torch.nn.functional.normalize(torch.stack(seats)) if seats else grid[:0]
