import pytest
import soxr
import torch
from gpuspk.ops.cluster import mergers
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.mixture.supervectors import is_narrowband, voice_sums, whiten, whitening
from gpuspk.ops.mixture.types import Mixtures
from tests.talk import PEOPLE, hiss, voice


@given(st.integers(1, 50), st.integers(0, 999))
def test_sums_match_the_formula(count, seed):
    torch.manual_seed(seed)
    mixture = Mixtures(torch.randn(5).softmax(0), torch.randn(5, 3), torch.rand(5, 3) + 0.3)
    frames, weights = torch.randn(count, 3), torch.rand(count)
    scaled = (frames[:, None].double() - mixture.means) / mixture.variances.sqrt()
    shares = (mixture.weights.log() - (scaled**2 + mixture.variances.log()).sum(2) / 2).softmax(1) * weights[:, None]
    expected = torch.cat([torch.einsum("tc,tcd->cd", shares, scaled), shares.sum(0)[:, None]], 1)
    torch.testing.assert_close(voice_sums(frames, weights, mixture).double(), expected, atol=1e-4, rtol=0)


def test_whitening_makes_the_covariance_the_identity():
    factor = 3 * torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
    transform = whiten(torch.eye(20), whitening(factor))
    covariance = transform @ (torch.eye(20) + factor @ factor.T) @ transform.T
    torch.testing.assert_close(covariance, torch.eye(20), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", PEOPLE)
def test_telephone_audio_is_told_from_wideband(name):
    wide = voice(name, "talk")
    narrow = torch.from_numpy(soxr.resample(soxr.resample(wide.numpy(), 16000, 8000), 8000, 16000))
    assert not is_narrowband(wide)
    assert is_narrowband(narrow + hiss(len(narrow), 1e-5))


def test_only_mutual_best_matches_merge():
    odds = torch.tensor([[9, 5, 1, -9], [5, 9, 3, -9], [1, 3, 9, -9], [-9, -9, -9, 9.0]])
    alive = torch.ones(4, dtype=torch.bool)
    assert mergers(odds, alive, 0).tolist() == [0, 0, 2, 3]
    assert mergers(odds, alive, 6).tolist() == [0, 1, 2, 3]
    assert mergers(odds - 50, alive, 0, count=2).tolist() == [0, 0, 2, 3]
    assert mergers(odds, alive, 0, count=4).tolist() == [0, 1, 2, 3]
