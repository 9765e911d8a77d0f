from importlib.metadata import distribution

import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.models.segmentation.vad import CHUNK, CONTEXT, SpeechDetector, speech_mask
from tests.talk import conversation, hiss, voice

CPU = torch.device("cpu")


def test_the_detector_agrees_with_silero_s_own_runtime():
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_op15.onnx")
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    chunks = conversation(("Cori", 1.5))[0].unfold(0, CONTEXT + CHUNK, CHUNK)
    state, expected = torch.zeros(2, 1, 128).numpy(), []
    for chunk in chunks:
        inputs = {"input": chunk[None].numpy(), "state": state, "sr": torch.tensor(RATE).numpy()}
        chance, state = session.run(None, inputs)
        expected.append(chance.item())
    found = SpeechDetector(CPU).listen(chunks[None])[0].sigmoid()
    torch.testing.assert_close(found, torch.tensor(expected), atol=1e-3, rtol=0)


def test_a_block_past_the_longest_run_is_heard_in_turns(monkeypatch):
    samples = voice("John", "talk")[:RATE]
    whole = SpeechDetector(CPU).push(samples)
    monkeypatch.setattr("gpuspk.models.segmentation.vad.LONGEST_RUN", 7)
    torch.testing.assert_close(SpeechDetector(CPU).push(samples), whole, atol=1e-4, rtol=0)


def test_hum_typing_and_silence_are_not_speech():
    time = torch.arange(8 * RATE) / RATE
    hum = sum(torch.sin(2 * torch.pi * 50 * k * time) / k for k in range(1, 12)) * 0.05
    typing = hiss(len(time), 0.2) * torch.exp(-150 * (time % 0.17)) * (time % 2 < 1.5)
    for noise in (hum + hiss(len(time)), typing + hiss(len(time)), 0 * time):
        assert speech_mask(noise).float().mean() < 0.02
    assert speech_mask(voice("Cori", "talk")[: 8 * RATE] + hum / 5).float().mean() > 0.7
