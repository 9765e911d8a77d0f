"""Two people who talk at once both get their turns, in every output."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gpuspk.batch import worker
from gpuspk.batch.archive import identify_archive
from gpuspk.constants import RATE
from gpuspk.io.audio import write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.references import Reference
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.results import read_timeline, write_results
from gpuspk.io.timeline import Turn
from gpuspk.models.calibration import SegmenterCalibration, load_calibration
from gpuspk.pipelines.evidence import ArrayEvidence, MonoEvidence
from gpuspk.pipelines.identify import decide, identify
from gpuspk.pipelines.score.errors import score_timeline
from gpuspk.pipelines.sweep.decisions import count_trials
from gpuspk.pipelines.sweep.tally import Tally, figures
from gpuspk.pipelines.sweep.trials import Trials, with_values
from gpuspk.settings import Settings
from tests.talk import bank_of, hiss, saved, voice

CPU = Settings(device="cpu")
TURNS = [(1.0, 8.0, "Ann"), (3.0, 5.0, "Bo"), (9.0, 10.0, "Bo")]
TIMES = (torch.arange(220) + 0.5) / 20
ANN, BO = (
    torch.stack([(start < TIMES) & (end > TIMES) for start, end, who in TURNS if who == name]).any(0)
    for name in ("Ann", "Bo")
)
COMMON = {
    "name": "talk",
    "source": Path("in/talk.wav"),
    "duration": 11.0,
    "step": 0.05,
    "speakers": ("Ann", "Bo"),
    "identity": torch.tensor([[9.0, -9.0], [-9.0, 5.0]]),
    "voiceprints": torch.eye(2),
}
MONO = MonoEvidence(
    **COMMON,
    speech=torch.stack([ANN | BO, ANN & BO], 1) * torch.tensor([16.0, 11.0]) - 8,
    talker=torch.stack([~ANN, ANN], 1).long(),
    certainty=torch.ones(len(TIMES), 2),
    turn_weights=load_calibration(SegmenterCalibration, "builtin").turn,
)
ARRAY = ArrayEvidence(
    **COMMON,
    speech=torch.stack([ANN, BO], 1) * 16.0 - 8,
    alike=torch.full((2, 2), -9.0),
    tracks=Tracks.from_seats([(1.0, 1.0), (2.0, 1.0)]),
)


def spans(turns):
    return [(turn.start, turn.end, turn.speaker) for turn in turns]


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_an_archives_outputs_hold_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(worker, "identify_many", lambda *_: [decide(MONO, CPU)])
    write_audio(MONO.source, torch.zeros(11 * RATE))
    segments = [{"start": start, "end": end, "text": "Yes"} for start, end, _ in TURNS]
    Path("in/talk.json").write_text(json.dumps({"segments": segments}))
    index = identify_archive(Bank("bank", create=True), "in", out := Path("out"), CPU).index

    assert spans(read_rttm(out / "talk.rttm")["talk"]) == spans(read_timeline(out / "talk.json").turns) == TURNS
    assert json.loads((out / "talk.json").read_text())["talk_time"] == {"Ann": 7, "Bo": 3}
    assert [(row["speaker"], float(row["seconds"])) for row in table(out / "talk_time.csv")] == [("Ann", 7), ("Bo", 3)]
    page, listing = ("".join(path.read_text().split()) for path in (out / "talk.html", index))
    assert all(f'[{start},{end},"{name}",' in page for start, end, name in TURNS)
    assert '[["Ann",7.0],["Bo",3.0]]' in listing
    named = json.loads((out / "talk.named.json").read_text())["segments"]
    assert [segment["speaker"] for segment in named] == ["Ann", "Bo", "Bo"]


def test_a_meetings_frames_hold_both(tmp_path):
    write_results(timeline := decide(ARRAY, CPU), tmp_path, CPU)
    assert spans(timeline.turns) == TURNS
    assert [row["speaker"] for row in table(tmp_path / "talk.frames.csv") if row["start"] == "4.0"] == ["Ann", "Bo"]


@pytest.mark.parametrize("skip_overlap", [False, True])
@pytest.mark.parametrize("evidence", [MONO, ARRAY, replace(MONO, identity=torch.tensor([[9.0, -9.0], [5.0, -9.0]]))])
def test_a_sweep_counts_overlap_as_score_does(evidence, skip_overlap):
    """With the second talker heard or missed, and with the two named, unknown, or given one name."""
    rows = torch.cartesian_prod(torch.tensor([0.0, 4.0]), torch.tensor([0.0, 7.0, 20.0])).double()
    trials = Trials({"naming.speech_threshold": rows[:, 0], "naming.unknown_threshold": rows[:, 1]})
    reference = Reference("talk", Path("talk.rttm"), (Turn(0.5, 8.0, "Ann"), Turn(3.3, 6.0, "Bo")))
    counted = figures(count_trials(evidence, Tally(evidence, reference, 0.0, skip_overlap), trials, CPU).sum(0))
    for trial in range(len(trials)):
        timeline = decide(evidence, with_values(CPU, trials.chosen(trial)))
        scored = score_timeline(reference, timeline, 0.0, skip_overlap).figures()
        for name in (name for name in counted if name.startswith("identification")):
            assert counted[name][trial].item() == pytest.approx(scored[name], abs=1e-6), (trial, name)


@pytest.mark.pretrained
def test_two_voices_mixed_at_one_microphone_are_both_named(tmp_path):
    samples = hiss(24 * RATE)
    samples[RATE : 14 * RATE] += voice("Cori", "talk")[: 13 * RATE]
    samples[10 * RATE : 23 * RATE] += voice("John", "talk")[: 13 * RATE]
    timeline = identify(bank_of(tmp_path / "bank", "Cori", "John"), saved(tmp_path / "talk.wav", samples), CPU)
    seconds = dict.fromkeys(timeline.talk_time(), 0.0)
    for turn in timeline.turns:
        seconds[turn.speaker] += max(0.0, min(turn.end, 14) - max(turn.start, 10))
    assert set(seconds) == {"Cori", "John"} and sum(seconds.values()) > 5.5, seconds
