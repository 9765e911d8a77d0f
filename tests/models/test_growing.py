import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.growing import Growing


@given(st.lists(st.integers(0, 9), max_size=12))
def test_it_holds_what_was_appended(lengths):
    whole, growing = torch.arange(2 * sum(lengths)).view(2, sum(lengths)), Growing(torch.zeros(2, 0).long())
    for part in whole.split(lengths, 1):
        growing.append(part)
    assert growing.whole.equal(whole) and len(growing) == sum(lengths)
