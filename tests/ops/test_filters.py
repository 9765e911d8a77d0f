import pytest
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.constants import RATE
from gpuspk.ops.filters import BLOCK, FRAME, TAIL, band_pass, is_narrowband, lacks_treble
from tests.talk import PEOPLE, hiss, voice

HOP = BLOCK - 2 * TAIL


def by_telephone(wave):
    return torch.from_numpy(soxr.resample(soxr.resample(wave.numpy(), RATE, 8000), 8000, RATE))[: len(wave)]


@given(st.floats(20, 7900), st.sampled_from([(80, torch.inf), (300, 3400)]), st.integers(2, 6))
def test_a_tone_takes_butterworth_s_gain_and_no_delay(hertz, band, order):
    tone = (2 * torch.pi * hertz / RATE * torch.arange(2 * RATE, dtype=torch.float64)).sin().float()
    gain = ((1 + (band[0] / hertz) ** (2 * order)) * (1 + (hertz / band[1]) ** (2 * order))) ** -0.5
    torch.testing.assert_close(band_pass(tone, *band, order)[TAIL:-TAIL], gain * tone[TAIL:-TAIL], atol=1e-3, rtol=0)


@pytest.mark.parametrize("length", [0, 1, HOP - 1, HOP, HOP + 1, 3 * HOP + 5])
def test_the_blocks_leave_no_seams(length):
    wave, size = hiss(length, 1.0), 2**17
    response = (1 + (80 / torch.fft.rfftfreq(size, 1 / RATE, dtype=torch.float64)) ** 8).rsqrt()
    expected = torch.fft.irfft(torch.fft.rfft(wave.double(), size) * response)[:length]
    torch.testing.assert_close(band_pass(wave, 80), expected.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", PEOPLE)
@pytest.mark.parametrize("gain", [1e-3, 10])
def test_telephone_audio_is_told_from_wideband_at_any_level(name, gain):
    wide = voice(name, "talk")
    narrow = by_telephone(wide) + hiss(len(wide), 1e-5)
    assert not is_narrowband(gain * wide) and is_narrowband(gain * narrow)


@pytest.mark.parametrize("name", PEOPLE)
def test_a_caller_lacks_treble_even_under_the_hiss_of_a_room(name):
    wide = voice(name, "talk")[: 4 * RATE]
    narrow, room = by_telephone(wide), hiss(len(wide), 1e-3)
    assert not is_narrowband(narrow + room)
    assert lacks_treble(torch.stack([wide, wide + room, narrow, narrow + room])).tolist() == [False, False, True, True]


@pytest.mark.parametrize("length", [0, FRAME - 1, RATE])
def test_silence_is_not_taken_for_a_telephone(length):
    assert not is_narrowband(torch.zeros(length)) and not lacks_treble(torch.zeros(length))
