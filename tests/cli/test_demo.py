import re
import socket

from gpuspk.cli.app import main
from gpuspk.io.bank import Bank
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.io.meeting.simulated import VOICES


def test_the_demo_names_everyone_offline_and_a_rerun_keeps_what_the_user_added(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.delenv("GPUSPK_MODELS")  # as for a new user, for whom `identify` would download
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert main(["demo"]) == 0
    (printed, notes), folder = capsys.readouterr(), tmp_path / "gpuspk-demo"
    assert "models=builtin" in printed and "download" not in notes.lower()
    assert float(re.search(r"Identification error ([\d.]+)%", printed)[1]) < 10
    assert "synthetic" in printed and printed.rstrip().endswith((folder / "results/demo.html").as_uri())
    assert {turn.speaker for turn in read_rttm(folder / "results/demo.rttm")["demo"]} == {
        "Cori",
        "John",
        "Linda",
        "Norman",
    }
    assert (folder / "results/demo.tracks.csv").exists() and (folder / "results/demo.html").exists()

    meeting = folder / "meeting/demo.yaml"
    meeting.write_text(edited := meeting.read_text() + "# my note\n")
    Bank(folder / "bank").add_noise(Bank(folder / "bank").audio(Bank(folder / "bank").speakers[0].clips[0]), "mine")
    assert main(["demo"]) == 0
    assert meeting.read_text() == edited and len(Bank(folder / "bank").noise) == 1


def test_the_demo_leaves_a_folder_of_the_user_s_alone(tmp_path, capsys):
    (tmp_path / "results").mkdir()
    assert main(["demo", "-o", str(tmp_path)]) != 0
    assert "not the demo's" in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["results"]


def test_the_voices_stay_under_2_mb():
    assert 0 < sum(path.stat().st_size for path in VOICES.rglob("*.opus")) < 2_000_000
