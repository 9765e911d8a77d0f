"""The choice of stages, and a third embedder that is one class and one line."""

import json
from dataclasses import replace
from pkgutil import resolve_name

import pytest
import torch
from torch.nn.functional import normalize

from gpuspk.batch.archive import identify_archive
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.models.calibration import EmbedderCalibration, load_calibration
from gpuspk.models.pretrained import any_pretrained, model_names, wanted_models
from gpuspk.models.speaker.embedder import in_batches
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.stages import EMBEDDERS, SEGMENTERS
from gpuspk.settings import Settings, VoiceSettings
from tests.talk import bank_of, conversation, saved

THIRD = Settings(device="cpu", voice=VoiceSettings(embedder="spectrum"))


class SpectrumEmbedder:
    """The long-term spectrum."""

    name = key = "spectrum"

    def __init__(self, device):
        self.scoring = Scoring(load_calibration(EmbedderCalibration, "builtin"))

    def __call__(self, waves):
        return in_batches(self._embed, waves, 201, 30)

    def _embed(self, waves):
        levels = torch.fft.rfft(waves.unfold(1, 400, 400)).abs().mean(1).log()
        return normalize(levels - levels.mean(1, keepdim=True))


def test_each_stage_is_listed_under_its_own_name():
    listed = [(name, home) for name, home in [*SEGMENTERS.items(), *EMBEDDERS.items()] if isinstance(home, str)]
    assert [resolve_name(home).name for _, home in listed] == [name for name, _ in listed]


def test_a_third_embedder_serves_archives_and_listening(tmp_path, monkeypatch):
    monkeypatch.setitem(EMBEDDERS, "spectrum", f"{__name__}:SpectrumEmbedder")
    bank, out = Bank(tmp_path / "bank", create=True), tmp_path / "out"
    paths = [saved(tmp_path / "in" / f"{number}.wav", conversation(("Cori", 8))[0]) for number in range(2)]
    outcome = identify_archive(bank, paths, out, THIRD)
    assert [*outcome.done] == paths and outcome.index.exists()
    assert json.loads((out / "0.json").read_text())["models"] == {"segmenter": "builtin", "embedder": "spectrum"}
    assert [len(values) for values in identify(bank, paths[0], THIRD).voiceprints.values()] == [201]

    online = identify(bank_of(tmp_path / "known", "Cori"), paths[0], replace(THIRD, online=True))
    assert online.turns and online.models["embedder"] == "spectrum"
    assert [*identify_archive(bank, paths, out, replace(THIRD, voice=VoiceSettings())).done] == paths


def test_a_stage_that_is_named_leaves_the_other_to_models():
    assert [*wanted_models(THIRD)] == ["segmenter"]
    assert not any_pretrained(model_names(THIRD))
    assert [*wanted_models(Settings(voice=VoiceSettings(segmenter="builtin")))] == ["embedder"]
    assert model_names(Settings(online=True, voice=VoiceSettings(segmenter="other")))["segmenter"] == "builtin"


def test_a_mistaken_stage_is_refused_before_any_input(tmp_path):
    with pytest.raises(UserError, match=r"voice.embedder=camplus .* Did you mean 'campplus'"):
        identify_archive(
            Bank(tmp_path, create=True), "x.wav", tmp_path, Settings(voice=VoiceSettings(embedder="camplus"))
        )
    with pytest.raises(UserError, match="is for the built-in embedder"):
        VoiceSettings(background="ubm", embedder="campplus")
