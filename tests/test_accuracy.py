"""The accuracy gate: real voices and real meetings, with bounds that a stage coming unwired breaks."""

import json
import subprocess
import sys

import pytest

import gpuspk
from gpuspk.io.labels.references import load_reference
from gpuspk.pipelines.score.errors import Score, score_timeline


def tool(shared, name, *arguments):
    return subprocess.check_output([sys.executable, shared / "tools" / f"{name}.py", *arguments], text=True)


@pytest.fixture(scope="module")
def meetings(shared, tmp_path_factory):
    """Twenty people enrolled on another day. Two of them and two strangers meet in a measured room."""
    tool(shared, "make_meetings", folder := tmp_path_factory.mktemp("meetings"), "--seed", "1", "--only", "room-4")
    return folder


@pytest.mark.parametrize(
    ("models", "most"),
    [
        ("builtin", {"error": 60, "der_full": 26, "misnamed": 5}),
        pytest.param("pretrained", {"error": 5, "der_full": 17, "misnamed": 4}, marks=pytest.mark.pretrained),
    ],
)
def test_names_in_a_measured_room(shared, meetings, tmp_path, models, most):
    bank, settings = gpuspk.Bank(tmp_path / "bank", create=True), gpuspk.Settings(models=models)
    gpuspk.enroll(bank, [meetings / "enrol"], settings=settings)
    gpuspk.write_results(gpuspk.identify(bank, meetings / "mono" / "room-4.wav", settings), tmp_path, settings)
    figures = json.loads(tool(shared, "score_meetings", meetings, tmp_path, "--json"))["room-4"]
    assert {key: figures[key] for key in most if figures[key] > most[key]} == {}


@pytest.mark.parametrize(
    ("models", "most"), [("builtin", 49), pytest.param("pretrained", 34, marks=pytest.mark.pretrained)]
)
def test_diarization_of_real_meetings(shared, tmp_path, models, most):
    folder = shared / "data" / "ami"
    found = gpuspk.identify_many(
        gpuspk.Bank(tmp_path, create=True), sorted(folder.glob("*.flac")), gpuspk.Settings(models=models)
    )
    scores = (score_timeline(load_reference(folder / "reference.rttm", own.name), own) for own in found)
    assert sum(scores, Score()).figures()["der"] < most
