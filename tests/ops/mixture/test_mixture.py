from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops import threads, tiles
from gpuspk.ops.mixture import component_scores, log_likelihoods, reference, statistics
from gpuspk.ops.mixture.ragged import Ragged
from gpuspk.ops.mixture.update import adapt, maximize, reseed
from tests.mixture_oracle import assert_sums, joint, random_frames, random_mixtures, sums

SIZES = st.integers(0, 300), st.sampled_from([1, 3, 32, 130]), st.integers(1, 20), st.integers(1, 3)


@pytest.fixture(params=[False, True], ids=["one thread", "own threads"])
def small_tiles(request, monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_TILE", 1)
    monkeypatch.setattr(threads, "_FROM", 0)
    before = torch.get_num_threads()
    torch.set_num_threads(2 if request.param else 1)
    yield
    assert torch.get_num_threads() == (2 if request.param else 1)
    torch.set_num_threads(before)


@given(*SIZES)
def test_log_likelihoods_match_the_formula(count, components, dims, models):
    frames, mixtures = random_frames(count, dims), random_mixtures(components, dims, models)
    expected = torch.stack([joint(frames, mixtures[index]).logsumexp(-1) for index in range(models)], -1)
    torch.testing.assert_close(log_likelihoods(frames, mixtures), expected.float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(
        log_likelihoods(frames[None], mixtures[0]), expected[None, :, 0].float(), atol=1e-3, rtol=0
    )


@given(*SIZES, st.booleans())
def test_statistics_match_the_formula(count, components, dims, sets, shared):
    frames, mixtures = random_frames(sets, count, dims), random_mixtures(components, dims, sets)
    weights = random_frames(sets, count, seed=2).frac()
    found = statistics(frames, mixtures[0] if shared else mixtures, weights)
    for index in range(sets):
        assert_sums(found[index], sums(frames[index], mixtures[0 if shared else index], weights[index]))


def test_tiles_and_ragged_batches_equal_the_whole(small_tiles):
    sets = [random_frames(count, 4, seed=count) for count in (20, 1500, 0, 7, 30, 1400, 1300, 1200, 1100)]
    mixtures = random_mixtures(9, 4, len(sets))
    with torch.inference_mode():
        found, scores = Ragged(sets, 9).statistics(mixtures), log_likelihoods(sets[1], mixtures)
        halves = statistics(sets[1][:333], mixtures[1]) + statistics(sets[1][333:], mixtures[1])
    assert_sums(halves, found[1].sums)
    for index, frames in enumerate(sets):
        assert_sums(found[index], sums(frames, mixtures[index]))
        torch.testing.assert_close(scores[:, index], joint(sets[1], mixtures[index]).logsumexp(-1).float())


@pytest.mark.parametrize(("spread", "count", "sparse"), [(6, 400, True), (6, 401, True), (0.1, 400, False)])
def test_sparse_statistics_lose_nothing_that_matters(monkeypatch, spread, count, sparse):
    frames, mixture = random_frames(count, 12), random_mixtures(515, 12, spread=spread)
    calls, bag = [], reference.embedding_bag
    monkeypatch.setattr(reference, "embedding_bag", lambda *given, **named: calls.append(1) or bag(*given, **named))
    assert_sums(statistics(frames, mixture), sums(frames, mixture))
    assert bool(calls) == sparse


@pytest.mark.parametrize("narrow", [[2], [0, 1, 2, 3]])
@pytest.mark.parametrize("sets", [1, 2])
def test_sharp_components_keep_their_accuracy(narrow, sets):
    mixtures, frames = random_mixtures(4, 5, sets), random_frames(sets, 60, 5)
    mixtures.variances[0, narrow] = 1e-6
    frames[0, :30] = mixtures.means[0, 2] + 1e-3 * (frames[0, :30] - 20)
    frames = frames[:, :30] if len(narrow) == 4 else frames
    mixtures = mixtures.guarded()
    assert mixtures.sharp.tolist() == narrow
    expected = joint(frames[0], mixtures[0]).logsumexp(-1).float()
    torch.testing.assert_close(log_likelihoods(frames[0], mixtures)[:, 0], expected, atol=1e-3, rtol=0)
    scores = component_scores(frames[0], mixtures[0])
    torch.testing.assert_close(scores, joint(frames[0], mixtures[0]).float(), atol=1e-3, rtol=1e-5)
    found = statistics(frames, mixtures)
    for index in range(sets):
        assert_sums(found[index], sums(frames[index], mixtures[index]))
    torch.testing.assert_close(
        maximize(found, 0, 0).variances[0, 2], frames[0, :30].double().var(0, False), atol=0, rtol=1e-3
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_statistics_are_the_same_whichever_way_a_tile_lies(threads, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    frames, mixture = random_frames(1501, 20), random_mixtures(40, 20)
    assert_sums(statistics(frames, mixture), sums(frames, mixture))


def test_the_callers_precision_settings_change_nothing():
    frames, mixture = random_frames(600, 39), random_mixtures(128, 39)
    expected = log_likelihoods(frames, mixture)
    with torch.autocast("cpu"):
        torch.testing.assert_close(log_likelihoods(frames, replace(mixture)), expected, atol=0, rtol=0)
    torch.set_float32_matmul_precision("medium")
    try:
        torch.testing.assert_close(log_likelihoods(frames, replace(mixture)), expected, atol=1e-4, rtol=0)
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "none"


def test_adaptation_runs_from_the_prior_to_the_frames():
    frames, prior = random_frames(500, 3), random_mixtures(4, 3)
    found = statistics(frames, prior)
    torch.testing.assert_close(adapt(prior, statistics(frames[:0], prior), parts="mvw").parameters, prior.parameters)
    torch.testing.assert_close(adapt(prior, found, 1e-9, "mvw").parameters, maximize(found, 0, 0).parameters)
    share = (found.counts / (found.counts + 16))[:, None]
    expected = prior.weights, prior.means.lerp(maximize(found).means, share), prior.variances
    torch.testing.assert_close(adapt(prior, found).parameters, expected)


def test_the_floor_is_a_share_of_the_variance_of_all_frames():
    frames = random_frames(500, 3)
    floored = maximize(statistics(frames, random_mixtures(8, 3)), 0.9, 0)
    torch.testing.assert_close(floored.variances.amin(0), 0.9 * frames.double().var(0, False), atol=0, rtol=1e-4)


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_reseeding_splits_others_and_keeps_the_mean(flags):
    mixture, starved = random_mixtures(len(flags) + 1, 2), torch.tensor([*flags, False])
    mixture = replace(mixture, weights=(mixture.weights.log() - 99 * starved).softmax(0))
    seeded = reseed(mixture, starved)
    assert (seeded.weights[starved] > 1e-9).sum() == min(starved.sum(), (~starved).sum())
    assert len(seeded.means.unique(dim=0)) == len(starved)
    torch.testing.assert_close(seeded.weights @ seeded.means, mixture.weights @ mixture.means)
