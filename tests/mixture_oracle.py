"""Random mixtures, and their formulas written out in float64."""

import torch

from gpuspk.ops.mixture.types import Mixtures


def random_mixtures(components, dims, *models, seed=0, spread=1.5):
    generator = torch.Generator().manual_seed(seed)
    weights, means, logs = (
        torch.randn(*models, components, *tail, generator=generator, dtype=torch.float64)
        for tail in ((), (dims,), (dims,))
    )
    return Mixtures(weights.softmax(-1), 20 + spread * means, (logs / 3).exp())


def random_frames(*shape, seed=1):
    return 20 + 1.5 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def joint(frames, mixture):
    """log weight + log density under one model: (frames, components)."""
    normal = torch.distributions.Normal(mixture.means, mixture.variances.sqrt())
    return normal.log_prob(frames.double()[:, None]).sum(-1) + mixture.weights.log()


def sums(frames, mixture, weights=None):
    """The parts of `Statistics`."""
    frames, logits = frames.double(), joint(frames, mixture)
    weights = torch.ones(len(frames), dtype=torch.float64) if weights is None else weights.double()
    posteriors = logits.softmax(-1) * weights[:, None]
    return posteriors.sum(0), posteriors.T @ frames, posteriors.T @ frames**2, logits.logsumexp(-1) @ weights


def assert_sums(found, expected):
    """Each within what a thousandth of a frame would add."""
    for part, other, atol in zip(found.sums, expected, (1e-3, 2e-2, 0.4, 1e-2), strict=True):
        torch.testing.assert_close(part, other, atol=atol, rtol=1e-4)
