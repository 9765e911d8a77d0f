"""Which models an archive's results rest on. A stand-in for the method counts what would be decoded."""

import json
import os
import pickle
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gpuspk.batch import plan, summary, worker
from gpuspk.batch.archive import identify_archive
from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.audio import write_audio
from gpuspk.io.results import read_timeline
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.models.pretrained import model_names, named_folder
from gpuspk.settings import ExecutorSettings, Settings
from tests.archives import snapshot
from tests.batch.test_archive import NAMES, Archive
from tests.hub import fill, small_models

C = Path("in/c.wav")


class ModelArchive(Archive):
    def identify_many(self, bank, sources, settings, *rest):
        for timeline in super().identify_many(bank, sources, settings, *rest):
            yield replace(timeline, models=model_names(settings))

    def have_models(self, there):
        os.environ["GPUSPK_MODELS"] = str(Path("models" if there else "nowhere").absolute())

    def embedders(self):
        return [read_timeline(self.out / name.replace(".wav", ".json")).models["embedder"] for name in NAMES]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """With results of the pretrained models, which have gone since."""
    monkeypatch.chdir(tmp_path)
    small_models(monkeypatch)
    monkeypatch.setenv("GPUSPK_MODELS", str(fill(tmp_path / "models")))
    archive = ModelArchive()
    monkeypatch.setattr(worker, "identify_many", archive.identify_many)
    archive.run()
    archive.have_models(False)
    return archive


def spoil(name):
    Path("out", name).write_text("{")


def results(archive):
    return {name: content for name, content in snapshot(archive.out).items() if Path(name).stem in ("audio", "c")}


def test_a_fallbacks_results_are_redone_once_the_models_are_there(archive):
    shutil.rmtree("out")
    assert len(archive.run().done) == 3 and archive.embedders() == ["builtin"] * 3
    assert not archive.run().done and not archive.run(Settings(models="builtin")).done
    archive.have_models(True)
    assert set(archive.run().done.values()) == {"other models made it"} and archive.embedders() == ["campplus"] * 3
    assert not archive.run(Settings(models="pretrained")).done
    assert json.loads(Path("out/c.json").read_text())["settings"]["models"] == "auto"


def test_a_fallback_takes_better_results_as_current_and_does_what_is_new(archive):
    write_audio(Path("in/d.wav"), torch.zeros(16000))
    outcome = archive.run()
    assert len(outcome.current) == 3 and not outcome.kept and archive.decoded == ["d.wav"]


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda a: a.bank.add("Cy", [(torch.ones(9), "")]), {}, "the bank's voices changed"),
        (lambda a: None, {"force": True}, "--force was given"),
        (lambda a: None, {"settings": Settings(seed=1)}, "the setting seed changed"),
        (lambda a: Path("out/c.json").unlink(), {}, "its .json file is missing"),
        (lambda a: shutil.rmtree("out/.gpuspk"), {}, "nothing records what it rests on"),
    ],
)
def test_a_fallback_leaves_what_the_pretrained_models_made_and_says_so(archive, caplog, change, options, reason):
    change(archive)
    before = results(archive)
    outcome = archive.run(**options)
    assert outcome.kept[C] == reason and not outcome.failures and not archive.decoded and results(archive) == before
    assert f"{C}: {reason}" in caplog.text and "models=builtin to replace" in caplog.text
    archive.have_models(True)
    assert C in archive.run(**options).done


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: write_audio(C, torch.zeros(32000)), "the input changed"),
        (lambda: [*map(spoil, ("c.json", ".gpuspk/c.found")), Path("out/c.html").unlink()], ".json file is damaged"),
    ],
)
def test_results_that_are_of_no_use_are_left_too_but_fail_their_input(archive, change, reason):
    change()
    before = {path: path.read_bytes() for path in archive.out.glob("c.*")}
    for words in (reason, "left as they are"):
        [cause] = archive.run().failures.values()
        assert words in cause and {path: path.read_bytes() for path in archive.out.glob("c.*")} == before
    archive.have_models(True)
    assert not archive.run().failures and len(archive.decoded) == 1 and archive.embedders() == ["campplus"] * 3


def test_a_fallback_rewrites_names_and_the_results_stay_those_of_the_pretrained_models(archive):
    archive.bank.rename("Ann", "Cy")
    assert len(archive.run().done) == 3 and not archive.decoded
    assert "Cy" in Path("out/c.rttm").read_text() and archive.embedders() == ["campplus"] * 3
    archive.have_models(True)
    assert not archive.run().done


def test_a_fallback_stands_in_for_results_that_were_deleted(archive):
    for path in archive.out.glob("c.*"):
        path.unlink()
    assert [*archive.run().done] == [C] and archive.embedders() == ["campplus", "campplus", "builtin"]


def test_a_fallback_spares_what_another_run_wrote_after_it_began(archive):
    better = Path("out/c.json").read_text()
    shutil.rmtree("out")
    archive.fault = lambda path, settings: path == C and Path("out/c.json").write_text(better)
    assert [*archive.run().failures] == [C] and archive.embedders() == ["builtin", "builtin", "campplus"]


def test_the_built_in_models_replace_them_when_asked_for(archive):
    assert len(archive.run(Settings(models="builtin")).done) == 3 and archive.embedders() == ["builtin"] * 3


def test_pretrained_is_one_error_and_no_inputs_fault(archive, capsys):
    before = snapshot(archive.out)
    assert main(["identify", "bank", "in", "-o", "out", "--force", "models=pretrained"]) == 1
    assert capsys.readouterr().err.count("is missing") == 1 and snapshot(archive.out) == before


def test_changed_code_makes_results_stale(archive, monkeypatch):
    archive.have_models(True)
    monkeypatch.setattr(plan, "code_stamp", lambda: "other")
    assert set(archive.run().done.values()) == {"gpuspk was updated"}


def test_only_one_embedders_voices_are_compared(archive, monkeypatch):
    def identify_many(bank, sources, settings, *_):
        for path in (source.path for source in sources):
            turns, embeddings = (Turn(0.0, 9.0, "unknown-1"),), {"unknown-1": [0.5] * 4}
            yield Timeline(path.stem, 9.0, turns, path, voiceprints=embeddings, models=model_names(settings))

    compared = []
    monkeypatch.setattr(worker, "identify_many", identify_many)
    monkeypatch.setattr(summary, "_groups", lambda run, name, own: compared.append((name, len(own))) or [])
    archive.have_models(True)
    archive.run(force=True)
    identify_archive(archive.bank, C, archive.out, Settings(models="builtin"))
    assert compared == [("campplus", 3), ("campplus", 2), ("builtin", 1)]


@pytest.fixture
def on_a_worker(archive, monkeypatch):
    """Run the archive as Ray would, on a worker whose own GPUSPK_MODELS is `own`."""
    actors = pytest.importorskip("gpuspk.batch.actors", reason="needs the extra `ray`", exc_type=ImportError)

    def run(own, before=lambda: None):
        def mapper(function, items):
            head, function = named_folder(), pickle.loads(pickle.dumps(function))
            before()
            monkeypatch.setenv("GPUSPK_MODELS", own)
            return [actors.Worker(torch.get_num_threads(), Path.cwd(), head).call(function, item) for item in items]

        monkeypatch.setattr("gpuspk.batch.archive.executor", lambda settings: nullcontext(mapper))
        shutil.rmtree("out")
        return archive.run(Settings(executor=ExecutorSettings(backend="ray")))

    return run


def test_a_worker_that_has_the_models_follows_a_head_that_has_none(archive, on_a_worker):
    assert not on_a_worker("models").failures and archive.embedders() == ["builtin"] * 3


def test_a_worker_takes_the_heads_folder(archive, on_a_worker):
    archive.have_models(True)
    assert not on_a_worker("nowhere").failures and archive.embedders() == ["campplus"] * 3


def test_a_worker_that_cannot_get_the_heads_models_stops_the_run(archive, on_a_worker):
    archive.have_models(True)
    with pytest.raises(UserError, match=r"the Ray worker on .* cannot get them.* is missing"):
        on_a_worker("", before=lambda: shutil.rmtree("models"))
    assert not archive.decoded
