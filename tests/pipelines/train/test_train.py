from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock

import gpuspk
from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.paths import files_under, is_audio
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.train import train_model
from gpuspk.settings import Settings
from gpuspk.settings.gmm import GmmSettings
from gpuspk.settings.voice import FEATURES, VoiceSettings
from tests.mixture_oracle import random_frames

SETTINGS = Settings(device="cpu", gmm=GmmSettings(components=4, iterations=6, tolerance=0))
VOICES = Path(gpuspk.__file__).parent / "data" / "voices"
FRAMES = random_frames(900, 3).numpy()


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuspk.pipelines.train.corpus.SHARD_VALUES", 3 * 250)
    (tmp_path / "corpus/more").mkdir(parents=True)
    np.save(tmp_path / "corpus/a.npy", np.asfortranarray(FRAMES[:600]))
    np.save(tmp_path / "corpus/b.npy", FRAMES[:0])
    np.save(tmp_path / "corpus/more/c.npy", FRAMES[600:].astype(">f8"))
    return tmp_path / "corpus"


def stop_after(iterations):
    notes = []

    def progress(amount, note="", total=None):
        notes.append(note)
        if len(notes) > iterations:
            raise KeyboardInterrupt

    return progress


def test_shards_give_what_all_frames_in_memory_give(corpus, tmp_path):
    first = train_model(str(corpus), tmp_path / "m", replace(SETTINGS, gmm=replace(SETTINGS.gmm, iterations=0)))
    model = train_model([corpus, corpus / "a.npy"], tmp_path / "m", SETTINGS)
    with pytest.warns(UserWarning, match="converge"):
        first.set_params(warm_start=True, max_iter=6, tol=0, variance_floor=0.01).fit(FRAMES)
    np.testing.assert_allclose(model.means_, first.means_, rtol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "m"]


@pytest.mark.parametrize(("change", "passes"), [(None, 2), ("input", 8), ("seed", 8), ("damage", 8)])
def test_a_stopped_run_goes_on_unless_something_changed(corpus, tmp_path, change, passes):
    with pytest.raises(KeyboardInterrupt):
        train_model([corpus], tmp_path / "m", SETTINGS, progress=stop_after(4))
    assert not (tmp_path / "m").exists()
    settings, calls = replace(SETTINGS, seed=int(change == "seed")), []
    if change == "input":
        np.save(corpus / "b.npy", FRAMES[:50])
    if change == "damage":
        next((tmp_path / "m.training").glob("*.checkpoint")).write_bytes(b"")
    model = train_model([corpus], tmp_path / "m", settings, lambda *given: calls.append(1) or map(*given, strict=False))
    assert len(calls) == passes
    np.testing.assert_array_equal(model.means_, train_model([corpus], tmp_path / "unbroken", settings).means_)
    assert not (tmp_path / "m.training").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.r_[FRAMES[:300], [[0, np.nan, 0]]], r"b\.npy: Frame 300 holds NaN"),
        (FRAMES[:, :2], r"b\.npy has 2 features per frame, but .*a\.npy has 3"),
        (FRAMES[0], r"b\.npy holds float32 of shape \(3,\)"),
        (np.array([[None]]), r"b\.npy is not a whole"),
        (b"", r"b\.npy is not a whole"),
        (b"1,2,3\n4,5,6\n", r"b\.npy is not a whole"),
    ],
)
def test_a_bad_file_is_named_and_leaves_nothing(corpus, tmp_path, content, message):
    if isinstance(content, bytes):
        (corpus / "b.npy").write_bytes(content)
    else:
        np.save(corpus / "b.npy", content)
    with pytest.raises(UserError, match=message):
        train_model([corpus], tmp_path / "m", SETTINGS)
    assert list(tmp_path.iterdir()) == [corpus]


def test_a_large_corpus_is_passed_over_three_times_and_fits_as_well(tmp_path):
    random = np.random.default_rng(0)
    centres = 1.5 * random.normal(size=(40, 4))
    frames, held_out = (
        centres[np.sort(random.integers(40, size=n))] + random.normal(size=(n, 4)) for n in (70_000, 9000)
    )
    np.save(tmp_path / "sorted.npy", frames.astype("f4"))

    def trained(stepwise):
        notes, settings = [], replace(SETTINGS, gmm=GmmSettings(24, tolerance=0, stepwise=stepwise))
        model = train_model(tmp_path / "sorted.npy", tmp_path / "m", settings, map, lambda *_, **n: notes.extend(n))
        return model.score(held_out), notes.count("note")

    scores, passes = zip(trained(True), trained(False), strict=True)
    assert passes == (3, 20) and scores[0] > scores[1] - 0.005


def test_only_the_workers_need_the_device(corpus, tmp_path, monkeypatch):
    def mapper(work, items):
        with monkeypatch.context() as worker:
            worker.setattr("gpuspk.pipelines.train.resolve_device", lambda _: torch.device("cpu"))
            return [*map(work, items)]

    model = train_model([corpus], tmp_path / "m", replace(SETTINGS, device="cuda:99"), mapper)
    np.testing.assert_array_equal(model.means_, train_model([corpus], tmp_path / "here", SETTINGS).means_)


def test_other_mistakes_are_refused(corpus, tmp_path):
    with pytest.raises(UserError, match="is not a gpuspk model"):
        train_model([corpus], corpus / "a.npy", SETTINGS)
    with pytest.raises(UserError, match="0 frames are too few"):
        train_model([corpus / "b.npy"], tmp_path / "m", SETTINGS)
    with FileLock(tmp_path / "m.training/lock"), pytest.raises(UserError, match="Another run"):
        train_model([corpus], tmp_path / "m", SETTINGS)
    (corpus / "talk.wav").touch()
    with pytest.raises(UserError, match="either audio or"):
        train_model([corpus], tmp_path / "m", SETTINGS)


def test_a_model_of_audio_serves_as_the_background(tmp_path):
    people = [VOICES / "Cori", VOICES / "John"]
    clips = [sorted(filter(is_audio, files_under(person)))[:1] for person in people]
    write_audio(tmp_path / "silence.wav", torch.zeros(16_000))
    model = train_model(
        [VOICES / "Linda", VOICES / "Norman", tmp_path / "silence.wav"],
        tmp_path / "m",
        replace(SETTINGS, gmm=GmmSettings(16)),
    )
    assert model.features == FEATURES
    settings = Settings(device="cpu", voice=VoiceSettings(background=str(tmp_path / "m")))
    bank = Bank(tmp_path / "bank", create=True)
    for person, own in zip(people, clips, strict=True):
        bank.add(person.name, [(read_audio(own[0]), "test")])
    other = sorted(filter(is_audio, files_under(people[1])))[-1]
    assert {turn.speaker for turn in identify(bank, other, settings).turns} == {"John"}


def test_the_command_takes_overrides(corpus, tmp_path):
    assert main(["train", str(corpus), "-o", str(tmp_path / "new/m (1)"), "gmm.components=3"]) == 0
    assert GaussianMixture.load(tmp_path / "new/m (1)").means_.shape == (3, 3)
