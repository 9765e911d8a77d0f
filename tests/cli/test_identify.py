"""`gpuspk identify` from end to end, on the bundled voices."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
import soundfile
import torch
import yaml

from gpuspk.batch.refresh import refresh_archive
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io import audio
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank, change
from tests.archives import VOICES, killed_and_resumed, make_archive, make_bank, snapshot


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Cori and John are enrolled; Linda is not."""
    folder = tmp_path_factory.mktemp("archive")
    make_bank(folder / "bank"), make_archive(folder / "archive", 12)
    assert main(["identify", folder / "bank", folder / "archive", "-o", folder / "out"]) == 0
    return folder


def test_the_index_has_talk_times_and_the_stranger_who_recurs(first_run):
    with (first_run / "out/talk_time.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["meeting"] for row in rows}) == 12
    assert {"Cori", "John", "unknown-1"} <= {row["speaker"] for row in rows}
    index = (first_run / "out/index.html").read_text()
    assert re.search(r"--voice unknown-\d --name", index)
    for report in first_run.glob("out/*/*.html"):
        report.unlink()
    assert main(["identify", first_run / "bank", first_run / "archive", "-o", first_run / "out"]) == 0
    assert (first_run / "out/index.html").read_text() == index


def test_a_killed_run_ends_like_an_unbroken_one(first_run, pytestconfig):
    if pytestconfig.getoption("--pretend-card"):
        pytest.skip("other processes do not see the pretend card")
    killed_and_resumed(first_run / "bank", first_run / "archive", out := first_run / "killed", kills=1)
    assert snapshot(out) == snapshot(first_run / "out")


def test_a_bank_that_cannot_be_written_gives_the_same_turns(first_run, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError  # permissions would not stop a test that runs as root

    shutil.copytree(first_run / "bank", tmp_path / "bank", ignore=shutil.ignore_patterns("models"))
    monkeypatch.setattr(change, "FileLock", refuse)
    assert main(["identify", tmp_path / "bank", first_run / "archive/day 0/0.wav", "-o", tmp_path / "out"]) == 0
    assert (tmp_path / "out/0.rttm").read_text() == (first_run / "out/day 0/0.rttm").read_text()
    assert (
        sorted(snapshot(tmp_path / "out")) == ["0.html", "0.json", "0.rttm"] and not (tmp_path / "bank/models").exists()
    )


def test_a_meeting_is_named_again_without_audio_and_its_beams_follow(first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(first_run / "bank", "bank")
    microphones, seat = torch.tensor([[x, y, 1.0] for x in (0, 0.2) for y in (0, 0.2)]), torch.tensor([1.0, 0.5, 1.2])
    talk = torch.cat([torch.zeros(2 * RATE), read_audio(VOICES / "Cori/talk.opus")[: 8 * RATE]])
    delays = (microphones - seat).norm(dim=1) / 343 * RATE
    channels = torch.stack([talk.roll(round(delay)) for delay in delays.tolist()])
    noise = torch.randn(channels.shape, generator=torch.Generator().manual_seed(0))
    write_audio(Path("in/T.wav"), channels + 1e-3 * noise)
    meeting = {"arrays": [{"audio": "T.wav", "microphones": microphones.tolist()}], "seats": [seat.tolist()]}
    Path("in/m.yaml").write_text(yaml.safe_dump(meeting))

    def identify(*options):
        assert main(["identify", "bank", "in", "-o", "out", *options]) == 0
        return [*json.loads(Path("out/m.json").read_text())["talk_time"]], [*Path().glob("out/m.beams/*")]

    assert identify() == (["Cori"], [])
    frames = Path("out/m.frames.csv").read_text()
    Bank("bank").rename("Cori", "Cy")
    with monkeypatch.context() as patch:
        patch.delattr(audio.Audio, "_decoded")
        assert identify("--attendees", "John") == (["unknown-1"], [])
        assert identify() == (["Cy"], [])
    assert Path("out/m.frames.csv").read_text() == frames.replace("Cori", "Cy") != frames
    assert identify("--beams") == (["Cy"], [Path("out/m.beams/Cy.flac")])
    Bank("bank").rename("Cy", "Di")
    assert identify() == (["Di"], [Path("out/m.beams/Di.flac")])
    assert soundfile.info("out/m.beams/Di.flac").duration == 10
    shutil.rmtree("in")
    Bank("bank").remove("Di")
    refresh_archive(Bank("bank"), "out")
    assert [*Path().glob("out/m.beams/*")] == [Path("out/m.beams/unknown-1.flac")]
    assert Path("out/m.frames.csv").read_text() == frames.replace("Cori", "unknown-1")
