import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gpuspk.cli.app import main
from gpuspk.cli.config import load_settings
from gpuspk.errors import UserError
from gpuspk.io.labels.frames import frame_middles
from gpuspk.io.labels.references import Reference, load_reference
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.sources import resolve_source
from gpuspk.io.timeline import Turn
from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.pipelines.identify import decide, identify
from gpuspk.pipelines.score.errors import score_timeline
from gpuspk.pipelines.sweep import cache
from gpuspk.pipelines.sweep.cache import cached_evidence
from gpuspk.pipelines.sweep.decisions import count_trials
from gpuspk.pipelines.sweep.folds import cross_validate, speaker_folds, winner
from gpuspk.pipelines.sweep.search import find_labels, sweep
from gpuspk.pipelines.sweep.tally import COUNTS, Tally
from gpuspk.pipelines.sweep.trials import WEIGHTS, Trials, make_trials, with_values
from gpuspk.settings import GmmSettings, Settings, SweepSettings
from tests.hub import fill, small_models
from tests.paper_room import room_bank, room_meeting
from tools.pretend_card import pretend_card

PAPER = Settings(device="cpu", method="paper", gmm=GmmSettings(components=16))
PENALTY = "vote.penalty:-500:-50"


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Linda talks in the meeting, and is not enrolled."""
    folder = tmp_path_factory.mktemp("room")
    room_meeting(folder)
    return folder


@pytest.fixture(scope="module")
def bank(room):
    return room_bank(room / "bank", ["Cori", "John", "Norman"])


def swept(settings, room, **values):
    return replace(settings, sweep=SweepSettings(cache=str(room / "cache"), **values))


def relabelled(room, folder):
    """The labels, with the stranger as `unknown`."""
    for file in shutil.copytree(room / "truth", folder / "truth").iterdir():
        file.write_text(file.read_text().replace("Linda", "unknown"))
    return folder / "truth"


@pytest.mark.parametrize(("collar", "skip_overlap"), [(0.0, False), (0.2, True)])
@pytest.mark.parametrize(
    ("method", "file", "vary"),
    [
        ("paper", "monday.yaml", (PENALTY, WEIGHTS)),
        ("paper", "monday-table.wav", ()),
        ("default", "monday.yaml", ("activity.threshold:-9:12", "activity.peak", "naming.unknown_threshold:-20:40")),
        ("default", "monday-table.wav", ("naming.speech_threshold", "naming.pause", "naming.unknown_threshold:-20:40")),
    ],
)
def test_every_trial_scores_as_its_own_timeline_does(bank, room, tmp_path, method, file, vary, collar, skip_overlap):
    settings = swept(replace(PAPER, method=method), room, trials=10, vary=vary)
    result = sweep(bank, [room / file], room / "truth", tmp_path, settings, None, None, collar, skip_overlap)
    evidence = cached_evidence(room / "cache", bank, resolve_source(room / file), settings)
    named, unnamed = (load_reference(path, evidence.name) for path in (room / "truth", relabelled(room, tmp_path)))
    for trial in range(10):
        timeline = decide(evidence, with_values(settings, result.trials.chosen(trial)))
        expected = score_timeline(named, timeline, collar, skip_overlap).figures()
        open_set = score_timeline(unnamed, timeline, collar, skip_overlap).figures()
        expected |= {f"open_set_{name}": value for name, value in open_set.items()}
        for name, values in result.figures.items():
            assert values[trial].item() == pytest.approx(expected[name], abs=1e-6), name
    assert len(result.figures["identification_error"].unique()) > 2
    assert result.metric == ("open_set_detection" if file.endswith("yaml") else "open_set_identification_error")


@pytest.mark.parametrize("recipe", [["method=paper", "gmm.components=16", f"sweep.vary=[{PENALTY},{WEIGHTS}]"], []])
def test_the_best_config_reproduces_its_figure_through_the_commands(bank, room, tmp_path, capsys, recipe):
    truth, meeting, out = relabelled(room, tmp_path), room / "monday.yaml", tmp_path / "sweep"
    arguments = [bank.path, meeting, "--reference", truth, "-o", out, f"sweep.cache={room / 'cache'}"]
    assert main(["sweep", *map(str, arguments), "sweep.trials=200", *recipe]) == 0
    summary = json.loads((out / "summary.json").read_text())
    assert f"{summary['tuned']:.2f}" in capsys.readouterr().out
    rows = list(csv.DictReader((out / "trials.csv").open()))
    assert len(rows) == 200
    assert max(float(row["detection"]) for row in rows) == pytest.approx(summary["tuned"], abs=1e-4)
    assert summary["cross_validated"] is None and summary["split_in_time"] is not None
    assert (out / "settings.png").stat().st_size and (out / "spread.png").stat().st_size

    assert (
        main(["identify", *map(str, [bank.path, meeting, "-o", tmp_path / "out", "--config", out / "best.yaml"])]) == 0
    )
    capsys.readouterr()
    assert main(["score", str(truth), str(tmp_path / "out"), "--json"]) == 0
    scored = json.loads(capsys.readouterr().out)
    assert {name: scored[name] for name in summary["figures"]} == pytest.approx(summary["figures"], abs=1e-6)


def test_a_fallback_is_neither_frozen_nor_put_over_a_better_sweep(bank, room, tmp_path, monkeypatch):
    settings = Settings(sweep=SweepSettings(trials=4, vary=("naming.pause",)))
    evidence = cached_evidence(room / "cache", bank, resolve_source(room / "monday-table.wav"), settings)
    gathered, out = [], tmp_path / "out"
    monkeypatch.setattr(cache, "gather", lambda *given: gathered.append(given[2].models) or evidence)
    small_models(monkeypatch)

    def embedder(folder, models="auto"):
        monkeypatch.setenv("GPUSPK_MODELS", str(folder))
        sweep(bank, [room / "monday-table.wav"], room / "truth", out, replace(settings, models=models))
        assert load_settings(config=out / "best.yaml").models == models
        return json.loads((out / "summary.json").read_text())["models"]["embedder"]

    assert embedder(tmp_path) == embedder(tmp_path, "builtin") == "builtin"
    assert embedder(there := fill(tmp_path / "models")) == embedder(there, "pretrained") == "campplus"
    assert gathered == ["builtin", "pretrained"]
    with pytest.raises(UserError, match="holds a sweep of the pretrained models"):
        embedder(tmp_path)
    monkeypatch.setattr("gpuspk.pipelines.evidence_cache.code_stamp", lambda: "other")
    assert embedder(tmp_path, "builtin") == "builtin" and len(gathered) == 3


def test_the_clustering_is_swept_with_one_pass_of_the_segmenter(bank, room, tmp_path, monkeypatch):
    path, calls, segment = room / "monday-table.wav", [], BuiltinSegmenter.__call__
    monkeypatch.setattr(BuiltinSegmenter, "__call__", lambda *given: calls.append(1) or segment(*given))
    settings = Settings(sweep=SweepSettings(vary=("voice.split:-60:0:2",), grid=True))
    errors = (result := sweep(bank, path, room / "truth", tmp_path, settings)).figures["identification_error"]
    assert len(calls) == 1 and errors[1] > errors[0] == errors[2]
    timeline = identify(bank, path, with_values(settings, result.trials.chosen(1)))
    expected = score_timeline(load_reference(room / "truth", timeline.name), timeline).figures()
    assert errors[1].item() == pytest.approx(expected["identification_error"], abs=1e-6)
    assert "voice.split" in sweep(bank, path, room / "truth", tmp_path, swept(settings, room, trials=1)).trials.values


def test_the_papers_experiments_follow_the_settings_or_refuse_them(bank, room, tmp_path, capsys):
    words = ["papers", bank.path, room / "monday.yaml", room / "monday-table.wav", "--reference", room / "truth"]
    words += ["-o", tmp_path, "sweep.trials=4", "sweep.vary=[vote.penalty:-400:0:3]"]
    assert main([*words, "gmm.components=4"]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results == json.loads(capsys.readouterr().out) and results["array_paper"]["components"] == 4
    assert results["array_paper"]["best_detection"]["fusion"]["penalty"] in (-400, -200, 0)
    assert [*results["live_paper"]["by_size"]] == ["3"] and len([*tmp_path.glob("*.png")]) == 3
    for override, message in {"method=default": "not of method=default", "vote.penalty=-3": "Give a range"}.items():
        assert main([*words, override]) == 1 and message in capsys.readouterr().err


def test_trials_shared_among_threads_count_the_same(bank, room, tmp_path, monkeypatch):
    arguments = bank, [room / "monday.yaml"], room / "truth", tmp_path, swept(Settings(), room, trials=150)
    expected = sweep(*arguments).figures
    monkeypatch.setattr("gpuspk.pipelines.sweep.decisions.worth_threads", lambda *_: True)
    torch.testing.assert_close(sweep(*arguments).figures, expected)


def test_a_setting_that_the_labels_say_nothing_about_keeps_its_value(bank, room, tmp_path):
    vary = ("naming.speech_threshold", "naming.unknown_threshold:-1e6:-1e5")
    settings = with_values(Settings(), {"naming.speech_threshold": 30.0, "naming.unknown_threshold": -1e7})
    result = sweep(
        bank, [room / "monday-table.wav"], room / "truth", tmp_path, swept(settings, room, trials=40, vary=vary)
    )
    assert result.settings.naming.speech_threshold < 30 and result.settings.naming.unknown_threshold == -1e7


def test_evidence_is_gathered_again_only_when_what_made_it_changes(bank, room, tmp_path, monkeypatch):
    path, calls, gather = Path(shutil.copy(room / "monday-table.wav", tmp_path)), [], cache.gather
    monkeypatch.setattr(cache, "gather", lambda *arguments: calls.append(1) or gather(*arguments))

    def gathered(settings=PAPER, attendees=None):
        calls.clear()
        cached_evidence(tmp_path / "cache", bank, resolve_source(path), settings, attendees)
        return bool(calls)

    assert gathered() and not gathered() and not gathered(with_values(PAPER, {"vote.ratio": 1.0}))
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert gathered() and gathered(with_values(PAPER, {"paper.vote_seconds": 1.0})) and gathered(attendees=["John"])
    os.utime(path, (0, 0))
    assert gathered()
    (model := tmp_path / "model").touch()
    assert gathered(own := with_values(PAPER, {"voice.background": str(model)})) and not gathered(own)
    model.write_text("trained again")
    assert gathered(own)


def test_recordings_that_share_a_speaker_even_through_another_share_a_fold():
    casts = ["Ann Bo", "Cy unknown", "Di Ed", "bo Di", "Flo unknown-1"]
    references = [Reference("", Path(), tuple(Turn(0, 1, name) for name in cast.split())) for cast in casts]
    assert speaker_folds(references, 5) == [0, 1, 0, 0, 2]
    assert speaker_folds(references, 2) == [0, 1, 0, 0, 1]


def test_cross_validation_never_lets_a_fold_choose_for_itself():
    counts, trials = torch.zeros(2, 3, len(COUNTS)), Trials({"vote.ratio": torch.arange(3.0)})
    counts[..., 0], counts[..., 1] = 100, torch.tensor([[10, 0, 50], [10, 30, 0]])
    assert winner(counts.sum(0), "identification_error", trials) == 0
    assert cross_validate(counts, "identification_error", trials) == 40


def test_of_equal_trials_the_middle_one_wins_unless_the_standing_settings_are_as_good():
    counts, trials = torch.ones(6, len(COUNTS)), Trials({"vote.ratio": torch.tensor([9.0, 5, 1, 4, 2, 3])})
    assert winner(counts, "identification_error", trials) == 0
    counts[0, 1] = 2
    assert winner(counts, "identification_error", trials) == 5


def test_a_grid_has_every_combination_after_the_standing_settings():
    settings = replace(PAPER, sweep=SweepSettings(vary=("vote.penalty:-2:0:3", f"{WEIGHTS}:0:1:2"), grid=True))
    trials = make_trials(settings, ["vote.penalty", WEIGHTS], 2)
    found = [tuple(trials.chosen(trial).values()) for trial in range(len(trials))]
    weights = [None, (0, 1), (1, 0), (1, 1)]
    assert found == [(PAPER.vote.penalty, None), *((penalty, own) for penalty in (-2, -1, 0) for own in weights)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"vary": ("vote.penalty",)}, "not what this method decides"),
        ({"vary": ("naming.pause:1:0",)}, "not a range"),
        ({"vary": ("naming.pause:1",)}, "not a range"),
        ({"vary": ("naming.pause:nan:1",)}, "not a range"),
        ({"vary": ("naming.pause:-1:1",)}, "must lie between"),
        ({"vary": ("naming.pause:0:1:9999", "naming.speech_threshold:0:1:9999"), "grid": True}, "the limit is"),
        ({"vary": ("voice.split:0:1:99",)}, "clustered anew"),
        ({"metric": "detection"}, "needs meeting files"),
    ],
)
def test_a_sweep_that_cannot_be_run_is_refused_before_any_work(bank, room, tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        sweep(bank, [room / "monday-table.wav"], room / "truth", tmp_path, Settings(sweep=SweepSettings(**values)))
    assert not any(tmp_path.iterdir())


def test_inputs_with_no_labels_are_refused(bank, room, tmp_path):
    with pytest.raises(UserError, match="no labels with the file id 'monday-T'"):
        sweep(bank, str(room / "monday-T.wav"), room / "truth", tmp_path, PAPER)


def test_a_recording_does_not_take_the_labels_of_its_namesake_in_another_folder(tmp_path):
    write_rttm(tmp_path / "a" / "call.rttm", "call", [Turn(0, 1, "Ann")])
    assert [*find_labels({f"{day}/call": Path(day, "call.wav") for day in "ab"}, tmp_path)] == ["a/call"]


def test_someone_whom_the_meeting_file_leaves_out_is_a_stranger(bank, room, tmp_path):
    (meeting := room / "few.yaml").write_text((room / "monday.yaml").read_text() + "\nattendees: [Norman]\n")
    result = sweep(bank, {"monday": meeting}, relabelled(room, tmp_path), tmp_path, swept(Settings(), room, trials=2))
    assert result.metric == "open_set_detection"


@pytest.mark.skipif(torch.cuda.is_available(), reason="a real card is at hand")
def test_trials_wait_for_a_card_once_for_each_kind_of_weights_and_once_for_their_counts(room, bank):
    evidence = cached_evidence(room / "cache", bank, resolve_source(room / "monday.yaml"), PAPER)
    trials = make_trials(swept(PAPER, room, trials=40), ["vote.penalty", WEIGHTS], len(evidence.weights))
    reference = load_reference(room / "truth", evidence.name)
    expected = count_trials(evidence, Tally(evidence, reference, 0, False), trials, PAPER)
    with pretend_card() as card:
        moved = {name: getattr(evidence, name).to("cuda") for name in ("speech", "voices", "weights")}
        tally = Tally(evidence := replace(evidence, **moved), reference, 0, False)
        card.waits.clear()
        torch.testing.assert_close(count_trials(evidence, tally, trials, PAPER), expected)
    head_counts = evidence.tracks.at(frame_middles(evidence.duration))[..., 0].isfinite().sum(1).unique()
    assert card.waits.total() == 2 * head_counts.count_nonzero() + 1
