import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.supervectors import RELEVANCE, adapted_shifts, voice_sums, whiten, whitening
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.mixture.update import adapt
from tests.mixture_oracle import random_frames, random_mixtures


@given(st.integers(1, 50), st.integers(0, 999))
def test_sums_match_the_formula(count, seed):
    torch.manual_seed(seed)
    mixture = Mixtures(torch.randn(5).softmax(0), torch.randn(5, 3), torch.rand(5, 3) + 0.3)
    frames, weights = torch.randn(count, 3), torch.rand(count)
    scaled = (frames[:, None].double() - mixture.means) / mixture.variances.sqrt()
    shares = (mixture.weights.log() - (scaled**2 + mixture.variances.log()).sum(2) / 2).softmax(1) * weights[:, None]
    expected = torch.cat([torch.einsum("tc,tcd->cd", shares, scaled), shares.sum(0)[:, None]], 1)
    torch.testing.assert_close(voice_sums(frames, weights, mixture).double(), expected, atol=1e-4, rtol=0)


def test_a_supervector_is_the_shift_of_the_map_adapted_means():
    ubm, frames = Mixtures(*(part.float() for part in random_mixtures(8, 3).parameters)), random_frames(60, 3)
    moved = adapt(ubm, statistics(frames, ubm), RELEVANCE).means - ubm.means
    expected = (moved * (ubm.weights[:, None] / ubm.variances).sqrt()).flatten().float()
    found = adapted_shifts(voice_sums(frames, torch.ones(60), ubm), ubm.weights)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_whitening_makes_the_covariance_the_identity():
    factor = 3 * torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
    transform = whiten(torch.eye(20), whitening(factor))
    covariance = transform @ (torch.eye(20) + factor @ factor.T) @ transform.T
    torch.testing.assert_close(covariance, torch.eye(20), atol=1e-4, rtol=0)
