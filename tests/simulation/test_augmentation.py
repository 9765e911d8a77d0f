import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.simulation.augmentation import LEVEL, Dice, degrade, room_responses, telephone_line
from gpuspk.simulation.voices import change_speed, change_tract

CPU = torch.device("cpu")


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def power(waves, low, high):
    hertz = torch.fft.rfftfreq(waves.shape[-1], 1 / RATE)
    return torch.fft.rfft(waves).abs().square()[..., (hertz >= low) & (hertz < high)].mean(-1)


@pytest.mark.parametrize("telephone", [False, True])
@pytest.mark.parametrize("shape", [(1,), (300,), (2, 12, 8000), (0, 100)])
def test_a_seed_gives_the_same_audio_at_a_fixed_level(shape, telephone):
    waves = torch.randn(shape, generator=seeded())
    heard = degrade(waves, seeded(1), telephone)
    assert heard.shape == shape
    assert torch.equal(heard, degrade(waves, seeded(1), telephone))
    torch.testing.assert_close(heard.square().mean(-1).sqrt(), torch.full(shape[:-1], LEVEL))


def test_silence_stays_finite():
    assert degrade(torch.zeros(16, 4000), seeded(), telephone=True).isfinite().all()


def test_speech_keeps_its_place_in_time():
    waves = torch.randn(32, RATE, generator=seeded()) * (torch.arange(RATE) >= RATE // 2)
    heard = degrade(waves, seeded()).diff()
    before, after = heard[:, RATE // 2 - 800 : RATE // 2], heard[:, RATE // 2 : RATE // 2 + 800]
    assert (after.std(1) / before.std(1)).median() > 5


def test_rooms_range_from_dry_to_live_and_lose_treble_first():
    responses = room_responses(64, 1, Dice(seeded(), CPU))[:, 0]
    early, late = responses[:, 400:1600], responses[:, 3200:4400]
    clarity = 10 * (responses[:, :800].square().sum(1) / responses[:, 800:].square().sum(1)).log10()
    assert clarity.min() < 3 and clarity.max() > 25
    bass, treble = (power(late, *band) / power(early, *band) for band in [(200, 800), (5000, 7000)])
    assert (treble < bass).float().mean() > 0.7


def test_the_telephone_keeps_only_its_band():
    heard = telephone_line(torch.randn(8, RATE, generator=seeded()), seeded())
    assert (power(heard, 500, 3000) > 300 * power(heard, 0, 100).maximum(power(heard, 4500, 8000))).all()


def test_speed_moves_the_pitch_and_the_tract_only_the_formants():
    seconds, harmonics = torch.arange(RATE) / RATE, torch.arange(100.0, 7000, 100)[:, None]
    vowel = ((2 * torch.pi * harmonics * seconds).sin() / (1 + ((harmonics - 1500) / 200) ** 2)).sum(0)[None]
    faster = change_speed(vowel, RATE * 4 // 5)
    assert torch.fft.rfft(faster.repeat(1, 2)[:, :RATE]).abs().argmax() == 1875
    shorter = change_tract(vowel, torch.tensor([1.2]), seeded(), accent=0)
    assert torch.fft.rfft(shorter).abs().argmax() == 1800
