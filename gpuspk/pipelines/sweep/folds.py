"""Choosing a sweep's best trial, and what that choice is worth on recordings that it did not see."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpuspk.constants import UNKNOWN
from gpuspk.io.labels.references import Reference
from gpuspk.pipelines.score.frames import scored_name
from gpuspk.pipelines.sweep.tally import figures
from gpuspk.pipelines.sweep.trials import Trials


def speaker_folds(references: Sequence[Reference], most: int) -> list[int]:
    """Each recording's fold. Recordings that share a speaker, even through others, share a fold."""
    groups: list[tuple[set[str], list[int]]] = []
    for index, reference in enumerate(references):
        names, members = {scored_name(turn.speaker) for turn in reference.turns} - {UNKNOWN}, [index]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, members = names | group[0], members + group[1]
        groups.append((names, members))
    folds, sizes = [0] * len(references), [0] * most
    for _, members in sorted(groups, key=lambda group: -len(group[1])):
        fold = sizes.index(min(sizes))
        sizes[fold] += len(members)
        for member in members:
            folds[member] = fold
    return folds


def winner(counts: Tensor, metric: str, trials: Trials) -> int:
    """The best trial by counts (trials, counts).

    Of equals it is one that changes the fewest numbers of trial 0, and of those the one most in their middle: a
    threshold that does equally well over a wide range is safest far from that range's ends.
    """
    loss = figures(counts)[metric].nan_to_num() * (-1 if metric.endswith("detection") else 1)
    values = torch.column_stack([*trials.values.values()]).nan_to_num()
    changes = (values != values[0]).sum(1).where(loss <= loss.min() + 1e-9, values.shape[1] + 1)
    equals = (changes == changes.min()).nonzero()[:, 0]
    values = values[equals]
    distance = ((values - values.median(0).values) / (values.amax(0) - values.amin(0))).abs().nansum(1)
    return int(equals[distance.argmin()])


def cross_validate(counts: Tensor, metric: str, trials: Trials) -> float:
    """`metric` pooled over folds (folds, trials, counts), each under the trial that is best on all the others."""
    total = counts.sum(0)
    return figures(torch.stack([own[winner(total - own, metric, trials)] for own in counts]).sum(0))[metric].item()
