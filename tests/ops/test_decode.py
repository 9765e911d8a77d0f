import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.decode import bridge, nearest


@given(st.lists(st.booleans(), min_size=1, max_size=30).filter(any))
def test_nearest_is_the_closest_mark(marks):
    places = [index for index, mark in enumerate(marks) if mark]
    expected = [min(places, key=lambda place: abs(place - index)) for index in range(len(marks))]
    assert nearest(torch.tensor(marks)).tolist() == expected


def test_only_short_pauses_of_one_talker_are_bridged():
    active = torch.tensor([0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0]).bool()
    owner = torch.tensor([0] * 10 + [1] * 2)
    found = bridge(active, owner, torch.tensor([[2], [3]]))
    assert found.int().tolist() == [[0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 1, 0], [0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 0]]
