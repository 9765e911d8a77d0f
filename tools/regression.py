"""The two regressions of `calibrate.py`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

RIDGE = 1e-7


def logistic_weights(terms: Tensor, truth: Tensor) -> tuple[float, ...]:
    """Of the terms (trials, terms) whose weighted sum is the log-odds of `truth` (trials)."""
    terms, truth = terms.double(), truth.double()
    return _minimum(lambda weights: binary_cross_entropy_with_logits(terms @ weights, truth), terms.shape[1])


def choice_weights(terms: Sequence[Tensor], present: Sequence[Tensor]) -> tuple[float, ...]:
    """A conditional logit, for recordings with terms (frames, voices, terms).

    `present` (frames, voices, people) marks the voices of each person who talks. Any of them may be chosen.
    """
    trials = []
    for own, marks in zip(terms, present, strict=True):
        frames, people = marks[::3].any(1).nonzero().T  # neighbouring frames say the same
        trials.append((own[3 * frames].double(), marks[3 * frames, :, people]))

    def loss(weights: Tensor) -> Tensor:
        logs = [(own @ weights).log_softmax(1).masked_fill(~marks, -torch.inf).logsumexp(1) for own, marks in trials]
        return -torch.cat(logs).mean()

    return _minimum(loss, terms[0].shape[2])


@torch.enable_grad()
def _minimum(loss: Callable[[Tensor], Tensor], size: int) -> tuple[float, ...]:
    weights = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimiser.zero_grad()
        (total := loss(weights) + RIDGE * weights.square().sum()).backward()
        return total

    optimiser.step(step)
    return tuple(weights.tolist())
