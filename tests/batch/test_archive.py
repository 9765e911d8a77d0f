"""The bookkeeping of archive runs. A stand-in for the method counts what would be decoded."""

import csv
import errno
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gpuspk.batch import summary, worker
from gpuspk.batch.archive import identify_archive
from gpuspk.batch.records import running
from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.audio import open_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.paths import write_text
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.models.gmm.file import save_mixture
from gpuspk.settings import Settings, Sizes, VoiceSettings
from tests.archives import snapshot
from tests.batch.test_recurring import COSINE
from tests.mixture_oracle import random_mixtures

NAMES = ["a/audio.wav", "b/audio.wav", "c.wav"]
SRT = "1\n00:00:00,000 --> 00:00:00,400\nHello\n"


class Archive:
    def __init__(self):
        self.bank, self.out = Bank("bank", create=True), Path("out").absolute()
        for level, name in enumerate(["Ann", "Bo"]):
            self.bank.add(name, [(torch.full((100,), level / 4), name)])
        for name in NAMES:
            write_audio(Path("in", name), torch.zeros(16000))
        self.decoded, self.tracks, self.fault = [], None, lambda path, settings: None

    def identify_many(self, bank, sources, settings, attendees, progress, keep):
        first, second = (speaker.name for speaker in bank.speakers[:2])
        for source in sources:
            self.fault(path := source.path, settings)
            self.decoded.append(path.relative_to("in").as_posix())
            turns = (Turn(0.0, 0.5, first), Turn(0.5, 0.75, second))
            try:
                yield Timeline(source.name, open_audio(path).seconds, turns, path, self.tracks)
            except UserError as error:
                yield error

    def run(self, settings=None, out=None, **options):
        self.decoded = []
        return identify_archive(self.bank, "in", out or self.out, settings, **options)

    def fresh(self):
        """What a first run would write now."""
        self.run(out=(other := Path("new").absolute()), force=True)
        return snapshot(other)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive = Archive()
    monkeypatch.setattr(worker, "identify_many", archive.identify_many)
    return archive


def talk_table(out):
    with (out / "talk_time.csv").open() as file:
        return [(row["meeting"], row["speaker"], float(row["seconds"])) for row in csv.DictReader(file)]


def test_the_tree_is_mirrored_and_a_rerun_does_nothing(archive):
    outcome = archive.run()
    expected = {name.replace(".wav", ending) for name in NAMES for ending in (".rttm", ".json", ".html")}
    assert set(snapshot(archive.out)) == expected | {"index.html", "talk_time.csv"}
    assert talk_table(archive.out)[:2] == [("a/audio", "Ann", 0.5), ("a/audio", "Bo", 0.25)]
    assert outcome.seconds == 3
    assert len(archive.run(Settings(device="cpu", sizes=Sizes(5))).current) == 3 and not archive.decoded


@pytest.mark.parametrize(
    ("change", "reason", "decoded"),
    [
        (lambda a: write_audio(Path("in/c.wav"), torch.zeros(32000)), "the input changed", ["c.wav"]),
        (lambda a: write_audio(Path("in/d.wav"), torch.zeros(32000)), "it is new", ["d.wav"]),
        (lambda a: Path("in/c.wav").rename("in/c.wave"), "it was moved", []),
        (lambda a: a.bank.add("Cy", [(torch.ones(9), "")]), "the bank's voices changed", NAMES),
        (lambda a: a.bank.rename("Ann", "Ann Lee"), "a name or photo changed", []),
        (lambda a: [a.bank.rename(*p) for p in (("Ann", "x"), ("Bo", "Ann"), ("x", "Bo"))], "a name or photo", []),
        (lambda a: Path("out/c.html").unlink(), "its .html file is missing", []),
        (lambda a: Path("out/c.json").unlink(), "its .json file is missing", ["c.wav"]),
        (lambda a: [Path("out/c.json").write_text(""), Path("out/c.rttm").unlink()], "is missing", ["c.wav"]),
        (lambda a: [Path("out/.gpuspk/c.found").write_text("{"), Path("out/c.rttm").unlink()], "is missing", []),
        (lambda a: Path("out/.gpuspk/c.state").write_text("[1"), "it is new", ["c.wav"]),
    ],
)
def test_a_rerun_does_only_what_is_stale_and_says_why(archive, change, reason, decoded):
    archive.run()
    change(archive)
    outcome = archive.run()
    assert archive.decoded == decoded and not outcome.failures
    assert outcome.done and all(reason in given for given in outcome.done.values())
    assert snapshot(archive.out) == archive.fresh()


def test_settings_and_attendees_make_results_stale(archive):
    archive.run()
    settings = replace(Settings(), gmm=replace(Settings().gmm, components=4))
    assert set(archive.run(settings).done.values()) == {"the setting gmm.components changed"}
    assert set(archive.run(settings, attendees=["Bo"]).done.values()) == {"the attendees changed"}
    with pytest.raises(UserError, match="not enrolled"):
        archive.run(attendees=["Nobody"])


def test_a_background_that_was_trained_again_makes_results_stale_and_a_file_named_like_a_setting_does_not(archive):
    save_mixture("model", random_mixtures(2, 2), None)
    archive.run(settings := Settings(voice=VoiceSettings(background="model")))
    Path(settings.method).touch()
    assert not archive.run(settings).done
    save_mixture("model", random_mixtures(3, 2), None)
    assert set(archive.run(settings).done.values()) == {"the setting voice.background changed"}


def test_a_recurring_voice_is_offered_from_a_recording_that_is_still_as_it_was(archive, monkeypatch):
    def identify_many(bank, sources, *_):
        for path in (source.path for source in sources):
            turns = (Turn(0.0, 9.0 - NAMES.index(path.relative_to("in").as_posix()), "unknown-1"),)
            voiceprints = {"unknown-1": [1 / 32] * 1024}
            yield Timeline(path.stem, 9.0, turns, path, voiceprints=voiceprints, models={"embedder": "builtin"})

    monkeypatch.setattr(worker, "identify_many", identify_many)
    monkeypatch.setattr(summary, "load_scoring", lambda *_: COSINE)
    assert "unknown-1 of a/audio" in archive.run().index.read_text()
    Path("in/a/audio.wav").write_text("no longer audio")
    page = identify_archive(archive.bank, "in/c.wav", archive.out).index.read_text()
    assert "unknown-1 of b/audio" in page and "in 3 meetings" in page


def test_a_bad_file_is_listed_and_the_rest_go_on(archive, capsys):
    Path("in/b/audio.wav").write_text("not audio")
    assert main(["identify", "bank", "in", "-o", "out"]) == 1
    assert "1 of 3 inputs failed:\n  in/b/audio.wav" in capsys.readouterr().err
    assert {row[0] for row in talk_table(archive.out)} == {"a/audio", "c"}
    assert "b/audio.wav" in (archive.out / "index.html").read_text()
    write_audio(Path("in/b/audio.wav"), torch.zeros(16000))
    assert not archive.run().failures and archive.decoded == ["b/audio.wav"]


def test_a_crash_in_one_file_spares_the_others(archive):
    archive.fault = lambda path, settings: 1 / (path.parent.name != "b")
    assert archive.run().failures == {Path("in/b/audio.wav"): "ZeroDivisionError: division by zero"}
    assert archive.decoded == ["a/audio.wav", "c.wav"]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_stop_at_any_write_is_made_good_by_a_rerun(archive, monkeypatch, error):
    """Also when the bank then goes back to how it was, which makes half-replaced outputs look current."""
    expected, real = archive.fresh(), os.replace
    archive.run()
    for writes in range(7):
        budget = iter(range(writes))

        def replace_until_stopped(source, target, budget=budget):
            if next(budget, None) is None:
                raise error
            real(source, target)

        archive.bank.rename("Ann", "Cy")
        with monkeypatch.context() as patch, pytest.raises(type(error)):
            patch.setattr(os, "replace", replace_until_stopped)
            archive.run()
        archive.bank.rename("Cy", "Ann")
        archive.run()
        assert snapshot(archive.out) == expected and len(archive.decoded) <= 1


def test_the_remains_of_a_kill_are_cleared_but_not_under_a_running_shard(archive):
    archive.run()
    (remains := archive.out / "a/.partial-0123.json").touch()
    (archive.out / ".gpuspk/.run-killed").touch()
    with running(archive.out):
        archive.run()
        assert remains.exists()
    assert not remains.exists() and not [*archive.out.glob(".gpuspk/.run-*")]


def test_shards_add_up_to_the_whole(archive):
    assert [len(archive.run(shard=f"{i}/4").done) for i in (2, 4, 1, 3)] == [1, 0, 1, 1]
    assert snapshot(archive.out) == archive.fresh()


def test_the_users_own_files_are_never_overwritten(archive):
    own = {"c.json": json.dumps({"segments": []}), "a/audio.rttm": "my labels", "index.html": "my site"}
    for name, text in own.items():
        Path("in", name).write_text(text)
    for _ in range(2):
        assert set(archive.run(out="in").failures) == {Path("in/c.wav"), Path("in/a/audio.wav")}
    assert {name: Path("in", name).read_text() for name in own} == own
    assert Path("in/index-2.html").exists() and not Path("in/index-3.html").exists()


@pytest.mark.parametrize("run_before", [False, True])
def test_the_users_own_tracks_are_never_overwritten(archive, run_before):
    if run_before:
        archive.run()
    write_text(Path("out/c.tracks.csv"), "my tracks")
    archive.tracks = Tracks.from_grid(torch.arange(2), ["0"], torch.zeros(2, 1, 2), tracked=True)
    for _ in range(2):
        assert [*archive.run(force=True).failures] == [Path("in/c.wav")]
    assert Path("out/c.tracks.csv").read_text() == "my tracks" and Path("out/a/audio.tracks.csv").exists()


def test_a_mistyped_background_model_leaves_the_results_as_they_are(archive):
    archive.run()
    before = snapshot(archive.out)
    with pytest.raises(UserError, match="no-such"):
        archive.run(Settings(voice=VoiceSettings(background="no-such")))
    assert snapshot(archive.out) == before and not archive.run().done


def test_a_recording_called_index_keeps_its_report(archive):
    archive.run()
    write_audio(Path("in/index.wav"), torch.zeros(16000))
    outcome = archive.run()
    assert outcome.index.name == "index-2.html" and not outcome.failures


def test_a_transcript_beside_a_recording_is_named_without_decoding(archive):
    archive.run()
    Path("in/c.srt").write_text("nonsense")
    assert "c.srt" in archive.run().failures[Path("in/c.wav")] and not archive.decoded
    Path("in/c.srt").write_text(SRT)
    assert not archive.run().failures and not archive.decoded
    assert "Ann" in (archive.out / "c.named.srt").read_text() and Path("in/c.srt").read_text() == SRT
    Path("in/c.srt").unlink()
    Path("in/c.vtt").write_text("WEBVTT\n\n" + SRT.replace(",", "."))
    archive.run()
    assert [path.name for path in archive.out.glob("c.named.*")] == ["c.named.txt", "c.named.vtt"]


def test_transcripts_in_a_folder_are_found_and_follow_a_rename(archive):
    Path("texts/b").mkdir(parents=True)
    Path("texts/b/audio.srt").write_text(SRT)
    with pytest.raises(UserError, match="is one file, but there are 3 inputs"):
        archive.run(transcript=Path("texts/b/audio.srt"))
    archive.run(transcript="texts")
    archive.bank.rename("Ann", "Cy")
    archive.run()
    assert [path.parent.name for path in archive.out.rglob("*.named.srt")] == ["b"]
    assert "Cy" in (archive.out / "b/audio.named.srt").read_text()
