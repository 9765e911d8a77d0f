"""What one core can feed to a GPU that costs nothing: the pretend card, whose own time is taken off."""

import time
from collections import Counter

import pytest
import soxr
import torch

import gpuspk
from gpuspk.batch.archive import identify_archive
from gpuspk.cli.config import load_settings
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from tests.io.media import encode, save
from tools.pretend_card import pretend_card

TABLE = "Feeding a GPU"
LAUNCH = 5e-6  # seconds that the host is assumed to spend on each call to the card


@pytest.fixture(scope="module")
def talk(meetings):
    return torch.cat([read_audio(meetings / f"mono/room-{number}.wav") for number in range(1, 5)])


def cpu_seconds(call):
    began = time.process_time()
    call()
    return time.process_time() - began


@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a"])
def test_decoding(talk, tmp_path, figure, suffix):
    path, talk = tmp_path / f"talk.{suffix}", talk[: 300 * RATE]
    stereo = soxr.resample(talk.numpy(), RATE, 44100)[None].repeat(2, 0)
    if suffix == "m4a":
        encode(path, "aac", [stereo], 44100)
    else:
        save(path, *((stereo, 44100) if suffix == "mp3" else (talk.numpy(), RATE)))
    seconds = min(cpu_seconds(lambda: read_audio(path)) for _ in range(3)) * 12
    work = f"Decoding an hour of {'16 kHz' if suffix == 'wav' else '44.1 kHz stereo'} {suffix.upper()}"
    figure(work, seconds, unit="s of CPU", note=f"one core decodes {3600 / seconds:,.0f} hours an hour")


def test_all_but_decoding(talk, meetings, pretrained, tmp_path, figure):
    write_audio(path := tmp_path / "talk.wav", talk := talk.repeat(3), "PCM_16")
    gpuspk.enroll(bank := gpuspk.Bank(tmp_path / "bank", create=True), meetings / "enrol")
    threads, settings = torch.get_num_threads(), load_settings("device=cuda")
    torch.set_num_threads(1)
    with pretend_card() as card:
        identify_archive(bank, next((meetings / "enrol").iterdir()), tmp_path / "warm", settings)
        card.calls, card.seconds, card.waits = 0, 0.0, Counter()
        spent = cpu_seconds(lambda: identify_archive(bank, path, tmp_path / "out", settings))
    torch.set_num_threads(threads)
    assert (tmp_path / "out/talk.rttm").stat().st_size
    scale, host = 3600 * RATE / len(talk), spent - card.seconds - cpu_seconds(lambda: read_audio(path))
    note = f"with {scale * card.calls:,.0f} calls at 5 µs, of which {scale * card.waits.total():,.0f} wait for the card"
    figure(
        "All the rest of `identify`, for an hour",
        scale * (host + LAUNCH * card.calls),
        1,
        unit="s of CPU",
        at_most=True,
        note=note,
    )
