"""How well a body at a place explains laser scans.

A view is one scan on BEARINGS directions of the room: the range of a foreground echo, minus the range of a background
echo, and 0 where nothing is known. Views are (..., scanners, BEARINGS), and places (..., 2, count).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

BEARINGS = 1024
STEP = 2 * math.pi / BEARINGS
RAYS = 9  # read across a body
DOUBT = 0.3  # the most that one scanner can count against a place: it may look over a short person's head
SEED_METRES = 0.08  # of foreground between places that are tried for a new person
MOST_SEEDS = 384


@dataclass(frozen=True)
class Body:
    """The outline that a person shows in the scanners' plane."""

    rays: Tensor  # (4, RAYS): offset to the side, how far before the centre an echo is due, and two weights
    tolerance: float  # metres by which an echo may miss the outline
    spacing: float  # metres: two people are no nearer
    depth: float  # metres from the outline to the centre

    @classmethod
    def torso(cls, radius: float, device: torch.device) -> "Body":
        """A round, solid body. Rays reach past its sides, so that a wider or narrower one is still centred."""
        side = torch.linspace(-1, 1, RAYS)
        hit, solid = 1 - 0.7 * side**2, (1 - (side / 0.6) ** 2).clamp(min=0)
        rays = torch.stack([1.3 * radius * side, radius * (1 - 0.8 * side**2), hit / hit.sum(), solid / solid.sum()])
        return cls(rays.to(device), 0.18, 2.1 * radius, 0.8 * radius)

    @classmethod
    def legs(cls, device: torch.device) -> "Body":
        """One or two legs anywhere within a stride. Rays may pass between them."""
        side = torch.linspace(-1, 1, RAYS)
        hit = 1 - 0.7 * side**2
        return cls(
            torch.stack([0.32 * side, 0 * side + 0.05, 3 * hit / hit.sum(), 0 * side]).to(device), 0.45, 0.7, 0.05
        )


def occupancy(places: Tensor, views: Tensor, origins: Tensor, body: Body) -> Tensor:
    """Each scanner's evidence for a body at each place: about 0.7 in full view, 0 in shadow, -DOUBT in empty space.

    Of the rays across the body, one that ends on its outline counts for it, and one that passes through counts against
    it. One that ends earlier says nothing, since the space behind an echo may be occupied.

    Args:
        places: (..., 2, count).
        views: (..., scanners, BEARINGS).
        origins: (scanners, 2).

    Returns:
        (..., scanners, count).
    """
    side, ahead, hit_weight, solid_weight = body.rays
    x, y = (places[..., None, :, :] - origins[:, :, None]).split(1, -2)
    distance = torch.hypot(x, y).clamp_(min=0.2 + body.tolerance)
    bearing = torch.atan2(y, x).div_(STEP).add_(2 * BEARINGS + 0.5)
    index = torch.addcdiv(bearing, side[:, None] / STEP, distance).int().bitwise_and_(BEARINGS - 1).long()
    ranges = views.gather(-1, index.flatten(-2)).view_as(index)
    through = ranges.abs().sub_(distance).clamp_(0, 0.1)
    miss = ranges.sub_(distance).add_(ahead[:, None]).square_().clamp_(max=body.tolerance**2)
    against = miss.mul_(hit_weight[:, None] / body.tolerance**2).addcmul_(through, solid_weight[:, None], value=10)
    return (hit_weight.sum() - against.sum(-2)).clamp_(min=-DOUBT)


def foreground_metres(views: Tensor) -> Tensor:
    """(..., scanners * BEARINGS): the running width of the foreground."""
    return views.flatten(-2).clamp(min=0).cumsum(-1).mul_(STEP)


def seeds(views: Tensor, origins: Tensor, body: Body) -> Tensor:
    """Places (times, 2, count) just behind the foreground, evenly along it. Waits for the device once."""
    running = foreground_metres(views)
    total = running[:, -1:]
    count = min(int(total.max() / SEED_METRES) + 1, MOST_SEEDS)
    along = (torch.arange(count, device=views.device) + 0.5) * (total / count).clamp(min=SEED_METRES)
    index = torch.searchsorted(running, along).clamp(max=running.shape[1] - 1)
    reach = torch.where(along < total, views.flatten(-2).gather(1, index) + body.depth, 1e3)
    bearing = index % BEARINGS * STEP
    return origins[index // BEARINGS].mT + reach[:, None] * torch.stack([bearing.cos(), bearing.sin()], 1)


def apart(first: Tensor, second: Tensor) -> Tensor:
    """Squared distances (..., a, b) between places (..., 2, a) and (..., 2, b)."""
    x, y = (first[..., :, None] - second[..., None, :]).unbind(-3)
    return (x * x).addcmul_(y, y)


def sightings(views: Tensor, origins: Tensor, body: Body, least: float) -> Tensor:
    """(times, 2, most people): the seeds with evidence of `least` and none better nearby; NaN fills up."""
    places = seeds(views, origins, body)
    evidence = occupancy(places, views, origins, body).sum(1)
    evidence, order = evidence.sort(descending=True, stable=True)
    count = int((evidence > least).sum(1).max())
    places = places.gather(2, order[:, None, :count].expand(-1, 2, -1))
    best = (evidence[:, :count] > least) & ~(apart(places, places) < body.spacing**2).tril(-1).any(-1)
    order = best.sort(descending=True, stable=True).indices[:, None, : int(best.sum(1).max())]
    return torch.where(best[:, None], places, torch.nan).gather(2, order.expand(-1, 2, -1))


def usual_width(views: Tensor) -> float:
    """The width of the unbroken stretch in which the median metre of foreground lies; 0 if there is none."""
    ranges = -torch.max_pool1d(-torch.max_pool1d(views, 5, 1, 2), 5, 1, 2).flatten()  # closes over lost echoes
    stretch = (ranges.diff(prepend=ranges[:1]).abs() > 0.12).cumsum(0)
    widths = torch.bincount(stretch, ranges.clamp(min=0) * STEP).sort().values
    running = widths.cumsum(0)
    return float(widths[torch.searchsorted(running, running[-1] / 2)])


def inside(points: Tensor, polygon: Tensor) -> Tensor:
    """Whether points (..., 2) lie in a polygon (corners, 2), by its winding angle about them."""
    corners = torch.complex(*(polygon - points[..., None, :]).unbind(-1))
    return (corners.roll(1, -1) * corners.conj()).angle().sum(-1).abs() > math.pi
