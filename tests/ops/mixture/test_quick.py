from dataclasses import replace

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuspk.models.gmm import em
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.ops.mixture import log_likelihoods, quick, statistics
from gpuspk.ops.mixture.quick import quick_log_likelihoods, quick_moments
from gpuspk.ops.mixture.sparse import by_column, exceeding
from gpuspk.ops.mixture.truncated import make_shortlists, truncated_statistics
from gpuspk.ops.onednn import has_linear_8bit
from tests.mixture_oracle import assert_sums, joint, random_frames, random_mixtures, sums

COUNT = 2100
ALWAYS_SCREEN = {
    "SCREEN_FROM": 0,
    "SCREEN_COMPONENTS": range(999),
    "SPARSE_FROM": 0,
    "DENSE_UP_TO": 0,
    "_ENTRY_COST": -1e12,
}
with_screen = pytest.mark.skipif(not has_linear_8bit(), reason="this CPU has no fast 8-bit products")


@pytest.fixture(params=[False, pytest.param(True, marks=with_screen)], ids=["dense", "screened"])
def screened(request, monkeypatch):
    """Screens whatever it costs, or never."""
    used, shortlist = [], quick.shortlist
    if request.param:
        for name, value in ALWAYS_SCREEN.items():
            monkeypatch.setattr(quick, name, value)
    monkeypatch.setattr(quick, "shortlist", lambda rows, own: used.append(len(rows)) or shortlist(rows, own))
    yield
    assert (COUNT in used) == request.param


def drawn(mixture, seed=0):
    torch.manual_seed(seed)
    which = torch.multinomial(mixture.weights, COUNT, True)
    return torch.normal(mixture.means[which], mixture.variances[which].sqrt()).float()


def assert_scores(frames, mixture):
    expected = joint(frames, mixture).logsumexp(1).float()
    torch.testing.assert_close(log_likelihoods(frames, mixture), expected, atol=1e-3, rtol=1e-6)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([256, 301]), st.integers(1, 24), st.sampled_from([0.05, 1.5, 8]), st.integers(0, 99))
def test_scores_and_statistics_match_the_formula(screened, components, dims, spread, seed):
    mixture = random_mixtures(components, dims, seed=seed, spread=spread).guarded(strict=True)
    frames, weights = drawn(mixture), random_frames(COUNT).frac()
    frames[:50] = 20 + 3 * (frames[:50] - 20)
    assert_scores(frames, mixture)
    assert_sums(statistics(frames, mixture, weights), sums(frames, mixture, weights))


@pytest.mark.parametrize("variance", [1.0, 1e-2, 1e-3, 1e-9])
def test_frames_that_cannot_be_served_are_handed_back(screened, variance):
    """Those near a narrow component, far from all, or not finite."""
    frames, mixture = random_frames(COUNT, 8), random_mixtures(256, 8)
    mixture.variances[5] = variance
    frames[:100] = mixture.means[5] + (frames[:100] - 20) * variance**0.5
    frames[100:200] += torch.linspace(0, 12, 100)[:, None]
    mixture = mixture.guarded(strict=True)
    assert 2 < len(quick_moments(frames, mixture, None)[2]) < 250
    assert_sums(statistics(frames, mixture), sums(frames, mixture))
    frames[200, 0], frames[201, 0] = torch.nan, torch.inf
    assert 2 < len(quick_log_likelihoods(frames, mixture)[1]) < 250
    scores, finite = log_likelihoods(frames, mixture), frames.isfinite().all(1)
    assert scores.isfinite().equal(finite)
    torch.testing.assert_close(scores[finite], joint(frames[finite], mixture).logsumexp(1).float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("nats", [10, 11, 12, 13])
def test_a_crowd_of_faint_components_still_counts_in_a_score(nats):
    """Each of 255 twins is negligible beside the best, but not all together."""
    mixture = random_mixtures(256, 6, spread=0)
    mixture = replace(mixture, weights=torch.tensor([0.0] + [-nats] * 255).double().softmax(0))
    mixture.variances[:] = 1
    mixture.means[0, 0] += 0.5
    assert_scores(drawn(mixture), mixture)


def test_a_constant_feature_and_an_empty_component(screened):
    mixture = random_mixtures(256, 6)
    mixture.means[:, 2], mixture.variances[:, 2], mixture.weights[7] = 20, 1e-6, 0
    mixture.weights.div_(mixture.weights.sum())
    frames = drawn(mixture)
    frames[:, 2] = 20
    assert_scores(frames, mixture := mixture.guarded(strict=True))
    assert_sums(statistics(frames, mixture), sums(frames, mixture))


@with_screen
@pytest.mark.parametrize(("spread", "pays"), [(2, True), (0.1, False)])
def test_a_screen_is_kept_only_where_few_components_matter(monkeypatch, spread, pays):
    monkeypatch.setattr(quick, "SCREEN_FROM", 0)
    mixture = random_mixtures(1024, 39, spread=spread)
    mixture.variances[:] = 1
    assert (quick_moments(drawn(mixture), mixture, None) is not None) == pays


@given(st.integers(1, 20), st.integers(1, 20), st.floats(-1, 3))
def test_entries_are_those_of_nonzero(rows, columns, bound):
    values, bounds = random_frames(rows, columns) - 20, torch.full((rows, 1), bound)
    entries, expected = exceeding(values, bounds), (values > bounds).to_sparse_csr()
    assert entries.columns.equal(expected.col_indices()) and entries.starts.equal(expected.crow_indices())
    assert values.flatten()[entries.places].equal(values[entries.rows, entries.columns])
    (order, starts), expected = by_column(entries, columns), expected.to_sparse_csc()
    assert entries.rows[order].equal(expected.row_indices()) and starts.equal(expected.ccol_indices()[:-1])


@pytest.fixture
def listing(monkeypatch):
    for name, value in ALWAYS_SCREEN.items():
        monkeypatch.setattr(quick, name, value)
    monkeypatch.setattr("gpuspk.ops.mixture.truncated._TILE", 512)


@with_screen
@pytest.mark.parametrize("variance", [1.0, 1e-2, 1e-9])
def test_shortlists_give_the_statistics_with_outliers_and_narrow_components_too(listing, variance):
    mixture = random_mixtures(256, 12, spread=2)
    mixture.variances[:3] = variance
    frames = drawn(mixture := mixture.guarded())
    frames[:600:3] *= 4
    lists, expected = make_shortlists(frames, mixture), statistics(frames, mixture)
    found = truncated_statistics(frames, mixture, lists)
    assert 200 <= len(lists.others) < COUNT / 2
    torch.testing.assert_close(found.counts, expected.counts, atol=0.01, rtol=0)
    torch.testing.assert_close(found.second, expected.second, atol=5, rtol=1e-3)
    torch.testing.assert_close(found.mean_log_likelihood, expected.mean_log_likelihood, atol=1e-4, rtol=0)


@with_screen
@pytest.mark.filterwarnings("ignore:EM did not converge")
def test_a_fit_from_shortlists_ends_where_the_exact_one_does(listing, monkeypatch):
    frames, used, real = drawn(mixture := random_mixtures(256, 12, spread=1)), [], em.truncated_statistics
    monkeypatch.setattr(em, "STARVED", -1)  # where a component is seeded anew is a matter of chance
    monkeypatch.setattr(em, "truncated_statistics", lambda *given: used.append(1) or real(*given))
    trainer = GaussianMixture(
        256, tol=0, max_iter=25, reg_covar=0.1, means_init=mixture.means, random_state=0, device="cpu"
    )
    found = trainer.fit(frames).score(frames)
    assert len(used) > 10
    monkeypatch.setattr(em, "LISTED_FRAMES", 0)
    assert found == pytest.approx(trainer.fit(frames).score(frames), abs=1e-3)


@settings(max_examples=10)
@given(st.integers(1, 24), st.integers(4096, 4200), st.sampled_from([torch.float32, torch.float64]), st.integers(0, 99))
def test_few_components_match_the_formula(dims, count, dtype, seed):
    """In any length, type and layout, with outliers."""
    mixture = random_mixtures(32, dims, seed=seed).guarded(strict=True)
    frames = random_frames(count, dims).to(dtype).T.contiguous().T if seed % 2 else random_frames(count, dims).to(dtype)
    frames[:50] = 20 + 6 * (frames[:50] - 20)
    weights = random_frames(count).frac()
    assert quick.is_worthwhile(frames, mixture)
    assert_scores(frames, mixture)
    assert_sums(statistics(frames, mixture, weights), sums(frames, mixture, weights))


@pytest.mark.parametrize("scale", [1e-6, 1e6, 1e12])
def test_statistics_hold_at_any_scale_of_features(scale):
    plain, frames = random_mixtures(32, 20), random_frames(4096, 20)
    scaled = replace(plain, means=plain.means * scale, variances=plain.variances * scale**2)
    found, expected = statistics(frames * scale, scaled), statistics(frames, plain)
    torch.testing.assert_close(found.second / scale**2, expected.second, atol=1, rtol=1e-3)
