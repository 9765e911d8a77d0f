import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuspk.io.meeting.devices import DEVICES
from gpuspk.models.array.directions import DirectionFinder
from gpuspk.models.array.excerpt import HELD, Excerpt
from gpuspk.ops.array.beamform import steering
from gpuspk.ops.array.doa import BAND, KEPT, Onsets, direction_grid
from gpuspk.ops.array.spatial import group_frequencies


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([*DEVICES]), st.floats(0, 360), st.floats(40, 180))
def test_two_who_talk_at_once_are_two_seats(device, first, apart):
    microphones, angles = torch.tensor(DEVICES[device][0]), torch.tensor([first, first + apart]).deg2rad()
    truth = torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)
    vectors = steering(1.5 * truth, microphones, group_frequencies("cpu")[BAND])[:, torch.arange(KEPT) % 2].mT
    noise = 0.05 * torch.randn(4, *vectors.shape, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    finder = DirectionFinder(microphones)
    seats = finder.seats(*finder(Onsets(vectors + noise, torch.ones(4, len(vectors), KEPT))))
    assert len(seats) == 2 and torch.cdist(truth, seats).amin(1).max() < 0.1


def test_a_line_is_searched_on_one_side():
    grid = direction_grid(torch.tensor([[-0.05, 0, 0], [0.05, 0, 0]]))
    assert grid[:, 1].min() > -1e-3 and grid[:, 0].sort().values.diff().max() < 0.08


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.integers(1, 700))
def test_an_excerpt_is_bounded_and_knows_its_chunks(chunks, block):
    excerpt = Excerpt()
    for numbers in torch.arange(chunks).split(block):
        excerpt.push(Onsets(numbers, numbers), numbers)
    numbers, _, levels = excerpt.of_talk(torch.ones(chunks, dtype=torch.bool))
    assert numbers.equal(levels) and numbers[-1] > 0.9 * chunks - 1 and len(excerpt._joined()[0]) <= HELD
