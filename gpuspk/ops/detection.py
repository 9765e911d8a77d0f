"""The measures of speaker detection (Brümmer and du Preez, 2006), on the CPU and in float64."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus


@dataclass(frozen=True)
class Det:
    """The detection error tradeoff. A trial is accepted if its score reaches the threshold."""

    scores: Tensor  # (values), each once and rising
    targets: Tensor  # (values): the share of the target trials that have it
    nontargets: Tensor  # (values): and of the others

    @classmethod
    def of(cls, scores: Tensor, labels: Tensor) -> Self:
        """`labels` is true for target trials. There must be some of both kinds."""
        values, places = scores.cpu().unique(return_inverse=True)
        counts = (places[own].bincount(minlength=len(values)).double() for own in (labels, ~labels))
        return cls(values.double(), *(count / count.sum() for count in counts))

    @cached_property
    def rates(self) -> tuple[Tensor, Tensor]:
        """Of misses and of false alarms, with each score as the threshold, and then with one above them all."""
        return pad(self.targets.cumsum(0), (1, 0)), pad(self.nontargets.flip(0).cumsum(0).flip(0), (0, 1))

    def eer(self) -> tuple[float, float]:
        """The equal error rate, where the straight line between two neighbours on the curve has it; its threshold."""
        misses, false_alarms = self.rates
        gaps = misses - false_alarms
        last = int((gaps < 0).sum()) - 1
        rate = misses[last].lerp(misses[last + 1], gaps[last] / (gaps[last] - gaps[last + 1]))
        return float(rate), float(self.scores[last : last + 2].mean())

    def costs(self, p_target: float) -> Tensor:
        """The detection cost function at each of `rates`, with equal costs, over that of the better blind guess."""
        misses, false_alarms = self.rates
        return (p_target * misses + (1 - p_target) * false_alarms) / min(p_target, 1 - p_target)

    def cllr(self) -> float:
        """The cost of the scores as natural log-likelihood ratios, in bits."""
        nats = self.targets @ softplus(-self.scores) + self.nontargets @ softplus(self.scores)
        return float(nats) / math.log(4)

    def min_cllr(self) -> float:
        """Cllr after the best calibration that keeps the order of the scores."""
        from scipy.optimize import isotonic_regression

        weights = self.targets + self.nontargets
        chances = torch.from_numpy(isotonic_regression((self.targets / weights).numpy(), weights=weights.numpy()).x)
        return abs(float((self.targets.xlogy(chances) + self.nontargets.xlogy(1 - chances)).sum())) / math.log(4)
