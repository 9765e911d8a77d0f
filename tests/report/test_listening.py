import os

import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.sources import resolve_source
from gpuspk.report.listening import recording

TONE = 0.3 * torch.sin(torch.arange(RATE) / 5)


def test_a_recording_that_browsers_play_is_linked_and_not_copied(tmp_path):
    write_audio(source := tmp_path / "a b.WAV", TONE.expand(2, -1))
    report = tmp_path / "out" / "a b.html"
    assert recording(resolve_source(source), report, report)["urls"] == ["../a%20b.WAV", source.as_uri()]
    assert not report.parent.exists()


@pytest.mark.parametrize(("name", "channels"), [("a.aiff", 1), ("a.wav", 12)])
def test_another_is_copied_once_and_again_when_it_changes(tmp_path, name, channels):
    write_audio(source := tmp_path / name, TONE.expand(channels, -1))
    report, copy = tmp_path / "out" / "a.html", tmp_path / "out" / "a.listen.flac"
    assert recording(resolve_source(source), report, report)["urls"][0] == copy.name
    torch.testing.assert_close(read_audio(copy), TONE, atol=1e-3, rtol=0)
    written = copy.stat().st_ino
    recording(resolve_source(source), report, report)
    assert copy.stat().st_ino == written
    write_audio(source, -TONE.expand(channels, -1))
    os.utime(source, (1000, 1000))
    recording(resolve_source(source), report, report)
    torch.testing.assert_close(read_audio(copy), -TONE, atol=1e-3, rtol=0)


def test_an_array_is_heard_in_meeting_time_through_a_sound_microphone(tmp_path):
    write_audio(tmp_path / "T.wav", torch.stack([0 * TONE, torch.cos(torch.arange(RATE)), TONE]))
    meeting = tmp_path / "m.yaml"
    meeting.write_text("arrays: [{audio: T.wav, offset: 0.5, microphones: [[0, 0, 1], [0.1, 0, 1], [0.2, 0, 1]]}]")
    recording(resolve_source(meeting), tmp_path / "m.html", tmp_path / "m.html")
    expected = torch.cat([torch.zeros(RATE // 2), TONE])
    torch.testing.assert_close(read_audio(tmp_path / "m.listen.flac"), expected, atol=1e-3, rtol=0)
