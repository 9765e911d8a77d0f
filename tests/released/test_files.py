import json
from dataclasses import asdict
from pathlib import Path

import pytest
import soundfile
import torch
import yaml
from safetensors.torch import load_file

import gpuspk
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.meeting.simulated import VOICES
from gpuspk.pipelines.stages import load_embedder


def within(old, new):
    """Whether every key of `old` has the same value in `new`, at any depth."""
    return all(within(value, new[key]) for key, value in old.items()) if isinstance(old, dict) else old == new


def test_the_bank_opens_whole():
    bank = gpuspk.Bank("bank")
    assert [speaker.name for speaker in bank.speakers] == ["Cori", "John"]
    for speaker in bank.speakers:
        (clip,) = speaker.clips
        assert (clip.origin, clip.seconds) == (f"voices/{speaker.name}.wav", 5)
        samples, _ = soundfile.read(VOICES / speaker.name / "enroll.opus", dtype="float32")  # as the release decoded it
        expected = torch.from_numpy(samples[: 5 * RATE])
        torch.testing.assert_close(bank.audio(clip), expected, atol=1e-3, rtol=0)
    assert [len(bank.audio(clip)) for clip in bank.noise] == [RATE]
    cori, john = bank.speakers
    assert cori.photo.is_file() and john.photo is None


@pytest.mark.pretrained
def test_the_bank_names_its_people_with_models_that_it_never_met():
    manifest = Path("bank/bank.json").read_bytes()
    timeline = gpuspk.identify(gpuspk.Bank("bank"), "monday.wav", gpuspk.load_settings("models=pretrained"))
    longest = sorted(timeline.turns, key=lambda turn: turn.start - turn.end)
    assert {turn.speaker for turn in longest} == {"Cori", "John"} and timeline.turns[0].speaker == "Cori"
    assert Path("bank/bank.json").read_bytes() == manifest


def test_the_result_opens_whole():
    timeline = gpuspk.read_timeline(Path("out/monday.json"))
    assert (timeline.name, timeline.duration) == ("monday", 15)
    turns = [(turn.start, turn.end, turn.speaker, turn.confidence, turn.person) for turn in timeline.turns]
    assert turns == [(0.96, 6.96, "Cori", 0.997, None), (7.96, 13.6, "John", 0.997, None)]


def test_the_result_is_written_again_with_every_key_that_it_had():
    gpuspk.write_results(gpuspk.read_timeline(Path("out/monday.json")), "again", gpuspk.Settings())
    old, new = (json.loads(Path(folder, "monday.json").read_text()) for folder in ("out", "again"))
    old_settings, new_settings = old.pop("settings"), new.pop("settings")
    assert within(old, new) and old_settings.keys() <= new_settings.keys()
    assert Path("again/monday.rttm").read_text() == Path("out/monday.rttm").read_text()


def test_a_run_into_the_old_folder_replaces_the_old_result():
    assert main(["identify", "bank", "monday.wav", "-o", "out"]) == 0
    assert "models" in json.loads(Path("out/monday.json").read_text())


def test_the_mixture_opens_whole():
    model, stored = gpuspk.GaussianMixture.load("voices.safetensors"), load_file("voices.safetensors")
    found = {"weights": model.weights_, "means": model.means_, "variances": model.covariances_}
    torch.testing.assert_close({name: torch.tensor(part) for name, part in found.items()}, stored, atol=0, rtol=0)
    assert (model.features.filters, model.features.dimensions) == (56, 40)


def test_the_mixture_is_taken_as_the_ubm():
    settings = gpuspk.load_settings("voice.background=voices.safetensors")
    assert load_embedder(settings).key != load_embedder(gpuspk.load_settings("models=builtin")).key
    assert sum(gpuspk.identify(gpuspk.Bank("bank"), "monday.wav", settings).talk_time().values()) > 6


@pytest.mark.parametrize("file", ["tuned/best.yaml", "settings.yaml"])
def test_saved_settings_keep_every_value(file):
    loaded = json.loads(json.dumps(asdict(gpuspk.load_settings(config=file))))
    assert within(yaml.safe_load(Path(file).read_text()), loaded)
