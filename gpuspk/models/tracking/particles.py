"""One particle filter per person, for many spans of a recording at once."""

import torch
from torch import Tensor

from gpuspk.ops.laser.occupancy import Body, apart, occupancy, sightings

TICKS = 10  # steps a second
SPAN = 60  # ticks that one batch of filters reports
LEAD = 6  # ticks before a span, in which its filters find the people and their speeds
LOOK = 2  # ticks between looks for new people; it divides SPAN and LEAD
COAST = 3  # ticks that a filter outlives its evidence
BIRTH, SEEN = 0.35, 0.2  # the evidence that starts a filter, and that keeps it going
SHARPNESS = 15.0  # log-likelihood per unit of evidence
SHIFT, LURCH = 0.025, 0.08  # metres of random perturbation a tick: of most particles, and of every fourth
CARRIED = 0.6  # the share of a perturbation that stays as velocity


class ParticleFilters:
    """Linear motion with random perturbation, weights from occupancy, and the weighted mean as the estimate.

    A filter forgets its start within a few steps. So a recording is cut into overlapping spans that run side by side,
    and the number of steps does not grow with its length. Each span has slots, which people take and leave.
    """

    def __init__(self, origins: Tensor, body: Body, particles: int, seed: int) -> None:
        self.origins, self.body = origins, body
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(LEAD + SPAN + 1, 2, particles, generator=generator)
        noise -= noise.mean(-1, keepdim=True)
        shifts = noise[1:] * torch.where(torch.arange(particles) % 4 == 0, LURCH, SHIFT)
        self.kicks = torch.cat([shifts, CARRIED * shifts], 1).to(origins)  # to x, y and their change per tick
        self.newborn = torch.cat([0 * noise[0], noise[0] * 0.5 / TICKS]).to(origins)
        self.comb = ((torch.arange(particles) + torch.rand(LEAD + SPAN, 1, generator=generator)) / particles).to(
            origins
        )

    def follow(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Track through (LEAD + spans * SPAN, scanners, BEARINGS) views.

        Returns:
            Places (spans * SPAN, slots, 2), NaN where a slot sees nobody, and (spans * SPAN, slots) numbers that are
            equal within the life of one filter.
        """
        found = sightings(views[::LOOK], self.origins, self.body, BIRTH)
        found = torch.nn.functional.pad(found, (0, 1), value=torch.nan)  # a slot to spare
        return self.run(
            views.unfold(0, LEAD + SPAN, SPAN).movedim(-1, 0),
            found.unfold(0, (LEAD + SPAN) // LOOK, SPAN // LOOK).movedim(-1, 0),
        )

    def run(self, views: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        """`follow`, given views (ticks, spans, scanners, BEARINGS) and sightings (looks, spans, 2, slots)."""
        _, spans, _, slots = found.shape
        state = views.new_zeros(spans, 4, slots, self.comb.shape[1])
        unseen = views.new_full((spans, slots), COAST + 1)
        others = ~torch.eye(slots, dtype=torch.bool, device=views.device)
        births = torch.zeros_like(unseen, dtype=torch.long)
        places, lives = [], []
        for tick, view in enumerate(views):
            state[:, :2] += state[:, 2:]
            state += self.kicks[tick, :, None]
            alive = unseen <= COAST
            state, place, seen = self._update(state, view, alive, others, self.comb[tick])
            unseen = torch.where(seen, 0, unseen + 1)
            if tick % LOOK == 0:
                born, start = self._births(found[tick // LOOK], place, unseen <= COAST)
                state = torch.where(born[:, None, :, None], _at(start) + self.newborn[:, None], state)
                place, unseen, births = torch.where(born[:, None], start, place), unseen * ~born, births + born
            places.append(torch.where(unseen[:, None] == 0, place, torch.nan))
            lives.append(births)
        filters = torch.arange(spans * slots, device=views.device).view(spans, 1, slots) * (LEAD + SPAN)
        return torch.stack(places[LEAD:], 1).mT.flatten(0, 1), (torch.stack(lives[LEAD:], 1) + filters).flatten(0, 1)

    def _update(
        self, state: Tensor, view: Tensor, alive: Tensor, others: Tensor, comb: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Weigh and resample (spans, 4, slots, particles). Also gives the means, and which filters see their person."""
        particles = state[:, :2]
        predicted = torch.where(alive[:, None], particles.mean(-1), torch.inf)
        evidence = occupancy(particles.flatten(2), view, self.origins, self.body).sum(1).view_as(state[:, 0])
        distances = apart(predicted, particles.flatten(2)).unflatten(2, evidence.shape[1:])
        own = distances.amin(1) == distances.diagonal(dim1=1, dim2=2).mT  # no particle may take a neighbour's echoes
        weights = (SHARPNESS * evidence.masked_fill_(~own, -1)).softmax(-1)
        place = (weights[:, None] * particles).sum(-1)
        crowded = ((apart(place, predicted) < (0.7 * self.body.spacing) ** 2) & others).any(-1)
        seen = alive & ~crowded & ((weights * evidence).sum(-1) > SEEN)
        running = torch.where(seen[..., None], weights, 1 / len(comb)).cumsum(-1)
        drawn = torch.searchsorted(running, comb.expand_as(running).contiguous()).clamp_(max=len(comb) - 1)
        state = state.gather(3, drawn[:, None].expand_as(state))
        return state, state[:, :2].mean(-1), seen

    def _births(self, found: Tensor, place: Tensor, alive: Tensor) -> tuple[Tensor, Tensor]:
        """Give the k-th sighting that no filter is near to the k-th free slot: which slots, and their places."""
        new = found[:, 0].isfinite() & ~((apart(found, place) < self.body.spacing**2) & alive[:, None]).any(-1)
        pairs = (new.cumsum(1)[..., None] == (~alive).cumsum(1)[:, None]) & new[..., None] & ~alive[:, None]
        return pairs.any(1), (found.nan_to_num()[..., None] * pairs[:, None]).sum(2)


def _at(places: Tensor) -> Tensor:
    """States (spans, 4, slots, 1) at rest at `places` (spans, 2, slots)."""
    return torch.nn.functional.pad(places, (0, 0, 0, 2))[..., None]
