import json
import shlex
from pathlib import Path

import pytest
import yaml

from gpuspk import Bank, read_timeline
from gpuspk.cli.app import main

# These need a server, a cluster, a long time or more files, so only their words are checked.
PARSED = """
demo
live bank
enroll bank ann.m4a --name "Mary Ann" --photo ann.jpg
enroll bank call.mp4 --rttm call.vtt
identify bank archive/ -o out/ executor=ray executor.address=auto
identify bank archive/ -o out/ --shard 3/8
identify bank archive/ -o out --transcript transcripts/
identify bank monday.yaml -o out/ method=paper gmm.components=1024 device=cpu
train corpus/ -o model.safetensors executor=ray
train features/ -o model.safetensors gmm.components=1024 gmm.iterations=50
sweep bank monday.yaml --reference labels/ -o tuned/ method=paper sweep.trials=1000000
sweep bank monday.yaml --reference labels/ -o tuned/ sweep.grid=true 'sweep.vary=[vote.penalty:-300:0:61,vote.weights]'
"""


def run(line):
    assert main(shlex.split(line)) == 0


def names():
    return {speaker.name: len(speaker.clips) for speaker in Bank("bank").speakers}


@pytest.mark.parametrize("line", PARSED.strip().splitlines())
def test_a_command_line_is_understood(line, capsys):
    for folder in ("archive", "corpus", "features", "transcripts"):
        Path(folder).mkdir()
    for file in ("ann.m4a", "ann.jpg", "call.mp4", "call.vtt", "monday.yaml"):
        Path(file).touch()
    run(f"{line} --print-config")
    assert "method" in yaml.safe_load(capsys.readouterr().out)


def test_the_bank_is_edited(capsys):
    run("enroll bank voices/")
    run("enroll bank monday.wav --rttm labels/monday.rttm")
    assert names() == {"Cori": 2, "John": 2, "Linda": 1}
    run("speakers bank --rename Linda 'Mary Ann'")
    run("speakers bank --remove-clip 56a240e6fbd8")
    assert names() == {"Cori": 2, "John": 1, "Mary Ann": 1}
    run("speakers bank --merge John Cori")
    run("speakers bank --remove 'Mary Ann'")
    assert names() == {"Cori": 3}
    capsys.readouterr()
    run("speakers bank --clips")
    assert "b46855310b9e" in capsys.readouterr().out


def test_a_stranger_is_enrolled_from_a_result():
    run("speakers empty --create")
    run("identify empty monday.wav -o first voice.count=2")
    run("enroll empty monday.wav --rttm first/monday.rttm --voice unknown-1 --name Ann")
    assert [speaker.name for speaker in Bank("empty").speakers] == ["Ann"]


@pytest.mark.parametrize(
    "words",
    ["--config tuned/best.yaml", "--attendees Cori,John", "online=true", "--config-dir configs method=mine gmm=small"],
)
def test_a_recording_is_identified(words):
    for name, text in {"gmm/small": "components: 8", "method/mine": "{defaults: [paper, _self_], seed: 1}"}.items():
        (path := Path(f"configs/{name}.yaml")).parent.mkdir(parents=True)
        path.write_text(text)
    run(f"identify bank monday.wav -o new {words}")
    assert read_timeline(Path("new/monday.json")).turns
    assert Path("new/monday.rttm").is_file() and Path("new/monday.html").is_file()


def test_a_transcript_is_named():
    Path("notes.srt").write_text("1\n00:00:02,000 --> 00:00:05,000\nGood morning.\n")
    run("identify bank monday.wav -o new --transcript notes.srt")
    assert "Good morning." in Path("new/monday.named.srt").read_text()


def test_a_meeting_is_tracked_and_identified():
    run("track meeting/room.yaml -o tracks.csv")
    run("identify bank meeting/room.yaml -o new --beams")
    assert Path("tracks.plan.png").is_file() and Path("new/room.tracks.csv").is_file()
    assert Path("new/room.frames.csv").read_text().startswith("start,end,person,x,y,speaker\n")


def test_a_result_is_scored(capsys):
    run("score labels/monday.rttm out/monday.rttm --collar 0.25 --skip-overlap --json")
    found, released = json.loads(capsys.readouterr().out), json.loads(Path("score.json").read_text())
    figures = released["files"]["monday"]
    assert released.keys() <= found.keys()
    for own in (found, found["files"]["monday"]):
        assert {key: own[key] for key in figures} == pytest.approx(figures)


def test_a_trained_mixture_and_tuned_settings_are_used():
    run("train voices/ -o mine.safetensors gmm.components=4")
    run("sweep bank monday.wav --reference labels -o new 'sweep.vary=[naming.unknown_threshold:-10:10]' sweep.trials=9")
    run("identify bank monday.wav -o out --config new/best.yaml voice.background=mine.safetensors")
    assert json.loads(Path("out/monday.json").read_text())["settings"]["voice"]["background"] == "mine.safetensors"
