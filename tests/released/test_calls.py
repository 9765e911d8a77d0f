from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path

import numpy as np
import pytest
import torch

import gpuspk

# By import path under `gpuspk`: the leading parameters, in order.
CALLS = {
    "Bank": "path create",
    "Decision": None,
    "GaussianMixture": "n_components",
    "Listener": "bank settings",
    "MfccSettings": "",
    "Settings": "",
    "Timeline": None,
    "Turn": "start end speaker confidence person",
    "UserError": None,
    "decide": "evidence settings",
    "enroll": "bank paths name photo noise labels voice settings",
    "enroll_samples": "bank name samples origin",
    "gather": "bank path settings attendees",
    "identify": "bank path settings attendees",
    "identify_archive": "bank paths out settings attendees",
    "identify_many": "bank paths settings attendees",
    "load_meeting": "path",
    "load_settings": "overrides config config_dir",
    "locate": "meeting settings",
    "mfcc": "samples settings",
    "plot_sweep": "result out_dir",
    "read_timeline": "path",
    "score": "reference hypothesis uem collar skip_overlap",
    "sweep": "bank inputs reference out_dir settings",
    "train_model": "inputs output settings",
    "write_results": "timeline out_dir settings",
    "write_tracks": "path tracks",
    "cli.app.main": "argv",
    "cli.config.load_settings": "overrides config config_dir",
    "errors.UserError": None,
    "io.audio.open_audio": "paths channels",
    "io.bank.Bank": "path create",
    "io.results.read_timeline": "path",
    "models.features.FeatureStream": "settings",
    "ops.mfcc.mfcc": "samples settings",
    "ops.mixture.log_likelihoods": "frames mixtures",
    "ops.mixture.statistics": "frames mixtures weights",
    "pipelines.array_beams.write_beams": "meeting timeline folder settings",
    "pipelines.online.Listener": "bank settings",
    "pipelines.train.train_model": "inputs output settings",
    "report.page.write_report": "timeline bank out_dir",
    "settings.GmmSettings": "components",
    "settings.MfccSettings": "",
    "settings.Settings": "",
}


@pytest.mark.parametrize("path", CALLS)
def test_a_name_is_where_it_was_and_takes_what_it_took(path):
    module, _, name = f"gpuspk.{path}".rpartition(".")
    found = getattr(import_module(module), name)
    assert callable(found)
    if CALLS[path] is not None:
        released, parameters = CALLS[path].split(), [*signature(found).parameters.values()]
        assert [parameter.name for parameter in parameters[: len(released)]] == released
        assert all(parameter.default is not Parameter.empty for parameter in parameters[len(released) :])


def test_enrol_identify_write_and_score():
    bank = gpuspk.Bank("bank", create=True)
    (person,) = gpuspk.enroll(bank, ["voices"])
    assert person.name == "Linda" and 2 < person.speech_seconds <= 5 and person.warnings
    settings = gpuspk.load_settings("naming.pause=0.8")
    timeline = gpuspk.identify(bank, "monday.wav", settings)
    assert timeline.turns and all(turn.start < turn.end and 0 <= turn.confidence <= 1 for turn in timeline.turns)
    assert [own.turns for own in gpuspk.identify_many(bank, ["monday.wav"], settings)] == [timeline.turns]
    gpuspk.write_results(timeline, "results", settings)
    assert [*gpuspk.score("labels", "results").files] == ["monday"]


def test_the_unknown_threshold_is_tried_in_a_loop():
    evidence = gpuspk.gather(gpuspk.Bank("bank"), "monday.wav")
    lax, strict = (
        gpuspk.decide(evidence, gpuspk.load_settings(f"naming.unknown_threshold={threshold}")).talk_time()
        for threshold in (-100, 100)
    )
    assert lax.keys() & {"Cori", "John"} and strict and all(name.startswith("unknown") for name in strict)


def test_a_mistake_is_a_value_error_that_names_the_file():
    with pytest.raises(gpuspk.UserError, match=r"tuesday\.wav") as error:
        gpuspk.identify(gpuspk.Bank("bank"), "tuesday.wav")
    assert isinstance(error.value, ValueError)


def test_an_archive_and_a_report():
    from gpuspk.report.page import write_report

    write_report(gpuspk.read_timeline(Path("out/monday.json")), gpuspk.Bank("bank"), Path("out"))
    assert "Cori" in Path("out/monday.html").read_text()
    gpuspk.identify_archive(gpuspk.Bank("bank"), ["monday.wav"], "archive", gpuspk.Settings())
    assert gpuspk.read_timeline(Path("archive/monday.json")).duration == 15


def test_a_listener():
    from gpuspk.io.audio import open_audio

    listener = gpuspk.Listener(gpuspk.Bank("bank"), gpuspk.Settings(online=True))
    decisions = [own for samples in open_audio("monday.wav").mono_blocks(0.5) for own in listener.push(samples)]
    assert any(own.speaker and own.start > 1 and 0 <= own.confidence <= 1 for own in decisions)
    listener.flush()
    assert sum(listener.timeline("monday").talk_time().values()) > 6


def test_tracks_and_beams():
    from gpuspk.pipelines.array_beams import write_beams

    meeting, settings = gpuspk.load_meeting("meeting/room.yaml"), gpuspk.Settings()
    gpuspk.write_tracks(Path("tracks.csv"), gpuspk.locate(meeting, settings))
    assert Path("tracks.csv").read_text().startswith("time,person,x,y\n0")
    timeline = gpuspk.identify(gpuspk.Bank("bank"), "meeting/room.yaml", settings)
    (beam,) = write_beams(meeting, timeline, Path("beams"), settings)
    assert beam.is_file()


def test_a_sweep():
    result = gpuspk.sweep(gpuspk.Bank("bank"), ["monday.wav"], "labels", "new", gpuspk.load_settings("sweep.trials=9"))
    gpuspk.plot_sweep(result, "new")
    assert {"best.yaml", "summary.json", "trials.csv", "settings.png"} <= {path.name for path in Path("new").iterdir()}


def test_mixtures():
    random = np.random.default_rng(0)
    speakers = [random.normal(shift, 1, (3000, 13)) for shift in (-0.5, 0, 0.5)]
    background = gpuspk.GaussianMixture(16, random_state=0).fit(np.concatenate(speakers))
    models = background.adapt([frames[:2000] for frames in speakers])
    ratios = background.log_likelihood_ratios(models, [frames[2000:] for frames in speakers])
    assert ratios.argmax(1).tolist() == [0, 1, 2]
    background.save("background.safetensors")
    assert gpuspk.GaussianMixture.load("background.safetensors").score(speakers[0]) == background.score(speakers[0])


def test_features_and_settings():
    from gpuspk.settings import GmmSettings

    assert gpuspk.mfcc(torch.ones(2, 16_000), gpuspk.MfccSettings()).shape[::2] == (2, 39)
    settings = gpuspk.load_settings("method=paper", "gmm.components=1024", "device=cpu")
    assert settings == gpuspk.Settings(method="paper", gmm=GmmSettings(components=1024), device="cpu")
