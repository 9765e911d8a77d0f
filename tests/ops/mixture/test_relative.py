from unittest.mock import patch

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuspk.ops.mixture import log_likelihoods, reference, relative
from gpuspk.ops.mixture.types import Mixtures
from tests.mixture_oracle import joint, random_frames, random_mixtures


@settings(max_examples=25)
@given(st.integers(1, 12), st.sampled_from([0, 2, 12]), st.integers(0, 3), st.integers(0, 99))
def test_scores_match_the_formula_however_far_one_model_is_from_the_rest(dims, away, which, seed):
    models = [random_mixtures(33, dims, seed=seed + index) for index in range(4)]
    models[which].means.add_(away)
    frames, batch = random_frames(200, dims), Mixtures.stack(models).guarded(strict=True)
    frames[:50] += torch.linspace(0, away, 50)[:, None]
    expected = torch.stack([joint(frames, model).logsumexp(1) for model in models], 1).float()
    with patch.object(relative, "pays", return_value=True):
        torch.testing.assert_close(log_likelihoods(frames, batch), expected, atol=1e-3, rtol=2e-6)


def test_only_frames_out_of_range_are_done_again(monkeypatch):
    densities = Mixtures.stack([random_mixtures(128, 6, seed=seed) for seed in range(4)]).densities
    frames, lengths, plain = random_frames(300, 6), [], reference.log_likelihoods
    frames[7, 0], frames[9, 0] = torch.nan, torch.inf
    monkeypatch.setattr(reference, "log_likelihoods", lambda some, own: lengths.append(len(some)) or plain(some, own))
    assert relative.log_likelihoods(frames, densities).isfinite().equal(frames.isfinite().all(1).expand(4, -1))
    assert lengths == [300, 2]
