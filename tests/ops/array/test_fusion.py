import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.array.fusion import array_weights, class_sizes, configurations, fuse, fuse_trials
from tests.fusion_oracle import all_configurations, fuse_one_trial, summed_scores


def test_nine_speakers_give_the_known_counts():
    assert [sum(class_sizes(people, 9)) for people in range(2, 7)] == [91, 748, 5509, 36046, 207775]


@pytest.mark.parametrize(("people", "speakers"), [(1, 1), (3, 4), (4, 2)])
def test_configurations_seat_no_speaker_twice(people, speakers):
    table = configurations(people, speakers)
    assert table.tolist() == all_configurations(people, speakers).tolist()
    assert table.count_nonzero(1).bincount().tolist() == class_sizes(people, speakers)


def test_weights_follow_equation_one_and_ignore_the_absent():
    positions = torch.tensor([[[2.0, 0.0], [0.0, -1.0], [torch.nan, torch.nan]], [[torch.nan] * 2] * 3])
    expected = [[(360 + 90) / 2 / 2 + (360 + 90) / 2 / 1, 0]]
    torch.testing.assert_close(array_weights(positions, torch.zeros(1, 2)), torch.tensor(expected))


def test_fusion_equals_a_loop_over_configurations():
    torch.manual_seed(0)
    scores, weights, table = torch.randn(6, 3, 2, 4), torch.rand(6, 3), configurations(2, 3)
    for frame, winner in enumerate(fuse(scores, table, -0.4, weights, budget=100)):
        fused = [0.0] * len(table)
        for heard, weight in zip(scores[frame].tolist(), weights[frame].tolist(), strict=True):
            sums = [sum(heard[p][s] + 0.4 * (s == 0) for p, s in enumerate(row)) for row in table.tolist()]
            for rank, row in enumerate(np.argsort(sums)[::-1], 1):
                fused[row] += weight * rank
        assert winner == fused.index(min(fused))


@pytest.mark.parametrize("geometric", [True, False])
@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.integers(1, 4), st.booleans(), st.booleans())
def test_many_trials_decide_as_one_at_a_time_ties_included(geometric, seed, arrays, people, speakers, ties, tight):
    torch.manual_seed(seed)
    scores, penalties = 2 * torch.randn(5, arrays, people, speakers + 1), 3 * torch.randn(8).double().sort().values
    weights, factors = torch.rand(5, arrays), torch.rand(arrays, 8)
    if ties:
        scores, penalties, weights, factors = ((2 * x).round() / 2 for x in (scores, penalties, weights, factors))
    if not geometric:
        weights = (weights > 0.1).float()
    table, budget = configurations(people, speakers), 50 if tight else 10**6
    winners = torch.full((5, 8), -1)
    for frames, rows in fuse_trials(scores, table, penalties, weights, None if geometric else factors, budget):
        winners[frames] = rows
    sums = summed_scores(scores, table.numpy())
    for trial, penalty in enumerate(penalties.tolist()):
        alpha = weights if geometric else weights * factors[:, trial]
        expected = fuse_one_trial(sums, table.numpy(), penalty, alpha).tolist()
        assert winners[:, trial].tolist() == fuse(scores, table, penalty, alpha, budget).tolist() == expected
