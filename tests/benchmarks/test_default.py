"""The default method at one microphone, beside Resemblyzer with Silero VAD."""

import sys
from importlib.metadata import distribution
from types import ModuleType

import numpy as np
import pytest
import soundfile
import torch

import gpuspk
from gpuspk.cli.app import main
from tests.benchmarks.conftest import best_seconds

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

    encoder, options = VoiceEncoder("cpu", verbose=False), onnxruntime.SessionOptions()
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


def test_an_hour_of_one_microphone(home, peer, race, figure, of_limit):
    runs = iter(range(99))

    def identify(bank="bank"):
        assert main(["identify", home / bank, home / "hour.wav", "-o", home / f"out{next(runs)}"]) == 0

    ours, theirs = race(identify, resemblyzer=peer)
    rate, peer_rate = 3600 / ours, PEER_SECONDS / theirs
    note = f"{rate:,.0f}x real time against {peer_rate:,.0f}x"
    work = "Default `identify`, an hour of one microphone, 20 speakers"
    figure(work, rate / peer_rate, 5, "Resemblyzer with Silero VAD", limit=of_limit(identify, ours), note=note)
    empty = best_seconds(lambda: identify("empty"), 2)
    figure("The same hour with an empty bank", empty / ours, 3, "everyone enrolled", at_most=True)
