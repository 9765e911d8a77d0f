"""Reading audio, against soundfile and librosa, and what other formats cost in accuracy."""

from collections import deque
from functools import partial

import librosa
import numpy as np
import pytest
import soundfile
import soxr

from gpuspk.io.audio import open_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.references import load_reference
from gpuspk.pipelines.enroll.people import enroll
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.score.errors import score_timeline
from tests.io.media import encode, noise, save, tone

TABLE = "Reading audio"


def drain(blocks):
    deque(blocks, maxlen=0)


def read_bytes(path):
    """The limit for plain samples: copying the file out of the system's cache."""
    with path.open("rb", buffering=0) as file:
        drain(iter(partial(file.readinto, bytearray(1 << 20)), 0))


@pytest.mark.parametrize(
    ("work", "channels", "seconds", "block"), [("58 channels", 58, 60, 4), ("an hour", 1, 3600, 30)]
)
def test_wav(tmp_path, race, figure, work, channels, seconds, block):
    path = save(tmp_path / "a.wav", np.tile(noise(channels, 16000), seconds))
    ours, peer, least = race(
        lambda: drain(open_audio(path).blocks(block) if channels > 1 else open_audio(path).mono_blocks(block)),
        soundfile=lambda: drain(
            map(np.ascontiguousarray, map(np.transpose, soundfile.blocks(path, 16000 * block, dtype="float32")))
        ),
        bytes=partial(read_bytes, path),
    )
    note = f"{seconds / ours:,.0f}x real time"
    figure(f"Reading {work} of WAV", peer / ours, against="soundfile.blocks", limit=f"{least / ours:.0%}", note=note)


def test_stereo_mp3(tmp_path, race, figure):
    path = save(tmp_path / "call.mp3", noise(2, 120 * 44100) / 9 + tone(120, 44100), 44100)
    ours, peer, least = race(
        lambda: drain(open_audio(path).mono_blocks(30)),
        librosa=lambda: librosa.load(path, sr=16000),
        decoding=lambda: soundfile.read(path, dtype="float32"),
    )
    limit, note = f"{least / ours:.0%}", f"{120 / ours:,.0f}x real time"
    figure("Reading 44.1 kHz stereo MP3", peer / ours, against="librosa.load", limit=limit, note=note)


def test_names_survive_other_formats(tmp_path, scenes, figure):
    enroll(bank := Bank(tmp_path / "bank", create=True), [scenes / "enrol-same-day"])
    reference = load_reference(scenes / "truth", "single-1")

    def error(path):
        return score_timeline(reference, identify(bank, path), 0.25, True).figures()["identification_error"]

    at = partial(soxr.resample, soundfile.read(scenes / "single-1.wav", dtype="float32")[0], 16000)
    original = error(scenes / "single-1.wav")
    for form, path, target in (
        ("44.1 kHz stereo MP3", save(tmp_path / "a.mp3", np.stack([at(44100)] * 2), 44100), 2),
        ("48 kHz M4A", encode(tmp_path / "a.m4a", "aac", [at(48000)]), 2),
        ("8 kHz WAV", save(tmp_path / "a.wav", at(8000), 8000), 5),
    ):
        figure(f"Error added on `single-1` as {form}", error(path) - original, target, "16 kHz WAV", "points", True)
