import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.models.segmentation.levelling import amplified
from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.ops.sliding import moving_mean
from tests.talk import hiss, voice


def test_a_talker_thirty_decibels_down_is_found_and_the_pauses_are_not():
    near, faint = (voice(name, "talk")[: 480 * STEP].view(8, -1) for name in ("Cori", "John"))
    wave = torch.cat([near, faint / 10**1.5, torch.zeros_like(near)], 1).flatten()
    (found,) = BuiltinSegmenter(torch.device("cpu"))([wave + hiss(len(wave), 3e-4)])
    heard = (found.speech[:, 0] > 0).view(8, 3, -1).float().mean((0, 2))
    assert heard[1] > 0.9 * heard[0] and heard[2] < 0.15


@given(st.integers(1, 30))
def test_the_gain_runs_linearly_from_frame_to_frame(frames):
    gains = 40 * torch.rand(frames, generator=torch.Generator().manual_seed(frames))
    factors = 10 ** (moving_mean(gains, 2) / 20)
    expected = torch.nn.functional.interpolate(factors[None, None], frames * STEP, mode="linear")[0, 0]
    torch.testing.assert_close(amplified(torch.ones(frames * STEP), gains), expected, atol=0, rtol=1e-4)
