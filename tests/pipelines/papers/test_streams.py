import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.models.array.quiet import PIECE, QuietMoments
from gpuspk.models.mean_subtraction import MeanSubtraction


def test_quiet_moments_are_the_pauses_and_not_the_digital_silence():
    torch.manual_seed(0)
    levels = torch.full((300,), 0.1)
    levels[:20], levels[150:170], levels[280:290] = 0, 0.001, 0.001
    samples = torch.randn(4, 300 * PIECE) * levels.repeat_interleave(PIECE)
    samples[:, 150 * PIECE : 150 * PIECE + 900] = 0
    moments = QuietMoments(4, 7 * PIECE, torch.device("cpu"))
    for block in samples.split(7 * PIECE, 1):
        moments.push(block)
    assert len(moments.noise()) == 29
    torch.testing.assert_close(moments.noise().std((1, 2)), torch.full((29,), 0.001), atol=1e-4, rtol=0)
    assert not moments.dead().any()


@given(st.integers(1, 12), st.lists(st.integers(0, 9), min_size=1, max_size=6))
def test_the_running_mean_is_that_of_the_last_audible_frames(span, lengths):
    frames = 5 + torch.randn(sum(lengths), 3, generator=torch.Generator().manual_seed(span))
    frames[3::4] = 0
    found = torch.cat([*map(MeanSubtraction(span).push, frames.split(lengths))])
    for index, frame in enumerate(frames):
        past = frames[max(0, index + 1 - span) : index + 1]
        torch.testing.assert_close(found[index], frame - past[past.any(1)].mean(0) if frame.any() else frame)
