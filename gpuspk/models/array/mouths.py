"""Where sound comes from: each mouth near its track or seat, and the strongest source where nobody is."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from gpuspk.constants import FRAME

STEPS = 5  # of the grid, from a person's place to the rim of the search
HEIGHTS = (-0.3, 0.6, 10)  # searched about the expected height: lowest, highest, count
ROOM_METRES = 4.0  # round the microphones, in which other sources are looked for
STILL_METRES = 0.15  # a chunk counts if the person is this near their resting place
MOVED_METRES = 0.4  # a new resting place this far from the last starts the search anew
MEMORY_SECONDS = 60.0  # over which votes fade: people shift in their seats
FAINT = 0.03  # a direct share below this is chance
ELSEWHERE = 0.75  # a source where nobody is counts for this much, since it may lie in line with a talker
LOYALTY = 0.15  # a close call for a chunk goes to whoever won most of the span
DOUBT = 1e-3  # the prior's worth, in votes: about one faint chunk
SHARPNESS = 40.0


class Mouths:
    """Votes on a grid of offsets round each person. A chunk votes in the grid with its strongest source.

    One more grid covers the rest of the room. Call `candidates` and then `vote`, on one span or on several.
    """

    def __init__(self, people: int, reach: float, centre: Tensor) -> None:
        across = torch.linspace(-reach, reach, 2 * STEPS + 1)
        grid = torch.cartesian_prod(across, across, torch.linspace(*HEIGHTS))
        grid = grid[grid[:, :2].norm(dim=1) < 1.05 * reach]
        turn = torch.arange(len(grid)) + 0.5  # a sunflower's spiral, at heights up to a metre over the microphones
        spiral = torch.polar(ROOM_METRES * (turn / len(grid)).sqrt(), turn * math.pi * (3 - math.sqrt(5)))
        self._room = torch.column_stack([torch.view_as_real(spiral), turn * math.sqrt(2) % 1]).to(centre) + centre
        self._prior = -(grid / torch.tensor([reach, reach, 0.4])).square().sum(1).to(centre)
        self._grid, self._reach = grid.to(centre), reach
        self._votes, self._resting = centre.new_zeros(people, len(grid)), centre.new_zeros(1, people, 3)

    def candidates(self, places: Tensor) -> Tensor:
        """Points (spans, people + 1, grid, 3) round where each of `places` (spans, chunks, people, 3) mostly is."""
        near = vector_norm(places[:, :, None] - places[:, None], dim=4) < STILL_METRES
        best = near.sum(2).argmax(1)[:, None]
        resting = places.take_along_dim(best[..., None], 1)[:, 0]
        before = torch.cat([self._resting[-1:], resting[:-1]])
        stayed = vector_norm(resting - before, dim=2, keepdim=True) < MOVED_METRES
        self._kept = stayed * math.exp(-places.shape[1] * FRAME / MEMORY_SECONDS)
        self._places, self._resting, self._still = places, resting, near.take_along_dim(best[:, None], 1)[:, 0].mT
        self._points = torch.cat([resting[:, :, None] + self._grid, self._room.expand(len(places), 1, -1, 3)], 1)
        return self._points

    def vote(self, fits: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The mouths and then the other source, (chunks, people + 1, 3), NaN if absent; and their claims to each chunk.

        Args:
            fits: per array, `direct_sound` at the candidates, weighted: (spans, people + 1, grid, chunks) and (..., 1).
        """
        match, norm = (torch.stack(parts).sum(0) for parts in zip(*fits, strict=True))
        share = match * (norm * norm.mean(2, keepdim=True)).clamp_min(1e-6).rsqrt()
        apart = vector_norm(self._points[..., None, :2] - self._resting[:, None, None, :, :2], dim=4)
        nearest = apart.nan_to_num_(math.inf).amin(3)
        own = (nearest[:, :-1] >= apart.diagonal(dim1=1, dim2=3).mT) * (1 + 0.05 * self._prior)
        share *= torch.cat([own, ELSEWHERE * (nearest[:, -1:] > 2 * self._reach)], 1)[..., None]
        settled = (self._still | self._places[..., 0].isnan().mT).all(1, keepdim=True)  # else it may be one who walks
        peak = share.amax(2) * torch.cat([self._still, settled], 1)
        weight = (peak - FAINT).relu().square() * (peak >= peak.amax(1, keepdim=True))
        cast, won = (share * weight[:, :, None]).sum(3), weight.sum(2, keepdim=True)
        votes = cast[:, :-1]
        for span, kept in zip(votes, self._kept, strict=True):
            self._votes = span.addcmul_(self._votes, kept)
        votes = votes / (votes.amax(2, keepdim=True).relu() + DOUBT)
        offsets = ((SHARPNESS * votes + self._prior).softmax(2)[..., None] * self._grid).sum(2)
        other = self._room[cast[:, -1:].argmax(2)].where(won[:, -1:] > DOUBT, torch.nan)
        claims = (peak - FAINT).relu() * (1 + LOYALTY * won / won.amax(1, keepdim=True).clamp_min(1e-9))
        mouths = torch.cat([self._places + offsets[:, None], other[:, None].expand(-1, peak.shape[2], 1, 3)], 2)
        return mouths.flatten(0, 1), claims.mT.flatten(0, 1)
