import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.sliding import crossfade, half_overlapping, moving_max, moving_mean, smooth

LENGTHS, REACHES, SIZES = st.integers(1, 40), st.integers(0, 12), st.integers(1, 8).map(lambda half: 2 * half)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(shape[0]))


def neighbours(values, reach):
    return [values[max(0, at - reach) : at + reach + 1] for at in range(len(values))]


@given(LENGTHS, REACHES)
def test_the_moving_max_is_that_of_the_neighbours(length, reach):
    values = noise(length) - 5
    assert moving_max(values, reach).equal(torch.stack([own.max() for own in neighbours(values, reach)]))


@given(LENGTHS, REACHES, st.sampled_from([(), (3,), (2, 3)]))
def test_the_moving_mean_is_that_of_the_neighbours(length, reach, rest):
    values = noise(length, *rest)
    expected = torch.stack([own.mean(0) for own in neighbours(values, reach)])
    torch.testing.assert_close(moving_mean(values, reach), expected)


@given(REACHES)
def test_smoothing_makes_a_triangle_of_an_impulse(reach):
    offsets, width = torch.arange(-50, 51), 2 * reach + 1
    torch.testing.assert_close(smooth((offsets == 0).float(), reach), (width - offsets.abs()).relu() / width**2)


@given(LENGTHS, SIZES)
def test_the_crossfade_undoes_the_fewest_windows_that_cover_all(length, size):
    values = noise(length, 3)
    windows = half_overlapping(values, size)
    joined = crossfade(windows)
    torch.testing.assert_close(joined[:length], values)
    assert not joined[length:].any()
    assert len(windows) == 1 or len(joined) - length < size // 2


@given(SIZES)
def test_the_crossfade_passes_evenly_from_one_window_to_the_next(size):
    joined = crossfade(torch.tensor([0.0, 1.0])[:, None, None].expand(2, size, 1))[:, 0]
    assert (joined[0], joined[-1]) == (0, 1) and (joined.diff() >= 0).all()
    torch.testing.assert_close(joined + joined.flip(0), torch.ones_like(joined))
