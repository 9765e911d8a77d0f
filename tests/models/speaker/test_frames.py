import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuspk.models.speaker.frames import vad_frames
from gpuspk.settings.voice import FEATURES
from tests.talk import conversation, voice

CPU = torch.device("cpu")


def heard(blocks):
    return [torch.cat(parts) for parts in zip(*vad_frames(blocks, FEATURES, CPU), strict=True)]


@settings(max_examples=8)
@given(st.integers(100, 9000), st.integers(0, 20_000))
def test_blocks_equal_the_whole(size, length):
    samples = voice("John", "talk")[:length]
    whole = heard([samples])
    assert len(whole[0]) == len(whole[1]) == length // 160
    torch.testing.assert_close(heard(samples.split(size)), whole, atol=2e-3, rtol=0)


def test_the_level_changes_nothing():
    samples = conversation(("Linda", 2))[0]
    torch.testing.assert_close(heard([samples / 10]), heard([samples * 10]), atol=0.02, rtol=0)
