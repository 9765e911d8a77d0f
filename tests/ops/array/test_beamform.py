import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.constants import RATE
from gpuspk.ops.array.beamform import beamform, covariance, delay_and_sum, lcmv, noise_precision, steering
from tests.whole_stft import istft, stft

SIZE = 640
FREQUENCIES = torch.fft.rfftfreq(SIZE, 1 / RATE)
ANGLES = torch.arange(16) * torch.pi / 8
RING = torch.stack([0.15 * ANGLES.cos(), 0.15 * ANGLES.sin(), 0 * ANGLES], 1)
PEOPLE = torch.tensor([[1.0, 0.2, 0.4], [-0.5, 0.9, 0.4], [-0.3, -1.1, 0.3]])


def heard_from(position, seed):
    """A sum of tones, evaluated at each microphone's own delayed times."""
    rng = np.random.default_rng(seed)
    times = np.arange(8000) / RATE - (RING - position).norm(dim=1, keepdim=True).double().numpy() / 343
    tones = zip(rng.uniform(500, 6000, 20), rng.uniform(0, 7, 20), strict=True)
    return torch.tensor(sum(np.sin(2 * np.pi * f * times + phase) for f, phase in tones)).float() / 30


def hiss(length=8000):
    return 1e-3 * torch.randn(16, length, generator=torch.Generator().manual_seed(0))


def decibels(signal, reference):
    return 20 * float((signal[SIZE:-SIZE].norm() / reference[SIZE:-SIZE].norm()).log10())


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([1e-3, 1.0, 1e4]))
def test_lcmv_equals_a_float64_solve_of_the_papers_formula(seed, people, loudness):
    torch.manual_seed(seed)
    vectors = steering(torch.randn(2, people, 3), RING, FREQUENCIES[1::40])
    noise = covariance(torch.randn(8, 16, 3, dtype=torch.cfloat) @ torch.randn(8, 3, 50, dtype=torch.cfloat))
    noise += 0.01 * torch.eye(16)
    power = loudness * torch.rand(2, 8, people)
    weights = lcmv(vectors, noise_precision(noise), power).numpy()
    for frame, f, i in np.ndindex(2, 8, people):
        rows = vectors[frame, f].conj().cdouble().resolve_conj().numpy()  # the paper's row vectors
        others = (power[frame, f, j].item() * np.outer(rows[j].conj(), rows[j]) for j in range(people) if j != i)
        row = np.linalg.solve((noise[f].numpy() + sum(others)).T, rows[i])
        row /= row @ rows[i].conj()
        np.testing.assert_allclose(weights[frame, f, i].conj(), row, atol=1e-5 * np.abs(row).max())


def test_delay_and_sum_passes_a_source_that_was_delayed_in_time():
    heard = heard_from(PEOPLE[0], 0)
    streams = istft(delay_and_sum(stft(heard, SIZE), steering(PEOPLE, RING, FREQUENCIES)))
    assert decibels(streams[0] - heard[0], heard[0]) < -25
    assert decibels(streams[1], heard[0]) < -6


@pytest.mark.parametrize("dead_gain", [1.0, 0.0, 1e-3])
def test_lcmv_passes_the_target_and_nulls_the_others_even_with_a_dead_microphone(dead_gain):
    gains = torch.ones(16, 1)
    gains[5] = dead_gain
    heard = heard_from(PEOPLE[0], 0)
    precision = noise_precision(covariance(stft(gains * hiss(64000), SIZE)))
    weights = lcmv(steering(PEOPLE, RING, FREQUENCIES), precision, torch.ones(len(FREQUENCIES), 3))
    streams = istft(beamform(stft(gains * heard, SIZE), weights))
    assert decibels(streams[0] - heard[0], heard[0]) < -25
    assert max(decibels(streams[1], heard[0]), decibels(streams[2], heard[0])) < -30


def test_an_absent_person_is_silent_and_changes_nobody_elses_weights():
    precision = noise_precision(covariance(stft(hiss(), SIZE)))
    power = torch.ones(len(FREQUENCIES), 3)
    positions = PEOPLE.clone()
    positions[2] = torch.nan
    weights = lcmv(steering(positions, RING, FREQUENCIES), precision, power)
    assert not weights[:, 2].any()
    torch.testing.assert_close(weights[:, :2], lcmv(steering(PEOPLE[:2], RING, FREQUENCIES), precision, power[:, :2]))


@pytest.mark.parametrize("noise", [torch.zeros(16, 8000), hiss()[:1].expand(16, -1)], ids=["silence", "twins"])
def test_a_singular_noise_covariance_keeps_unit_gain(noise):
    vectors = steering(PEOPLE, RING, FREQUENCIES)[1:]
    weights = lcmv(vectors, noise_precision(covariance(stft(noise, SIZE))[1:]), torch.ones(SIZE // 2, 3))
    torch.testing.assert_close((weights.conj() * vectors).sum(-1).abs(), torch.ones(SIZE // 2, 3), atol=1e-2, rtol=0)
