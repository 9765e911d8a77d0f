import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchaudio.compliance import kaldi

from gpuspk.constants import RATE
from gpuspk.ops.fbank import BANKS, HOP, SIZE, fbank
from tests.talk import hiss, voice


def kaldi_banks(wave):
    return kaldi.fbank(wave.double()[None], num_mel_bins=BANKS).float()


@pytest.mark.parametrize("gain", [1, 2**15])
def test_speech_with_an_offset_gives_kaldi_s_banks(gain):
    wave = gain * (voice("Cori", "talk")[: 3 * RATE] + hiss(3 * RATE) + 0.01)
    torch.testing.assert_close(fbank(wave), kaldi_banks(wave), atol=2e-3, rtol=0)


@given(st.integers(SIZE, SIZE + 3 * HOP))
def test_every_whole_frame_is_taken(length):
    wave = hiss(length, 1.0)
    torch.testing.assert_close(fbank(wave), kaldi_banks(wave), atol=2e-3, rtol=0)


def test_digital_silence_lies_on_kaldi_s_floor():
    torch.testing.assert_close(fbank(torch.zeros(RATE)), kaldi.fbank(torch.zeros(1, RATE), num_mel_bins=BANKS))


def test_a_batch_equals_one_by_one():
    waves = hiss(6 * RATE, 0.1).view(2, 3, RATE)
    expected = torch.stack([*map(fbank, waves.flatten(0, 1))]).unflatten(0, (2, 3))
    torch.testing.assert_close(fbank(waves), expected, atol=1e-4, rtol=0)
