import importlib.util
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyannote.core import Segment
from pyannote.core import Timeline as Spans
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

from gpuspk.cli.app import main
from gpuspk.errors import UserError
from gpuspk.io.labels.references import Reference, load_reference
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.meeting.tracks import Tracks, write_tracks
from gpuspk.io.paths import write_text
from gpuspk.io.results import write_results
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.pipelines.score.errors import _annotation, score, score_timeline, score_turns
from gpuspk.settings import Settings


def rttm(path, *turns, name=None):
    write_rttm(path, name or path.stem, [Turn(*turn) for turn in turns])
    return path


def test_published_scores(shared, capsys):
    folder = shared / "data/der"
    assert main(["score", folder / "dscore/ref.rttm", folder / "dscore/sys.rttm", "--json"]) == 0
    assert round(json.loads(capsys.readouterr().out)["der"], 2) == 26.39
    files = (folder / f"md-eval/sd_test4.{end}" for end in ("ref.rttm", "sys.rttm", "uem"))
    assert score(*files, skip_overlap=True).figures()["der"] == pytest.approx(23.36, abs=0.1)


TURNS = st.lists(st.tuples(st.integers(0, 4000), st.integers(1, 1500), st.sampled_from("abc")), max_size=12).map(
    lambda rows: tuple(Turn(start / 10, (start + length) / 10, name) for start, length, name in rows)
)


@given(TURNS, TURNS, st.sampled_from([0, 0.25]), st.booleans())
def test_windows_add_up_to_pyannote_s_figures_for_the_whole(truth, guess, collar, skip_overlap):
    found = score_turns(Reference("m", Path("m"), truth), guess, collar, skip_overlap)
    for ours, metric in (found.diarization, DiarizationErrorRate), (found.identification, IdentificationErrorRate):
        whole = metric(collar=2 * collar, skip_overlap=skip_overlap).compute_components(
            *map(_annotation, (truth, guess)), uem=Spans([Segment(0, 999)])
        )
        assert {part: ours[part] for part in whole} == pytest.approx(whole, abs=1e-4)


def test_parts_collar_and_overlap_by_hand(tmp_path):
    truth = rttm(tmp_path / "truth/m.rttm", (0, 10, "Ann"), (8, 18, "Bo"))
    guess = rttm(tmp_path / "out/m.rttm", (0, 10, "Bo"), (10, 19, "Ann"))
    wanted = {"der": 15, "missed": 10, "false_alarm": 5, "confusion": 0, "identification_error": 95}
    assert wanted.items() <= score(truth, guess).figures().items()
    assert score(truth, guess, skip_overlap=True).figures()["der"] == 100 / 16
    assert score(truth, guess, collar=0.5, skip_overlap=True).figures()["der"] == pytest.approx(50 / 14)
    write_text(tmp_path / "truth/m.uem", "m 1 0 8")
    assert score(truth, guess).figures()["der"] == 0


def test_unknown_voices_are_apart_for_der_and_one_for_identification(tmp_path):
    truth = rttm(tmp_path / "truth/m.rttm", (0, 4, "unknown"), (4, 8, "Mary_Ann"))
    guess = rttm(tmp_path / "out/m.rttm", (0, 2, "unknown-1"), (2, 4, "unknown-2"), (4, 8, "mary ann"))
    figures = score(truth, guess).figures()
    assert (figures["der"], figures["identification_error"]) == (25, 0)


def test_folders_pool_by_time_and_name_what_they_leave_out(tmp_path, capsys):
    for name, seconds in {"a/my talk.v1": 30, "b/my talk.v1": 10, "[b]later": 5}.items():
        rttm(tmp_path / f"truth/{name}.rttm", (0, seconds, "Ann"))
    rttm(tmp_path / "out/a/my talk.v1.rttm", (0, 30, "Ann"))
    rttm(tmp_path / "out/b/my talk.v1.rttm")
    figures = score(tmp_path / "truth", tmp_path / "out").figures()
    assert (figures["der"], figures["files"]["b/my_talk.v1"]["missed"], figures["unscored"]) == (25, 100, ["[b]later"])
    assert main(["score", tmp_path / "truth", tmp_path / "out"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[-1].split()[:3] == ["(pooled)", "40.00", "25.00"] and "[b]later" in printed.err


def test_one_rttm_for_a_set_misses_the_recordings_that_it_lacks(tmp_path):
    for name in "ab":
        rttm(tmp_path / f"truth/{name}.rttm", (0, 5, "Ann"))
    assert score(tmp_path / "truth", rttm(tmp_path / "system.rttm", (0, 5, "Ann"), name="a")).figures()["der"] == 50
    assert score(tmp_path / "truth", rttm(tmp_path / "a.rttm", (0, 5, "Ann"))).figures()["der"] == 0
    assert score(tmp_path / "truth", rttm(tmp_path / "nothing.rttm")).figures()["der"] == 100


def test_mistakes_are_named(tmp_path):
    truth = rttm(tmp_path / "monday.rttm", (0, 1, "Ann"))
    write_text(tmp_path / "late.uem", "monday 1 5 9")
    write_text(tmp_path / "other.uem", "tuesday 1 0 9")
    for message, arguments in [
        ("no speech left to score", (truth, truth, tmp_path / "late.uem")),
        ("no speech left to score", (truth, truth, None, 0.5)),
        ("no speech left to score", (rttm(tmp_path / "empty.rttm"),) * 2),
        ("names no recording", (truth, truth, tmp_path / "other.uem")),
        ("collar is -1", (truth, truth, None, -1)),
        ("Did you mean 'monday'", (truth, rttm(tmp_path / "mondy.rttm", (0, 1, "Ann")))),
    ]:
        with pytest.raises(UserError, match=message):
            score(*arguments)


def meeting(folder, seed, name="array-x", seconds=40):
    """Labels of three people, and a result that loses one for a while, invents one and gets names wrong."""
    random, times = np.random.default_rng(seed), torch.arange(seconds * 20) / 20
    grid = torch.tensor([[1.0, 1], [2, 1], [3, 3], [5, 5]]) + times[:, None, None] / 100
    grid[:150, 2] = math.nan

    def turns(people, choose):
        edges = (
            np.sort(random.choice(seconds * 100, (len(people), 12), replace=False)).reshape(len(people), -1, 2) / 100
        )
        return [Turn(a, b, choose(p), person=p) for p, own in zip(people, edges.tolist(), strict=True) for a, b in own]

    truth = turns("012", lambda person: ["Ann", "Bo", "unknown"][int(person)])
    write_rttm(folder / f"truth/{name}.rttm", name, truth)
    write_text(folder / f"truth/{name}.uem", f"{name} 1 0 {seconds}")
    write_tracks(folder / f"truth/{name}.tracks.csv", Tracks.from_grid(times, "012", grid[:, :3]))
    rows = [(turn.start, turn.end, turn.person, turn.speaker) for turn in truth]
    write_table(folder / f"truth/{name}.activity.csv", ["start", "end", "person", "speaker"], rows)
    grid[400:600, 0] = math.nan
    guess = turns("abcd", lambda _: str(random.choice(["Ann", "Bo", "unknown-1", "unknown-2"])))
    timeline = Timeline(name, seconds, tuple(guess), tracks=Tracks.from_grid(times, "dcba", grid + 0.1))
    write_results(timeline, folder / "out", Settings())
    return timeline


def test_a_timeline_scores_as_its_files_do(tmp_path):
    timeline = meeting(tmp_path, 0)
    figures = score_timeline(load_reference(tmp_path / "truth", "array-x"), timeline, 0.25).figures()
    assert figures == pytest.approx(score(tmp_path / "truth", tmp_path / "out", collar=0.25).pooled.figures())
    assert sum(figures[rate] for rate in ("detection", "deletion", "insertion", "substitution")) == pytest.approx(100)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_scorer_of_the_scenes(shared, tmp_path, seed):
    specification = importlib.util.spec_from_file_location("score_scenes", shared / "tools/score_scenes.py")
    specification.loader.exec_module(scorer := importlib.util.module_from_spec(specification))
    meeting(tmp_path, seed)
    wanted = scorer.score(tmp_path, tmp_path / "out")["array-x"]
    found = score(tmp_path / "truth", tmp_path / "out", collar=0.25, skip_overlap=True).figures()
    found["error"] = found["identification_error"]
    found["error_full"] = score(tmp_path / "truth", tmp_path / "out").figures()["identification_error"]
    del wanted["stranger_found"]
    assert {key: found[key] for key in wanted} == pytest.approx(wanted) and len(wanted) == 7
