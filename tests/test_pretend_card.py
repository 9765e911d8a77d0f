"""Whole commands on a pretend card, and what they do when it is full or lost."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import gpuspk
from gpuspk import memory
from gpuspk.cli.app import main
from gpuspk.device import resolve_device
from gpuspk.io.audio import read_audio
from gpuspk.io.meeting.simulated import VOICES, sentences, write_meeting
from gpuspk.pipelines.array import spans
from gpuspk.simulation.demo import demo_scene
from tests.talk import conversation, saved
from tools.pretend_card import pretend_card

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="pretend tensors would stay in a real GPU's caches")

QUICK = "gmm.components=8 gmm.iterations=3"
COMMANDS = {
    "one microphone": "identify bank talk.wav",
    "online": "identify bank talk.wav online=true",
    "the live paper": f"identify bank talk.wav method=paper {QUICK}",
    "channels": "identify bank call.wav",
    "arrays and lasers": "identify bank room/meeting.yaml --beams",
    "the array paper": f"identify bank room/meeting.yaml method=paper {QUICK}",
    "an array alone": "identify bank room/alone.yaml",
}


def run(words, device):
    assert main([*words.split(), f"device={device}"]) == 0


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    samples, rows = conversation(("Cori", 4), ("John", 4), ("Cori", 3))
    saved(folder / "talk.wav", samples)
    saved(folder / "call.wav", torch.stack([samples, samples.roll(30_000).flip(0)]))
    (folder / "talk.rttm").write_text("".join(f"SPEAKER talk 1 {a} {b - a} <NA> <NA> {who}\n" for a, b, who in rows))
    for name in ("Cori", "John"):
        saved(folder / f"voices/{name}.wav", read_audio(VOICES / name / "enroll.opus")[:160_000])
    (folder / "trials").write_text("1 voices/Cori.wav talk.wav\n0 voices/John.wav voices/Cori.wav\n")
    scene = demo_scene(sentences)
    text = write_meeting(replace(scene, seconds=10, arrays=scene.arrays[:1]), folder / "room").read_text()
    (folder / "room/alone.yaml").write_text(text.partition("lasers:")[0])
    gpuspk.enroll(gpuspk.Bank(folder / "bank", create=True), folder / "voices")
    return folder


@pytest.fixture
def card(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "own", ignore=shutil.ignore_patterns("models")))
    monkeypatch.setattr(memory, "_halvings", 0)
    with pretend_card() as card:
        resolve_device("cuda")  # which tries the card, at any precision
        card.rounded.clear()
        yield card
    resolve_device.cache_clear()


def talk_times(folder):
    (result,) = Path(folder).glob("*.json")
    return gpuspk.read_timeline(result).talk_time()


@pytest.mark.parametrize(
    "command",
    [*COMMANDS.values(), pytest.param("identify bank talk.wav models=pretrained", marks=pytest.mark.pretrained)],
    ids=[*COMMANDS, "pretrained"],
)
def test_identify_gives_the_turns_of_the_cpu(card, command):
    run(f"{command} -o card", "cuda")
    assert card.calls > 100 and not card.rounded
    run(f"{command} -o cpu", "cpu")
    assert talk_times("cpu") and talk_times("card") == pytest.approx(talk_times("cpu"), abs=0.3)


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("enroll new voices", "new/bank.json"),
        ("sweep bank talk.wav --reference talk.rttm -o out sweep.trials=20", "out/best.yaml"),
        ("verify trials -o out", "out/det.png"),
        (f"train voices -o model {QUICK}", "model"),
    ],
)
def test_the_other_commands_run(card, command, written):
    run(command, "cuda")
    assert card.calls > 100 and not card.rounded and Path(written).stat().st_size


@pytest.mark.parametrize(
    "failure",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuFFT error: CUFFT_INTERNAL_ERROR",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUDA error: out of memory",
    ],
)
def test_every_library_s_word_for_a_full_card_is_known(failure):
    assert memory.is_out_of_memory(RuntimeError(failure))
    assert not memory.is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


def test_a_full_card_gets_smaller_blocks(card, caplog):
    for number in range(8):
        shutil.copy("talk.wav", f"voices/{number}.wav")
    card.largest = 8e6
    run("identify bank voices -o out", "cuda")
    assert len([*Path("out").glob("*.rttm")]) == 10 and memory._halvings


def test_the_sizes_shrink_too(card, monkeypatch):
    def span_blocks(meeting, parts, settings, real=spans.span_blocks):
        if settings.sizes.array_block_seconds > 1:
            raise torch.OutOfMemoryError
        return real(meeting, parts, settings)

    monkeypatch.setattr(spans, "span_blocks", span_blocks)
    run("identify bank room/alone.yaml -o out sizes.array_block_seconds=4", "cuda")
    assert memory._halvings == 2 and talk_times("out")


def test_training_goes_on_when_the_card_is_full(card):
    np.save("frames.npy", torch.randn(40_000, 4, generator=torch.Generator().manual_seed(0)).numpy())
    card.largest = 12e6
    run("train frames.npy -o model gmm.components=128 gmm.iterations=2", "cuda")
    assert memory._halvings and gpuspk.GaussianMixture.load("model", "cpu").means_.shape == (128, 4)


def test_a_lost_card_stops_the_run_and_blames_no_file(card, capsys):
    card.broken = "CUDA error: an illegal memory access was encountered"
    assert main(["identify", "bank", "voices", "-o", "out", "device=cuda"]) == 1
    assert (message := capsys.readouterr().err).count("illegal memory") == 1 and "inputs failed" not in message
    card.broken = None
    run("identify bank voices -o out", "cuda")
    assert "failed before" not in capsys.readouterr().err


def test_the_card_refuses_what_cuda_does(card):
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    assert (there * here[0]).is_cuda and there[here.long()].is_cuda and there.cpu().is_cpu
    for fault in (lambda: there + here, there.numpy, lambda: here[there.long()], lambda: torch.cat([here, there])):
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            fault()
