import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize, pad

from gpuspk.models.likeness import MANY, SECOND_VOICE, Prints, contested, identity


@pytest.mark.parametrize(
    ("odds", "named"),
    [
        ([15.2, 2.8], [True, False]),  # a stranger who sounds a little like someone present
        ([2.6, 1.4], [True, True]),  # one person, heard as two voices
        ([20.0, 6.0], [True, True]),  # one person, in another seat
        ([2.8, -5.0], [True, False]),
    ],
)
def test_a_weak_match_loses_the_name_to_a_clear_one(odds, named):
    assert (contested(torch.tensor(odds)[:, None])[:, 0] > 0).tolist() == named


@given(st.integers(1, 6), st.integers(1, 24), st.integers(0, 99))
def test_doubt_is_bounded_and_spares_each_person_s_best_voice(voices, people, seed):
    odds = 10 * torch.randn(voices, people, generator=torch.Generator().manual_seed(seed))
    doubt = odds - contested(odds)
    assert doubt.min() >= 0 and doubt.max() <= SECOND_VOICE * (people < MANY) + 1e-5
    assert contested(odds).amax(0).equal(odds.amax(0))


@given(st.integers(1, 24), st.integers(0, 99))
def test_the_empty_voices_of_a_batch_change_nothing(people, seed):
    vectors = normalize(torch.randn(3 + people, 16, generator=torch.Generator().manual_seed(seed)))
    heard, known = (Prints(rows, torch.full((len(rows),), 3000.0)) for rows in (vectors[:3], vectors[3:]))
    padded = Prints(pad(heard.vectors, (0, 0, 0, 2)), pad(heard.frames, (0, 2)))
    torch.testing.assert_close(contested(identity(padded, known))[:3], contested(identity(heard, known)))
