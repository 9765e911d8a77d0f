import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.dtw import first_frames


def plainly(costs):
    best = {(-1, -1): (0, [])}
    for row, column in np.ndindex(costs.shape):
        steps = [own for own in ((row - 1, column - 1), (row - 1, column), (row, column - 1)) if own in best]
        total, starts = min(best[own] for own in steps)
        best[row, column] = total + costs[row, column], starts + [column] * (len(starts) == row)
    return best[row, column][1]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 12)), min_size=1, max_size=4), st.integers(0, 99))
def test_a_padded_batch_equals_the_recurrence(sizes, seed):
    costs = np.random.default_rng(seed).normal(size=(len(sizes), 6, 12))
    found = first_frames(torch.from_numpy(costs), *torch.tensor(sizes).T)
    for own, starts, (tokens, frames) in zip(costs, found.tolist(), sizes, strict=True):
        assert starts[:tokens] == plainly(own[:tokens, :frames])
