from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from gpuspk.models.calibration import EmbedderCalibration
from gpuspk.models.diarization.clustering import AT_ONCE, Clustering, Links
from gpuspk.models.speaker.scoring import Voices

CALIBRATION = EmbedderCalibration(settled=1.5, match=(), merge=(25, -15, 0), least=1.5)
seeds = st.integers(0, 2**31)


def segments(people, seed):
    """Two seconds of each of `people`, as noisy as `settled` says."""
    generator = torch.Generator().manual_seed(seed)
    centres, noise = (normalize(torch.randn(count, 192, generator=generator)) for count in (32, len(people)))
    return Voices.of(normalize(centres[people] + noise * (1.5 / 2) ** 0.5), torch.full((len(people),), 2.0))


def same(labels):
    return labels == labels[:, None]


@given(st.lists(st.integers(0, 19), min_size=1, max_size=80), seeds)
def test_anyone_from_one_to_twenty_talkers_is_found(people, seed):
    people = torch.tensor(people)
    assert torch.equal(same(Clustering(CALIBRATION)(segments(people, seed))), same(people))


def test_more_than_fit_at_once_are_clustered_alike():
    people = torch.arange(2 * AT_ONCE + 7) % 11
    assert torch.equal(same(Clustering(CALIBRATION)(segments(people, 0))), same(people))


@given(st.integers(1, 9), st.integers(0, 3), seeds)
def test_the_count_stays_within_its_bounds(fewest, spare, seed):
    labels = Clustering(CALIBRATION, fewest=fewest, most=fewest + spare)(segments(torch.arange(40) % 5, seed))
    assert fewest <= len(labels.unique()) == labels.max() + 1 <= fewest + spare


@pytest.mark.parametrize(("cosine", "one_local_speaker", "voices"), [(0.3, True, 1), (0.38, False, 2)])
def test_local_speakers_settle_a_close_call(cosine, one_local_speaker, voices):
    parts = Voices.of(torch.tensor([[1, 0], [cosine, (1 - cosine**2) ** 0.5]]), torch.full((2,), 2.0))
    met = torch.full((2, 2), 2.0).double()
    clustering = Clustering(replace(CALIBRATION, link=(2, 0)))
    assert len(clustering(parts).unique()) == 3 - voices
    assert len(clustering(parts, Links(met, met if one_local_speaker else met.diag().diag())).unique()) == voices
