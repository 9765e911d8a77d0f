import numpy as np
import pytest
import torch

from gpuspk.simulation.raycast import cast
from gpuspk.simulation.shoebox import SOUND_SPEED, impulse_responses, random_responses, reverberate

SIZE, SOURCE = torch.tensor([6.0, 5.0, 3.0]), torch.tensor([2.0, 2.2, 1.3])
MICROPHONES = torch.tensor([[3.0, 2.5, 1.2], [3.13, 2.41, 1.2]])


def seeded():
    return torch.Generator().manual_seed(0)


def test_a_dead_room_delays_by_the_distance_and_attenuates_with_it():
    responses = impulse_responses(SIZE, torch.tensor(0.005), SOURCE, MICROPHONES, 512, seeded())
    distance = (MICROPHONES - SOURCE).norm(dim=-1, keepdim=True).double().numpy()
    hertz = np.fft.rfftfreq(512, 1 / 16000)[:200]
    wanted = np.exp(-2j * np.pi * hertz * distance / SOUND_SPEED) / distance
    np.testing.assert_allclose(np.fft.rfft(responses.numpy())[:, :200], wanted, atol=0.02)


def test_the_floor_echoes_from_the_mirrored_source():
    response = impulse_responses(SIZE, torch.tensor(0.3), SOURCE, MICROPHONES[:1], 512, seeded())[0]
    arrival = (SOURCE * torch.tensor([1, 1, -1]) - MICROPHONES[0]).norm() * 16000 / SOUND_SPEED
    assert 80 + response[80:150].argmax() == arrival.round()


def test_each_room_of_a_batch_decays_at_its_own_rate():
    rt60 = torch.tensor([0.25, 0.6])
    responses = impulse_responses(SIZE, rt60, SOURCE, MICROPHONES, 9600, seeded())
    left = 10 * responses[:, 0].square().flip(-1).cumsum(-1).flip(-1).log10()
    left = left - left[:, :1]
    measured = 2 * ((left > -40).sum(-1) - (left > -10).sum(-1)) / 16000
    torch.testing.assert_close(measured, rt60, rtol=0.12, atol=0)


def test_random_rooms_are_seeded_and_differ():
    responses = random_responses(3, 2000, seeded())
    assert torch.equal(responses, random_responses(3, 2000, seeded()))
    torch.testing.assert_close(responses.norm(dim=-1), torch.ones(3))
    assert (responses @ responses.T).triu(1).abs().max() < 0.9


@pytest.mark.parametrize(("samples", "taps"), [(1000, 64), (1000, 65), (10, 100), (7, 1)])
def test_reverberation_is_a_sum_of_convolutions(samples, taps):
    signals, responses = torch.randn(2, samples, generator=seeded()), torch.randn(2, 3, taps, generator=seeded())
    wanted = [sum(np.convolve(signals[s].double(), responses[s, m])[:samples] for s in range(2)) for m in range(3)]
    np.testing.assert_allclose(reverberate(signals, responses), wanted, atol=1e-4)


def test_rays_stop_at_the_nearest_ellipse_or_wall():
    things = torch.tensor([[[3, 1, 0, 0.1, 0.3], [1, 3, 0, 0.1, 0.3], [4, 1, 0, 0.5, 0.5]], [[torch.nan] * 5] * 3])
    ranges = cast(torch.ones(2), torch.tensor([0, torch.pi / 2, torch.pi]), SIZE[:2], things)
    torch.testing.assert_close(ranges, torch.tensor([[1.9, 1.7, 1.0], [5.0, 4.0, 1.0]]))
