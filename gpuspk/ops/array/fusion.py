"""The array paper's decision: rank every seating of the speakers at each array, and fuse the ranks.

Scores are (frames, arrays, people, 1 + speakers), noise first. A configuration gives each person a state: 0 is
silence, and s is speaker s - 1. Every tie goes to the configuration listed first. Scores and weights are float32 and
their sums float64, which makes the sums exact and so the ties the same on every device.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

# Rounds of elimination: how many leading configurations the others are compared with, and one in how many takes part
ROUNDS = ((24, 1), (128, 4))


def class_sizes(people: int, speakers: int) -> list[int]:
    """How many configurations have 0, 1, ... talkers: C(P, n) M! / (M - n)!. They sum to the paper's N_conf."""
    return [math.comb(people, n) * math.perm(speakers, n) for n in range(min(people, speakers) + 1)]


def configurations(people: int, speakers: int) -> Tensor:
    """Every way to seat the speakers, none twice: (configurations, people), fewest talkers first, then in order."""
    table, states = torch.zeros(1, 0, dtype=torch.long), torch.arange(speakers + 1)
    while table.shape[1] < people:
        rows, added = ((table[..., None] != states).all(1) | (states == 0)).nonzero().T
        table = torch.cat([table[rows], added[:, None]], 1)
    return table[table.count_nonzero(1).argsort(stable=True)]


def array_weights(positions: Tensor, centres: Tensor) -> Tensor:
    """α = Σᵢ Σⱼ θᵢⱼ / (P ρᵢ): θ is the angle between two people seen from the array (θᵢᵢ = 360°), ρ their distance.

    Args:
        positions: (frames, people, 2), NaN where absent.
        centres: (arrays, 2).

    Returns:
        (arrays, frames).
    """
    offsets = torch.view_as_complex((positions - centres[:, None, None]).contiguous())
    angles = (offsets[..., None] * offsets[..., None, :].conj()).angle().abs().rad2deg()
    quality = (angles.nansum(-1) + 360) / offsets.abs().clamp_min(0.1)  # somebody may lean over the array
    return quality.nansum(-1) / positions[..., 0].isfinite().sum(-1).clamp_min(1)


def likelihoods(scores: Tensor, table: Tensor) -> Tensor:
    """Each configuration's summed scores, before the penalty: (frames, arrays, configurations)."""
    return scores.double().gather(-1, table.T.expand(*scores.shape[:2], -1, -1)).sum(-2)


def ranks(values: Tensor) -> Tensor:
    """1 for the largest value along the last axis, 2 for the next, and so on."""
    order = values.argsort(dim=-1, descending=True, stable=True)
    places = torch.arange(1, values.shape[-1] + 1, dtype=torch.int32, device=values.device).expand_as(order)
    return places.new_empty(order.shape).scatter_(-1, order, places)


def fuse(scores: Tensor, table: Tensor, penalty: float, weights: Tensor, budget: int) -> Tensor:
    """Per frame, the configuration with the least Σ α R, where R ranks L - penalty x silent people at one array.

    Args:
        table: from `configurations`.
        weights: α, (frames, arrays).
        budget: about how many numbers to hold at once.

    Returns:
        (frames,), rows of `table`.
    """
    costs = penalty * (table == 0).sum(1).double()
    step = max(1, budget // (scores.shape[1] * len(table)))
    parts = zip(scores.split(step), weights.double()[..., None].split(step), strict=True)
    return torch.cat([(ranks(likelihoods(part, table) - costs) * alpha).sum(1).argmin(1) for part, alpha in parts])


def fuse_trials(
    scores: Tensor, table: Tensor, penalties: Tensor, weights: Tensor, factors: Tensor | None, budget: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """What `fuse` decides in each of many trials, without sorting once per trial.

    Among configurations with equally many talkers an array's order does not depend on the penalty, so one that another
    beats at every array never wins. The rank of each that remains is a step function of the penalty: it moves by one
    where its line crosses another's. With the trials in order of penalty, that is a running sum.
    How many remain sets the work, so this waits for the device once for each block of frames.

    Args:
        penalties: (trials,), float64, ascending.
        weights: (frames, arrays), none negative.
        factors: (arrays, trials), none negative, by which each trial multiplies the weights.

    Yields:
        Some frames' indices (n,) and their winning rows of `table` (n, trials), until every frame has come once.
    """
    frames, arrays, people, states = scores.shape
    sizes = class_sizes(people, states - 1)
    talkers = table.count_nonzero(1).double()
    weights, factors = weights.double(), None if factors is None else factors.double()[:, None]
    step = max(1, budget // (arrays * len(table)))
    room = max(1, 2 * budget // (arrays * max(len(table), len(penalties))))  # contenders at once
    for first in range(0, frames, step):
        values = likelihoods(scores[first : first + step], table)
        places = [ranks(group) for group in values.split(sizes, -1)]
        contending = torch.cat([*map(_contenders, places)], -1)
        start = torch.cat([place + sum(sizes[:n]) for n, place in enumerate(places)], -1)  # at a penalty of -∞
        counts, order = contending.sum(1).sort(descending=True)
        rows = contending.argsort(dim=1, descending=True, stable=True)
        widths, done = counts.tolist(), 0
        while done < len(widths):  # frames with about as many contenders go together, so that little is padding
            some = order[done : done + max(1, room // widths[done])]
            own = rows[some, : widths[done]].sort().values
            fused = [
                _fused_ranks(values[some], start[some], part, talkers, penalties, weights[first + some], factors)
                for part in own.split(room, 1)
            ]
            yield first + some, own.gather(1, torch.cat(fused, 1).min(1).indices)
            done += len(some)


def _contenders(places: Tensor) -> Tensor:
    """From ranks (frames, arrays, n), (frames, n) that is False for most of those that another leads at every array.

    No size depends on the values, so that nothing waits for the device.
    """
    count, totals = places.shape[2], places.sum(1)
    alive = torch.ones_like(totals, dtype=torch.bool)
    for pivots, share in ROUNDS:
        rows = totals.where(alive, 2**62).topk(min(count, max(pivots, count // share)), largest=False).indices
        left = places.gather(2, rows[:, None].expand(-1, places.shape[1], -1))
        unbeaten = (left[:, :, None] - left[:, :, :pivots, None]).amin(1).amax(1) <= 0
        alive.scatter_(1, rows, alive.gather(1, rows) & unbeaten)
    return alive


def _fused_ranks(
    values: Tensor,
    start: Tensor,
    rows: Tensor,
    talkers: Tensor,
    penalties: Tensor,
    weights: Tensor,
    factors: Tensor | None,
) -> Tensor:
    """Σ α R of the configurations `rows` (frames, n) in every trial: (frames, n, trials)."""
    index, weights = rows[:, None].expand(-1, values.shape[1], -1), weights[..., None]
    slopes = (talkers[rows][..., None] - talkers)[:, None]
    ordered = torch.empty_like(values).scatter_(2, start.long() - 1, values)  # searches in order are much quicker
    crossings = (ordered[:, :, None] - values.gather(2, index)[..., None]).div_(slopes.where(slopes != 0, 1))
    trial = torch.searchsorted(penalties, crossings, right=True)  # the first whose penalty is past the crossing
    moves, start = slopes.sign() * -weights[..., None], start.gather(2, index) * weights
    if factors is None:  # every trial weights the arrays alike, so one running sum serves them all
        trial, moves = (part.transpose(1, 2).flatten(2)[:, None] for part in (trial, moves))
        start = start.sum(1, keepdim=True)
    steps = values.new_zeros(*start.shape, len(penalties) + 1)
    steps[..., 0] = start
    ranks = steps.scatter_add_(3, trial, moves).cumsum_(3)[..., :-1]
    return ranks[:, 0] if factors is None else ranks.mul_(factors).sum(1)
