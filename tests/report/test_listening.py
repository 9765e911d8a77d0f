import os

import numpy as np
import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.sources import resolve_source
from gpuspk.report.codecs import browsers_play
from gpuspk.report.listening import playable
from tests.io.media import encode, noise, save, tone

TONE = 0.3 * torch.sin(torch.arange(RATE) / 5)


def test_a_recording_that_browsers_play_is_linked_and_not_copied(tmp_path):
    write_audio(source := tmp_path / "a b.WAV", TONE.expand(2, -1))
    report = tmp_path / "out" / "a b.html"
    assert playable(resolve_source(source), report) == source
    assert not report.parent.exists()


@pytest.mark.parametrize(("name", "channels"), [("a.aiff", 1), ("a.wav", 12)])
def test_another_is_copied_once_and_again_when_it_changes(tmp_path, name, channels):
    write_audio(source := tmp_path / name, TONE.expand(channels, -1))
    report, copy = tmp_path / "out" / "a.html", tmp_path / "out" / "a.listen.flac"
    assert playable(resolve_source(source), report) == copy
    torch.testing.assert_close(read_audio(copy), TONE, atol=1e-3, rtol=0)
    written = copy.stat().st_ino
    playable(resolve_source(source), report)
    assert copy.stat().st_ino == written
    write_audio(source, -TONE.expand(channels, -1))
    os.utime(source, (1000, 1000))
    playable(resolve_source(source), report)
    torch.testing.assert_close(read_audio(copy), -TONE, atol=1e-3, rtol=0)


SOUND = np.concatenate([np.zeros(3 * 48000, np.float32), noise(2 * 48000), tone(2, 48000)])  # its bit rate can vary


@pytest.mark.parametrize(
    ("name", "how", "plays"),
    [
        ("a.mp3", "libmp3lame", True),
        ("a.mp3", {"bitrate_mode": "VARIABLE", "compression_level": 0.5}, False),
        ("a.m4a", "aac", True),
        ("a.m4a", "alac", False),
        ("a.mp4", "ac3", False),
        ("a.aac", "aac", False),
        ("a.webm", "libopus", True),
        ("a.opus", "libopus", True),
        ("a.ogg", {}, True),
        ("a.flac", {}, True),
        ("a.wav", {"subtype": "PCM_24"}, True),
        ("a.wav", {"subtype": "IMA_ADPCM"}, False),
        ("a.wav", {"subtype": "MS_ADPCM"}, False),
        ("a.wav", {"subtype": "GSM610"}, False),
        ("a.wav", {"subtype": "DOUBLE"}, False),
        ("a.wav", {"format": "AIFF"}, False),
    ],
)
def test_the_codec_decides(tmp_path, name, how, plays):
    source = tmp_path / name
    encode(source, how, [SOUND]) if isinstance(how, str) else save(source, SOUND, 48000, **how)
    assert playable(resolve_source(source), tmp_path / "a.html") == (source if plays else tmp_path / "a.listen.flac")


def test_a_variable_bit_rate_is_seen_by_its_mark_or_else_by_its_packets(tmp_path):
    quiet = np.concatenate([np.zeros(20 * RATE, np.float32), noise(RATE // 10)])
    rare, unmarked = (
        save(tmp_path / name, samples, rate, bitrate_mode="VARIABLE", compression_level=0.5)
        for name, samples, rate in (("a.mp3", quiet, RATE), ("b.mp3", SOUND, 48000))
    )
    unmarked.write_bytes(unmarked.read_bytes().replace(b"Xing", bytes(4), 1))
    assert not browsers_play(rare) and not browsers_play(unmarked)


def test_a_wav_whose_header_was_never_finished_is_copied(tmp_path):
    content = save(source := tmp_path / "a.wav", noise(RATE)).read_bytes()
    source.write_bytes(content + content[44:])
    assert len(read_audio(playable(resolve_source(source), tmp_path / "a.html"))) == 2 * RATE


def test_a_copy_outlasts_its_recording_and_goes_when_one_that_plays_comes(tmp_path):
    write_audio(source := tmp_path / "a.aiff", TONE)
    copy = playable(resolve_source(source), report := tmp_path / "a.html")
    source.unlink()
    assert playable(resolve_source(source), report) == copy
    write_audio(source := tmp_path / "a.wav", TONE)
    os.utime(source, (1000, 1000))
    assert playable(resolve_source(source), report) == source and not copy.exists()


def test_an_array_is_heard_in_meeting_time_through_a_sound_microphone(tmp_path):
    write_audio(tmp_path / "T.wav", torch.stack([0 * TONE, torch.cos(torch.arange(RATE)), TONE]))
    meeting = tmp_path / "m.yaml"
    meeting.write_text("arrays: [{audio: T.wav, offset: 0.5, microphones: [[0, 0, 1], [0.1, 0, 1], [0.2, 0, 1]]}]")
    playable(resolve_source(meeting), tmp_path / "m.html")
    expected = torch.cat([torch.zeros(RATE // 2), TONE])
    torch.testing.assert_close(read_audio(tmp_path / "m.listen.flac"), expected, atol=1e-3, rtol=0)
