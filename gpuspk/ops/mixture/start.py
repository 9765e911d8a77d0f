"""Placing components, for many models at once: k-means++ in a fixed number of rounds, and what each one is worth."""

import torch
from torch import Tensor

from gpuspk.ops.mixture.reference import expand
from gpuspk.ops.mixture.types import LN2, NEVER, Mixtures
from gpuspk.ops.tiles import product, tile_rows

ROUNDS = 32
_TRIALS = 16


def seed_means(frames: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw frames with odds in proportion to their squared distance from those drawn so far.

    Up to 32 seeds come one by one, each the best of a few trials; more come several to a round.

    Args:
        frames: (models, frames, dims), in random order.
        generator: on the CPU, so that every device draws the same.

    Returns:
        The seeds (models, count, dims), and the mean squared distance from a frame to its nearest seed (models).
    """
    centred = (frames - frames.mean(1, keepdim=True)).double()
    norms = centred.square().sum(-1)
    columns = torch.cat([-2 * centred, norms.unsqueeze(-1)], -1).mT

    def distances(indices: Tensor) -> Tensor:
        seeds = torch.nn.functional.pad(centred.take_along_dim(indices.unsqueeze(-1), 1), (0, 1), value=1.0)
        return product(seeds, columns).add_(norms.gather(1, indices).unsqueeze(-1))

    chosen = [torch.zeros(len(frames), 1, dtype=torch.long, device=frames.device)]
    nearest = distances(chosen[0])[:, 0]
    step = max(1, -(-(count - 1) // ROUNDS))
    trials = max(1, min(_TRIALS, 32 // step))
    rounds = range(1, count, step)
    races = torch.rand(len(rounds), trials, frames.shape[1], generator=generator).to(frames.device).log_().neg_()
    for race, drawn in zip(races, rounds, strict=True):
        picks = (nearest.unsqueeze(1) / race).topk(min(step, count - drawn)).indices
        outcomes = distances(picks.flatten(1)).unflatten(1, (trials, -1)).amin(2).minimum(nearest.unsqueeze(1))
        best = outcomes.sum(-1).argmin(-1).view(-1, 1, 1)
        chosen.append(picks.take_along_dim(best, 1)[:, 0])
        nearest = outcomes.take_along_dim(best, 1)[:, 0]
    return frames.take_along_dim(torch.cat(chosen, 1).unsqueeze(-1), 1), nearest.mean(-1).clamp_min(0)


def removal_costs(mixtures: Mixtures) -> Tensor:
    """Nats per frame that are lost if a component's frames go to its nearest neighbour: weight · KL divergence.

    Of two neighbours only the lighter can go, so the cost of the other is infinite.

    Args:
        mixtures: a batch.

    Returns:
        (models, components).
    """
    weights, means, variances = mixtures.parameters
    centre, matrix = Mixtures(torch.full_like(weights, 1 / weights.shape[-1]), means, variances).exact_densities
    expected = expand(means, centre)
    expected[..., len(centre) : -1] += variances
    own = (expected * matrix).sum(-1)
    rows = tile_rows(weights.numel(), weights.device)
    nearest = []
    for first in range(0, weights.shape[-1], rows):
        scores = product(expected[:, first : first + rows], matrix.mT)
        scores.diagonal(first, 1, 2).fill_(NEVER)
        nearest.append(scores.max(-1))
    other, neighbour = (torch.cat(part, 1) for part in zip(*nearest, strict=True))
    return (weights * (own - other) * LN2).masked_fill_(weights >= weights.gather(1, neighbour), torch.inf)
