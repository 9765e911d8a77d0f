"""One microphone: the pretrained models beside senko, and the built-in beside Resemblyzer."""

import runpy
import sys
from dataclasses import replace
from functools import partial
from importlib.metadata import distribution
from itertools import count
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import soundfile
import torch

import gpuspk
from gpuspk.cli.app import main
from gpuspk.io.labels.references import load_reference
from gpuspk.io.results import read_timeline
from gpuspk.io.timeline import Turn
from gpuspk.pipelines.score.errors import Score, score_timeline
from tests.benchmarks.conftest import assert_pretrained, best_seconds

TABLE = "Identifying"
PEER_SECONDS = 240  # its rate does not depend on the length


@pytest.fixture(scope="module")
def home(scenes, tmp_path_factory):
    """Banks, and an hour in which the 20 enrolled people come and go."""
    home = tmp_path_factory.mktemp("default")
    gpuspk.enroll(gpuspk.Bank(home / "bank", create=True), [scenes / "enrol-same-day"])
    gpuspk.Bank(home / "empty", create=True)
    parts = [soundfile.read(path, dtype="int16")[0] for path in sorted(scenes.glob("single-*.wav"))]
    soundfile.write(home / "hour.wav", np.concatenate(parts * 3), 16000)
    return home


@pytest.fixture
def peer(scenes, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))  # unused, and it needs an old setuptools
    import onnxruntime
    from resemblyzer import VoiceEncoder

    with monkeypatch.context() as patch:  # the weights in its wheel are in a format that torch now only unpickles
        patch.setattr(torch, "load", partial(torch.load, weights_only=False))
        encoder = VoiceEncoder("cpu", verbose=False)
    options = onnxruntime.SessionOptions()
    onnxruntime.disable_telemetry_events()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    silero = onnxruntime.InferenceSession(str(model), options)
    read = lambda path: soundfile.read(path, dtype="float32")[0]  # noqa: E731
    known = np.stack([encoder.embed_utterance(read(path)) for path in sorted((scenes / "enrol-same-day").iterdir())])

    def run():
        samples, state = read(scenes / "single-1.wav"), dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))
        chunks = np.lib.stride_tricks.sliding_window_view(samples, 576)[::512].copy()
        speech = silero.run(None, {"input": chunks, **state})[0]  # the library's fastest model, in one call
        return speech, (encoder.embed_utterance(samples, return_partials=True, rate=2)[1] @ known.T).argmax(1)

    return run


@pytest.fixture
def senko(shared):
    """`senko(path)` reads and diarizes a recording. Its installer keeps it inside this environment."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    threads = torch.get_num_threads()
    diarize = runpy.run_path(shared / "tools/senko_peer.py")["load"](Path(sys.prefix, "peers"))
    torch.set_num_threads(threads)  # Silero and senko set their own count, which later timings would inherit

    def run(path):
        segments = (diarize(soundfile.read(path, dtype="float32")[0]) or {}).get("merged_segments", [])
        torch.set_num_threads(threads)
        return segments

    return run


def beside_senko(figure, what, truth, paths, out, segments):
    ours = [read_timeline(out / f"{path.stem}.json") for path in paths]
    turns = (tuple(Turn(part["start"], part["end"], part["speaker"]) for part in own) for own in segments)
    theirs = [replace(timeline, turns=own) for timeline, own in zip(ours, turns, strict=True)]
    der, peer = (
        sum((score_timeline(load_reference(truth, own.name), own) for own in side), Score()).figures()["der"]
        for side in (ours, theirs)
    )
    figure(f"DER of {what}, with overlap and no collar", der, unit="%", against=f"senko: {peer:.1f}%")


@pytest.mark.pretrained
def test_meetings_beside_senko(shared, meetings, senko, race, figure, tmp_path):
    paths, outs = sorted(meetings.glob("mono/*.wav")), (tmp_path / f"out{number}" for number in count())
    assert main(["enroll", tmp_path / "bank", meetings / "enrol"]) == 0

    def identify(paths):
        out = next(outs)
        assert main(["identify", tmp_path / "bank", *paths, "-o", out]) == 0
        return out

    assert_pretrained(identify(paths[:1]) / f"{paths[0].stem}.json")  # both sides warm up on one meeting
    assert senko(paths[0])
    found = []
    ours, theirs = race(
        lambda: found.append(identify(paths)), rounds=1, senko=lambda: found.append([*map(senko, paths)])
    )
    seconds = sum(soundfile.info(path).duration for path in paths)
    work = f"Default `identify`, {len(paths)} meetings of one microphone, {seconds / 60:.0f} min"
    figure(work, theirs / ours, 5, "senko", note=f"{seconds / ours:,.0f}x real time against {seconds / theirs:,.0f}x")
    beside_senko(figure, "those meetings", meetings / "truth", paths, *found[:2])
    clips = sorted(shared.glob("data/ami/*.flac"))
    reference = shared / "data/ami/reference.rttm"
    beside_senko(figure, "fourteen AMI clips", reference, clips, identify(clips), [*map(senko, clips)])


def test_an_hour_of_one_microphone(home, peer, race, figure, of_limit):
    runs = count()

    def identify(bank="bank"):
        assert (
            main(["identify", home / bank, home / "hour.wav", "-o", home / f"out{next(runs)}", "models=builtin"]) == 0
        )

    ours, theirs = race(identify, resemblyzer=peer)
    rate, peer_rate = 3600 / ours, PEER_SECONDS / theirs
    note = f"{rate:,.0f}x real time against {peer_rate:,.0f}x"
    work = "`identify models=builtin`, an hour of one microphone, 20 speakers"
    figure(work, rate / peer_rate, 5, "Resemblyzer with Silero VAD", limit=of_limit(identify, ours), note=note)
    empty = best_seconds(lambda: identify("empty"), 2)
    figure("The same hour with an empty bank", empty / ours, 3, "everyone enrolled", at_most=True)
