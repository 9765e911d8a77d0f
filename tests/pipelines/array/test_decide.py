from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gpuspk.errors import UserError
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.pipelines.array.decide import talking
from gpuspk.pipelines.array.spans import assign_slots
from gpuspk.pipelines.evidence import ArrayEvidence
from gpuspk.pipelines.identify import decide
from gpuspk.settings import Settings
from gpuspk.settings.spatial import ActivityDecision, SpatialSettings

ODDS = {"#": 6.0, "+": 0.5, ".": -6.0, " ": -torch.inf}


def evidence(*rows, identity=None):
    """A character per half second: sure, faint, silent or absent."""
    speech = torch.tensor([[ODDS[mark] for mark in row] for row in rows]).T
    return ArrayEvidence(
        name="m",
        source=Path("m.yaml"),
        duration=len(rows[0]) / 2,
        step=0.5,
        speakers=("Ann", "Bo"),
        speech=speech,
        alike=torch.full((len(rows), len(rows)), -9.0),
        identity=torch.tensor(identity or [[-9.0, -9.0]] * len(rows)),
        voiceprints=torch.eye(len(rows)),
        tracks=Tracks.from_seats(torch.zeros(len(rows), 2)),
    )


def test_pauses_are_bridged_but_not_absences_and_a_turn_needs_a_peak():
    talks = talking(evidence(".+#.+..#..++..# #."), ActivityDecision(0, 2, 0.5))
    assert "".join(".#"[talk] for talk in talks[:, 0].tolist()) == ".####..#......#.#."


def test_trials_together_equal_trials_alone():
    torch.manual_seed(0)
    found = SimpleNamespace(speech=3 * torch.randn(200, 3), step=0.02)
    trials = torch.rand(3, 10) * torch.tensor([[4], [8], [0.1]])
    alone = [talking(found, ActivityDecision(*trial)) for trial in trials.T.tolist()]
    together = talking(found, SimpleNamespace(threshold=trials[0], peak=trials[1], pause_seconds=trials[2]))
    assert torch.equal(together, torch.stack(alone))


def test_no_name_is_in_two_places_but_one_who_returns_keeps_it():
    rows = ("##....      ", "...##.......", "       .##..", "............")
    timeline = decide(evidence(*rows, identity=[[8.0, -9], [5, -9], [6, -9], [20, 20]]), Settings())
    assert [(turn.person, turn.speaker) for turn in timeline.turns] == [("0", "Ann"), ("1", "unknown-1"), ("2", "Ann")]
    assert list(timeline.voiceprints) == ["unknown-1"]


def test_unknown_voices_are_numbered_as_they_first_talk():
    timeline = decide(evidence("......", "....##", "##...."), Settings())
    assert [(turn.person, turn.speaker) for turn in timeline.turns] == [("2", "unknown-1"), ("1", "unknown-2")]


def test_slots_are_reused_only_after_a_gap():
    times, stays = torch.arange(100.0), torch.tensor([[0, 99], [0, 20], [25, 60], [50, 99]])
    present = (stays[:, 0] <= times[:, None]) & (times[:, None] <= stays[:, 1])
    tracks = Tracks.from_grid(times, "abcd", torch.where(present, 0, torch.nan)[..., None].expand(-1, -1, 2))
    assert assign_slots(tracks, 16).tolist() == [0, 1, 2, 1]
    assert assign_slots(Tracks.from_seats(torch.zeros(3, 2)), 16).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "field", ["span_seconds", "mouth_height", "track_reach", "seat_reach", "peak", "pause_seconds"]
)
@pytest.mark.parametrize("value", [120.0, float("nan")])
def test_settings_out_of_range_are_named(field, value):
    with pytest.raises(UserError, match=field):
        (SpatialSettings if hasattr(SpatialSettings, field) else ActivityDecision)(**{field: value})
