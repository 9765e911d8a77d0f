"""GMM supervectors: voices as shifts of a UBM's means (Campbell, Sturim and Reynolds, 2006).

The *sums* of a stretch of speech, (..., components, dims + 1), are its centred Baum-Welch statistics: per component
Σ p (x - μ) / σ over its frames x with posteriors p, and last Σ p.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.ops.mixture import component_scores
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.mixture.update import map_estimate
from gpuspk.ops.tiles import product

RELEVANCE = 4.0  # frames at which MAP adaptation trusts a component's data as much as the UBM
NEGLIGIBLE = -25.0  # log-posteriors are held above this: denormal numbers are slow


def voice_sums(frames: Tensor, weights: Tensor, mixture: Mixtures) -> Tensor:
    """(..., frames, dims) and how much each counts (..., frames) to sums (..., components, dims + 1)."""
    scores = component_scores(frames, mixture)
    shares = scores.sub_(scores.amax(-1, keepdim=True)).clamp_min_(NEGLIGIBLE).softmax(-1)
    sums = product(shares.mT, pad(frames, (0, 1), value=1.0) * weights[..., None])
    sums[..., :-1].addcmul_(sums[..., -1:], mixture.means, value=-1).mul_(mixture.variances.rsqrt())
    return sums


def adapted_shifts(sums: Tensor, weights: Tensor) -> Tensor:
    """√w (μ' - μ) / σ of the MAP-adapted means μ', as (..., components · dims).

    Half the squared distance of two of these bounds the divergence of their mixtures.
    """
    return (map_estimate(sums[..., :-1], sums[..., -1:], 0.0, RELEVANCE) * weights[:, None].sqrt()).flatten(-2)


def whitening(variability: Tensor) -> Tensor:
    """B such that I - B Bᵀ = (I + L Lᵀ)^-½, for L = `variability`; both are (size, rank)."""
    powers, turn = torch.linalg.eigh(variability.double().T @ variability.double())
    roots = (1 + powers).sqrt()
    return (variability.double() @ (turn * (roots * (roots + 1)).rsqrt())).float()


def whiten(vectors: Tensor, basis: Tensor) -> Tensor:
    """Shrink (..., size) along the directions in which rooms, microphones and whole kinds of voices differ."""
    return vectors - product(product(vectors, basis), basis.T)
