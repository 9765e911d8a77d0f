from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.pipelines.mono import pieces


@given(st.lists(st.integers(0, 10), max_size=30))
def test_pieces_hold_each_sample_once_whatever_the_blocks(sizes):
    wave = torch.arange(float(sum(sizes)))
    with patch.object(pieces, "PIECE", 10):
        *full, last = pieces._cut(None, [None], ([block] for block in wave.split(sizes or 1)))
    assert [(own.start, len(own.wave)) for own in full] == [(10 * number, 10) for number in range(len(full))]
    assert torch.equal(torch.cat([own.wave for own in (*full, last)]), wave)
    assert last.last and len(last.wave) <= 15
