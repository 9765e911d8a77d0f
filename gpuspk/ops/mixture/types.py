"""Diagonal Gaussian mixtures and their statistics. Leading axes, where there are any, count models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

LN2 = math.log(2)
NEVER = -1e30  # the log-density of what cannot happen: -inf would give NaN in products and differences
SHARP = 1000.0  # Σ (mean - centre)² / variance, beyond which rounding in float32 can move a log-density by 1e-3


class Densities(NamedTuple):
    """log₂ (weight · density) of each component as matrix @ [y, y², 1], where y = frame - centre."""

    centre: Tensor  # (dims)
    matrix: Tensor  # (models, components, 2 · dims + 1)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The parameters of one mixture or of many. Indexing picks models."""

    weights: Tensor  # (..., components), summing to 1
    means: Tensor  # (..., components, dims)
    variances: Tensor  # (..., components, dims)
    sharp: Tensor | None = None  # indices of the components that need float64; see `guarded`

    @classmethod
    def stack(cls, models: Sequence["Mixtures"]) -> Self:
        """Single models of one size as a batch."""
        return cls(*map(torch.stack, zip(*(model.parameters for model in models), strict=True)))

    @property
    def parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.weights, self.means, self.variances

    def __getitem__(self, models: Any) -> Self:
        return type(self)(self.weights[models], self.means[models], self.variances[models], self.sharp)

    def to(self, device: torch.device | str) -> Self:
        sharp = None if self.sharp is None else self.sharp.to(device)
        return type(self)(self.weights.to(device), self.means.to(device), self.variances.to(device), sharp)

    def fault(self) -> str | None:
        """Why these are not the parameters of one mixture, if they are not. Waits for the device."""
        weights, means, variances = self.parameters
        if means.ndim != 2 or not means.numel() or variances.shape != means.shape or weights.shape != means.shape[:1]:
            return "the shapes of weights, means and variances disagree"
        if not math.isfinite(means.sum() + variances.sum()) or variances.min() <= 0:
            return "means must be finite, and variances finite and positive"
        if not (weights.min() >= 0 and abs(float(weights.sum()) - 1) < 1e-4):
            return "weights must sum to 1, with none negative"
        return None

    def guarded(self, strict: bool = False) -> Self:
        """The same, with the components marked that are too narrow for float32. Waits for the device once.

        `strict` keeps every frame's score within 1e-3. Otherwise the limit is per dimension, which is enough to
        train and to compare models, and which floored variances seldom reach.
        """
        _, matrix, distance = self._exact
        precisions = matrix[..., self.means.shape[-1] : -1]
        sharp = (
            (distance > SHARP * (1 if strict else self.means.shape[-1]))
            | (precisions.amin(-1) < -1e20)
            | (precisions.amax(-1) > -1e-20)
        )
        indices = sharp.any(0).nonzero()[:, 0]
        return replace(self, sharp=indices) if len(indices) else self

    @cached_property
    def densities(self) -> Densities:
        """In float32, without the sharp components."""
        centre, matrix, _ = self._exact
        if self.sharp is not None:
            matrix = matrix.index_fill(1, self.sharp, 0)
            matrix[..., -1].index_fill_(1, self.sharp, NEVER)
        return Densities(centre, matrix.float())

    @cached_property
    def exact_densities(self) -> Densities:
        """In float64, of all components."""
        return Densities(self._exact[0].double(), self._exact[1])

    @property
    def centre(self) -> Tensor:
        """That of `densities`."""
        return self._exact[0]

    @property
    def distances(self) -> Tensor:
        """Σ (mean - centre)² / variance, (models, components): the size of the terms that cancel in a log-density."""
        return self._exact[2]

    @cached_property
    def _exact(self) -> tuple[Tensor, Tensor, Tensor]:
        shape = (-1, *self.means.shape[-2:])
        weights = self.weights.double().reshape(shape[:2])
        means, variances = self.means.double().reshape(shape), self.variances.double().reshape(shape)
        centre = (weights.flatten() @ means.flatten(0, 1)).div_(len(weights)).float()
        means = means - centre
        linear = means / variances
        distance = (linear * means).sum(-1)
        spread = variances.log().sum(-1).add_(distance).add_(shape[2] * math.log(2 * math.pi))
        constant = weights.log().sub_(spread, alpha=0.5).clamp_min_(NEVER)
        return centre, torch.cat([linear, -0.5 / variances, constant[..., None]], -1).div_(LN2), distance


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums over frames x with posteriors p, in float64. Those of two sets of frames add up; indexing picks sets."""

    counts: Tensor  # (..., components): Σ p
    first: Tensor  # (..., components, dims): Σ p x
    second: Tensor  # (..., components, dims): Σ p x²
    log_likelihood: Tensor  # (...): Σ log p(x)

    @classmethod
    def uncentred(cls, sums: Tensor, centre: Tensor, log_likelihood: Tensor) -> Self:
        """From Σ p [y, y², 1] (..., components, 2 · dims + 1), where y = x - centre."""
        dims, centre = len(centre), centre.double()
        first = torch.addcmul(sums[..., :dims], sums[..., -1:], centre)
        second = torch.addcmul(sums[..., dims:-1], first + sums[..., :dims], centre)
        return cls(sums[..., -1], first, second, log_likelihood)

    @property
    def sums(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.counts, self.first, self.second, self.log_likelihood

    @cached_property
    def mean_log_likelihood(self) -> Tensor:
        return self.log_likelihood / self.counts.sum(-1)

    def __add__(self, other: "Statistics") -> Self:
        return type(self)(*map(torch.add, self.sums, other.sums))

    def __getitem__(self, sets: Any) -> Self:
        return type(self)(*(part[sets] for part in self.sums))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(part.to(device) for part in self.sums))
