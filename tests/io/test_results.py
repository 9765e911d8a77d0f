import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given

from gpuspk.errors import UserError
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.results import read_timeline, write_results
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.settings import Settings
from tests.io.edits import edited

GRID = torch.tensor([[[t / 10, 1.0], [3.0, 4.0] if t > 9 else [math.nan] * 2] for t in range(16)])
TRACKS = Tracks.from_grid(torch.arange(16) / 10, ["a", "b"], GRID, tracked=True)
TURNS = (Turn(0.25, 0.74, "Mary Ann", 0.9, "a"), Turn(1.0, 1.15, "=1+1", 1, "b"), Turn(1.3, 1.45, "=1+1", 1, "b"))
TIMELINE = Timeline("my meeting", 1.5, TURNS, Path("/x/m.yaml"), TRACKS, ("a note",), {"unknown-1": [0.6, 0.8]})


def test_the_files_of_a_tracked_meeting(tmp_path):
    rttm, frames, tracks, result = write_results(TIMELINE, tmp_path, Settings())
    assert rttm.read_text().splitlines()[0] == "SPEAKER my_meeting 1 0.250 0.490 <NA> <NA> Mary_Ann <NA> <NA>"
    assert frames.read_text().splitlines() == [
        "start,end,person,x,y,speaker",
        "0.0,0.5,a,0.250,1.000,Mary Ann",
        "0.5,1.0,a,0.750,1.000,",
        "1.0,1.5,a,1.250,1.000,",
        "1.0,1.5,b,3.000,4.000,'=1+1",
    ]
    assert len(tracks.read_text().splitlines()) == 1 + 16 + 6
    content = json.loads(result.read_text())
    assert content["talk_time"] == {"Mary Ann": 0.49, "=1+1": 0.3}
    assert (content["version"], content["settings"]["method"]) == (1, "default")


def test_the_models_are_read_back_and_a_result_that_names_none_still_opens(tmp_path):
    models = {"segmenter": "segmentation-3.0", "embedder": "campplus"}
    result = write_results(replace(TIMELINE, models=models), tmp_path, Settings())[-1]
    content = json.loads(result.read_text())
    assert content.pop("models") == read_timeline(result).models == models
    result.write_text(json.dumps(content))
    assert read_timeline(result).models == {}


def test_a_rename_from_the_json_alone_equals_a_fresh_run(tmp_path):
    names = {"Mary Ann": "Zoë"}
    result = str(write_results(TIMELINE, f"{tmp_path}/old", Settings())[-1])
    assert replace(read_timeline(result), tracks=TRACKS) == replace(TIMELINE, voiceprints={})
    write_results(read_timeline(result).renamed(names), tmp_path / "old", Settings())
    for path in write_results(TIMELINE.renamed(names), tmp_path / "fresh", Settings()):
        assert path.read_bytes() == (tmp_path / "old" / path.name).read_bytes()


@pytest.mark.parametrize("tracks", [None, TRACKS, Tracks.from_grid(torch.empty(0), [], torch.empty(0, 0, 2))])
def test_no_speech_gives_an_empty_rttm(tmp_path, tracks):
    written = write_results(Timeline("a.b", 0.0, (), tracks=tracks, notes=("empty",)), tmp_path, Settings())
    assert (tmp_path / "a.b.rttm").read_text() == ""
    assert read_timeline(written[-1]).notes == ("empty",)


def test_a_transcript_of_the_same_name_is_not_overwritten(tmp_path):
    (whisper := tmp_path / "my meeting.json").write_text('{"segments": []}')
    with pytest.raises(UserError, match="would be overwritten"):
        write_results(TIMELINE, tmp_path, Settings())
    assert [*tmp_path.iterdir()] == [whisper] and whisper.read_text() == '{"segments": []}'


SMALL = {"format": "gpuspk", "version": 1, "name": "a", "source": "a.wav", "duration": 0.5, "notes": []}
SMALL |= {"turns": [vars(TURNS[0])], "positions": {"a": [[1, 2]]}}


@given(edited(json.dumps(SMALL)))
def test_any_json_gives_a_timeline_or_a_message(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "result.json").write_text(text, encoding="utf-8")
    try:
        assert len(read_timeline(path).talk_time()) == 1
    except UserError as error:
        assert "result.json" in str(error)
