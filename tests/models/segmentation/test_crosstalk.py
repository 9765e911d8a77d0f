import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.segmentation.crosstalk import BANDS, Crosstalk

TALKS = torch.stack([(torch.arange(1500) - start) % 300 < 120 for start in (0, 100, 200)])


def heard(mixing, delay=0, seed=0):
    """The band powers of three talkers, who overlap, through `mixing` (channels, talkers) in dB."""
    generator = torch.Generator().manual_seed(seed)
    speech = TALKS * (0.7 * torch.randn(BANDS, *TALKS.shape, generator=generator)).exp()
    gains = 10 ** (torch.as_tensor(mixing) / 10)
    near = gains >= 0.5
    noise = 1e-4 * (1 + torch.rand(BANDS, len(gains), TALKS.shape[1], generator=generator))
    return (gains * near) @ speech + (gains * ~near) @ speech.roll(delay, 2) + noise


def close(bleed):
    return bleed * (1 - torch.eye(3))


@given(st.floats(-60, -13), st.lists(st.floats(-15, 15), min_size=3, max_size=3), st.integers(0, 8))
def test_own_sound_is_found_whatever_the_gains_and_the_echo(bleed, gains, delay):
    crosstalk = Crosstalk(heard(close(bleed), delay) * 10 ** (torch.tensor(gains)[:, None] / 10))
    assert crosstalk.is_separate and (crosstalk.own_frames() != TALKS).float().mean() < 0.01


@given(st.integers(0, 1000), st.integers(2, 8))
def test_microphones_in_one_room_are_not_separate(seed, count):
    mixing = 6 * torch.rand(count, 3, generator=torch.Generator().manual_seed(seed)) - 3
    assert not Crosstalk(heard(mixing, seed=seed)).is_separate


@pytest.mark.parametrize("extra", [[0, 0, 0], [-15, -15, -15], [0, -20, -20], [-99] * 3], ids=str)
def test_a_mix_an_idle_microphone_a_copy_and_a_dead_channel_own_nothing(extra):
    crosstalk = Crosstalk(heard(torch.cat([close(-20), torch.tensor([extra])])))
    own = crosstalk.own_frames()
    assert crosstalk.is_separate and (own[:3] != TALKS).float().mean() < 0.01 and not own[3].any()
