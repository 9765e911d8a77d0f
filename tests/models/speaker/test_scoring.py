import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from gpuspk.models.speaker.scoring import Scoring, Voices


@given(st.lists(st.integers(-1, 3), max_size=30))
def test_grouping_adds_up_each_group(groups):
    groups, generator = torch.tensor(groups, dtype=torch.long), torch.Generator().manual_seed(0)
    parts = Voices(torch.randn(len(groups), 8, generator=generator), torch.rand(len(groups), generator=generator))
    for found, values in zip(parts.grouped(groups, 4), parts, strict=True):
        torch.testing.assert_close(found, torch.stack([values[groups == group].sum(0) for group in range(4)]))


@pytest.mark.parametrize("name", ["builtin", "campplus"])
def test_a_name_needs_better_evidence_in_a_larger_bank(name):
    scoring = Scoring.load(name, "cpu")
    size = 192 if scoring.cohort is None else scoring.cohort.shape[1]
    embeddings = normalize(torch.randn(1000, size, generator=torch.Generator().manual_seed(0)))
    known = Voices.of(embeddings, torch.full((1000,), 30.0))
    odds = [float(scoring.identity(known.at([0]), known.at(slice(count)))[0, 0]) for count in (1, 20, 1000)]
    assert odds[0] > odds[1] > odds[2] > 0
