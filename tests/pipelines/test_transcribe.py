import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio
from gpuspk.io.sources import resolve_source
from gpuspk.io.timeline import Turn
from gpuspk.models.recognition.whisper import WINDOW, Heard, Whisper, Word
from gpuspk.pipelines.transcribe import MARGIN, speech_stretches, transcribe
from tests.archives import VOICES
from tests.whisper import tiny_folder

CPU = torch.device("cpu")


class Clicks:
    """Hears a word in each click, but only so many a window."""

    name, device = "clicks", torch.device("cpu")

    def __init__(self, most):
        self.most = most

    def new_votes(self):
        return None

    def __call__(self, waves, votes):
        assert all(0 < len(wave) <= WINDOW for wave in waves)
        times = [((wave > 0.5).nonzero()[: self.most, 0] / RATE).tolist() for wave in waves]
        return [Heard("en", [Word(time - 0.01, time + 0.01, " a", 1) for time in own]) for own in times]


def words_of(content):
    return [word for segment in content["segments"] for word in segment["words"]]


@given(st.sets(st.integers(0, 100), max_size=8), st.integers(1, 3))
def test_all_speech_is_heard_once_and_on_time_and_nothing_else(seconds, batch):
    samples = np.zeros(100 * RATE, np.float32)
    samples[RATE // 2 :: RATE] = 0.9
    spans = np.array(sorted(seconds)[len(seconds) % 2 :], int).reshape(-1, 2)
    found = words_of(transcribe(Clicks(99), resolve_source((samples, RATE)), spans * RATE, batch))
    wanted = [second + 0.5 for span in spans for second in range(*span)]
    assert [word["start"] + 0.01 for word in found] == pytest.approx(wanted, abs=0.002)


def test_a_window_that_is_left_early_is_taken_up_again():
    samples = np.zeros(25 * RATE, np.float32)
    samples[2 * RATE :: 4 * RATE] = 0.9
    assert len(words_of(transcribe(Clicks(2), resolve_source((samples, RATE)), np.array([[0, 25 * RATE]]), 4))) == 6


@pytest.fixture(scope="module")
def whisper():
    return Whisper(tiny_folder(), resolve_device())


def test_whisper_hears_two_voices_at_their_times(whisper):
    cori, john = (read_audio(VOICES / name / "talk.opus")[: 5 * RATE] for name in ("Cori", "John"))
    samples = torch.cat([torch.zeros(40 * RATE), cori, torch.zeros(9 * RATE), john])
    source, turns = (
        resolve_source((samples, RATE)),
        [Turn(10, 20, "nobody"), Turn(40, 45, "Cori"), Turn(54, 59, "John")],
    )
    content = transcribe(whisper, source, speech_stretches(source, turns, whisper.device), 4)
    assert words_of(content)[0]["start"] > 39
    assert content["language"] == "en"
    for words, start in (("good morning everyone and thank you", 40), ("i went through the figures again", 54)):
        own = [w["word"] for w in words_of(content) if start - MARGIN <= w["start"] < w["end"] <= start + 5 + MARGIN]
        assert re.sub(r"[^\w ]", "", "".join(own)).lower().strip().startswith(words)


def test_music_that_was_taken_for_a_voice_is_left_out(shared):
    music = resolve_source(next((shared / "data/noise").glob("music*")))
    assert not len(speech_stretches(music, [Turn(0, 60, "Ann")], CPU))


def test_silence_yields_no_text_and_a_batch_equals_its_windows(whisper):
    speech = read_audio(VOICES / "Linda/talk.opus")[: 3 * RATE]
    (alone,), (silence, beside) = (whisper(own, whisper.new_votes()) for own in ([speech], [speech * 0, speech]))
    assert not silence.words and len(alone.words) > 4
    assert [word[:3] for word in alone.words] == [word[:3] for word in beside.words]


def test_mistakes_are_named(whisper, tmp_path):
    with pytest.raises(UserError, match="cannot be had"):
        Whisper(str(tmp_path), CPU)
    with pytest.raises(UserError, match="language=xx"):
        Whisper(whisper.name, CPU, "xx")
