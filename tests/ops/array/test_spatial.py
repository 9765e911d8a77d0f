import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.array import spatial
from gpuspk.ops.array.beamform import steering
from gpuspk.ops.array.faults import faults
from gpuspk.ops.array.srp import direct_sound, pairs_of

FREQUENCIES = torch.linspace(500, 6000, 24)


def room(seed, mics=6, people=3):
    torch.manual_seed(seed)
    microphones = 0.3 * torch.rand(mics, 3)
    return microphones, 3 * torch.rand(people, 3) + 0.5, spatial.diffuse(microphones, FREQUENCIES)


def test_frames_undo_snapshots_and_bands_are_means():
    values = torch.rand(3, 2 * spatial.HOPS, spatial.HOP)
    groups = spatial.snapshots(values)
    assert torch.equal(spatial.frames(groups), values)
    bands = values.tensor_split([hertz // 25 for hertz in spatial.EDGES[1:-1]], 2)
    torch.testing.assert_close(spatial.band_means(groups), torch.stack([band.mean(2) for band in bands], 1))


@given(st.integers(0, 1000), st.integers(3, 9), st.integers(1, 5))
def test_listeners_match_the_formula_without_a_dead_microphone_or_an_absent_person(seed, mics, people):
    microphones, mouths, echo = room(seed, mics, people + 1)
    mouths[-1] = torch.nan
    vectors = steering(mouths[None], microphones, FREQUENCIES)
    weights, gain, _ = spatial.mvdr(vectors, echo, torch.arange(mics) > 0)
    assert not weights[..., 0].any() and not weights[:, :, -1].any() and not gain[..., -1].any()
    a = vectors[0, :, :, 1:, None].cdouble()
    for person in range(people):
        others = (a @ a.mH).sum(1) - a[:, person] @ a[:, person].mH
        rest = echo[:, 1:, 1:] + spatial.LOADING * torch.eye(mics - 1) + spatial.NEIGHBOUR * others
        solved = torch.linalg.solve(rest, a[:, person])
        expected = (a[:, person].mH @ solved).real
        torch.testing.assert_close(gain[0, :, person], expected.flatten().float(), rtol=2e-3, atol=0)
        torch.testing.assert_close(weights[0, :, person, 1:], (solved / expected)[..., 0].cfloat(), rtol=0, atol=1e-3)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_direct_sound_finds_the_share_of_the_direct_path(seed, share):
    microphones, places, echo = room(seed)
    a = steering(places, microphones, FREQUENCIES).transpose(0, 1)[..., None]
    excess = a @ a.mH - echo
    heard, live = (echo + share * excess[0])[None], torch.arange(6) != 2
    heard[..., 2, :] = heard[..., 2] = 50
    pairs = pairs_of(microphones, FREQUENCIES)
    (product,), (norm,) = direct_sound(heard[None], echo, live[None], microphones, pairs, places[None])
    excess = (excess * (live[:, None] & live)).triu(1).flatten(1).cdouble()
    torch.testing.assert_close(norm[:, 0].double(), excess.abs().square().sum(1), rtol=0.03, atol=0)
    torch.testing.assert_close(product[:, 0].double(), share * (excess.conj() @ excess[0]).real, rtol=0, atol=8)
    assert product[0] / norm[0] == pytest.approx(share, abs=0.03)


def test_each_fault_is_found_and_ordinary_differences_are_not():
    torch.manual_seed(0)
    levels = torch.rand(1, 8, 16) * torch.linspace(0.5, 2, 9)[:, None, None]
    low = torch.randn(400, dtype=torch.cfloat) + 0.3 * torch.randn(9, 400, dtype=torch.cfloat)
    assert not faults(levels, low).any() and not faults(0 * levels, 0 * low).any()
    assert not faults(levels, torch.randn_like(low)).any()  # microphones far apart agree on nothing
    levels[0], levels[1], low[2], low[3] = 0, 1e4 * levels[1], -low[2], torch.randn_like(low[3])
    assert faults(levels, low).nonzero().tolist() == [[0, 0], [1, 1], [2, 2], [2, 3]]


def test_one_howling_microphone_does_not_make_the_rest_dead_nor_many_dead_ones_the_rest_noisy():
    torch.manual_seed(0)
    levels, low = torch.ones(6, 8, 16), torch.ones(6, 400, dtype=torch.cfloat)
    levels[0] = 1e5
    assert faults(levels[:4], low[:4]).nonzero().tolist() == [[1, 0]]
    levels[:4], low[:4] = 1e-4, torch.randn_like(low[:4])
    assert faults(levels, low).nonzero().tolist() == [[0, mic] for mic in range(4)]
