"""Transcripts through an archive. The stages are the stand-ins of test_staying_right, and Whisper is one too."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from gpuspk import UserError, read_timeline, search
from gpuspk.batch import transcripts
from gpuspk.io.audio import decoders
from gpuspk.models.recognition.whisper import Heard, Word
from tests.batch.test_staying_right import SRT, archive, record, talk  # noqa: F401
from tests.io.media import encode


class Whisper:
    """Says a sentence of one word in each second."""

    name, device, calls = "stand-in", torch.device("cpu"), 0

    def __init__(self, *_):
        pass

    def new_votes(self):
        return torch.zeros(1)

    def __call__(self, waves, votes):
        Whisper.calls += 1
        return [Heard("en", [Word(n + 0.2, n + 0.8, f" W{n}.", 1) for n in range(len(w) // 16000)]) for w in waves]


@pytest.fixture
def run(archive, monkeypatch):  # noqa: F811
    monkeypatch.setattr(transcripts, "Whisper", Whisper)
    monkeypatch.setattr("gpuspk.pipelines.transcribe.CLEAR_SPEECH", -torch.inf)  # the voices are tones
    monkeypatch.setattr("gpuspk.batch.archive.check_installed", lambda: None)

    def counted(*words, **options):
        Whisper.calls = 0
        outcome = archive.run(*words, **options)
        counted.failures, counted.passed = outcome.failures, outcome.passed_over
        return archive.diarizer.heard, Whisper.calls

    counted.archive = archive
    return counted


def endings(key="m"):
    return {path.name[len(key) :] for path in Path("out").glob(f"{key}.*")} - {".rttm", ".json", ".html"}


def test_more_formats_decode_no_audio_are_remembered_and_follow_a_correction(run, monkeypatch):
    Path("in/m.de.srt").write_text(SRT)
    monkeypatch.setattr("gpuspk.io.audio.Audio._decoded", None)
    assert run() == (0, 0) and endings() == {".named.srt", ".named.txt"}
    assert run(formats="md,csv,audacity,srt") == (0, 0) == run() and not run.failures
    assert endings() == {".named.srt", ".named.md", ".turns.csv", ".audacity.txt"}
    assert Path("out/old/n.turns.csv").exists() and not Path("out/old/n.named.md").exists()
    (result := run.archive.result()).rename_voice("unknown-1", "Bo")
    result.refresh()
    assert all("Bo" in Path(f"out/m{ending}").read_text() for ending in endings() - {".corrections.json"})
    run(formats="none")
    assert endings() == {".named.srt", ".corrections.json"}


def test_cues_are_split_until_told_otherwise(run):
    Path("in/m.srt").write_text("1\n00:00:00,000 --> 00:00:08,000\nGood morning. Thank you all.\n")
    for option, cues in ((None, 1), (True, 2), (None, 2), (False, 1)):
        run(split_cues=option)
        assert Path("out/m.named.srt").read_text().count("-->") == cues


def test_a_transcript_beside_wins_and_nothing_is_transcribed_twice(run):
    Path("in/old/n.srt").write_text(SRT)
    assert run(transcribe=True) == (0, 1)
    assert (
        Path("out/m.named.txt").read_text().startswith("[00:00:00] Ann: W0. W1. W2. W3.\n\n[00:00:04] unknown-1: W4.")
    )
    assert "Hello" in Path("out/old/n.named.txt").read_text()
    run.archive.enrol("Bo")
    shutil.move("in/m.wav", "in/moved.wav")
    assert run(transcribe=True) == (0, 0) == run() and run(force=True) == (2, 0)
    assert [hit.speaker for hit in search("out", words="W5")] == ["Bo"]
    assert run("transcribe.language=de", transcribe=True) == (0, 1)
    Path("in/moved.srt").write_text(SRT)
    assert run(transcribe=True) == (0, 0) and endings("moved") == {".named.srt", ".named.txt"}


def test_words_never_outlast_their_audio(run):
    run(transcribe=True)
    record("in/m.wav", "Bo")
    assert run() == (1, 1) and "W4" not in Path("out/m.named.json").read_text()


def test_a_failure_of_whisper_costs_only_the_text(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Whisper, "__call__", lambda *_: (_ for _ in ()).throw(UserError("no")))
        run(transcribe=True, force=True)
    assert len(run.failures) == 2 and read_timeline("out/m.json").turns
    assert run(transcribe=True) == (0, 2) and not run.failures


def test_what_cannot_be_used_is_said(run, caplog):
    Path("in/m.srt").touch()
    Path("in/old/n.json").write_text('{"text": "Hello"}')
    for name in ("in/a.xyz", "in/old/b.XYZ", "in/README"):
        Path(name).touch()
    run()
    assert run.passed == {".xyz": 2, "without extension": 1}
    assert not run.failures and "m.srt: it is empty" in caplog.text and "n.json is passed over" in caplog.text
    Path("in/old/n.json").rename("in/old/n.ass")
    Path("in/m.en.srt").write_text(SRT)
    run()
    assert not run.failures and "n.ass: only transcripts in" in caplog.text
    assert "Hello" in Path("out/m.named.txt").read_text()


def test_a_gap_is_remembered_for_a_transcript_that_comes_later(run, monkeypatch):
    samples = np.concatenate([talk("Ann"), np.zeros(32000, np.float32), talk("Bo", "Ann")])
    encode(Path("in/call.mkv"), "pcm_s16le", [samples], 16000, skip=(4.01, 5.97))
    run()
    segments = [{"start": start, "end": start + 3.5, "text": "Hi"} for start in (0.2, 4.2, 8.2)]
    Path("in/call.json").write_text(json.dumps({"segments": segments}))
    monkeypatch.setattr(decoders, "_frames", None)
    assert run() == (0, 0) and not run.failures
    assert [round(hit.start) for hit in search("out", words="Hi")] == [0, 6, 10]
    assert "only its samples" in read_timeline("out/call.json").notes[-1]
