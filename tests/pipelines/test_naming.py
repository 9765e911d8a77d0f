from pathlib import Path

import pytest
import torch

from gpuspk.pipelines.evidence import VoiceEvidence
from gpuspk.pipelines.naming import contested, name_voices, voice_names
from gpuspk.settings.voice import NamingDecision

DEFAULT = NamingDecision()


def named(identity, together=None, alike=None, naming=DEFAULT):
    identity = torch.tensor(identity)
    given = {"speech": torch.zeros(1, 1), "identity": identity, "voiceprints": torch.eye(len(identity))}
    evidence = VoiceEvidence(name="x", source=Path("x"), duration=1, step=1, speakers=("A", "B"), **given)
    return name_voices(evidence, torch.arange(len(identity)), naming, together, alike)


def test_no_name_is_in_two_places():
    identity, everyone = [[5.0, 2.0], [9.0, -1.0], [4.0, 1.0]], torch.ones(3, 3, dtype=torch.bool)
    assert named(identity, everyone)[0] == ["B", "A", "unknown-1"]
    assert named(identity, ~everyone)[0] == ["A", "A", "A"]


def test_a_stranger_who_returns_keeps_their_number():
    person, together = torch.tensor([0, 1, 0, 1]), torch.zeros(4, 4, dtype=torch.bool)
    together[1, 3] = together[3, 1] = True
    alike = torch.where(person == person[:, None], 5.0, -5.0)
    assert named([[-5.0, -5.0]] * 4, together, alike)[0] == ["unknown-1", "unknown-2", "unknown-1", "unknown-3"]


def test_the_threshold_is_the_log_odds_that_a_name_needs():
    labels, chances = named([[1.0, -30.0], [-30.0, 3.0]], naming=NamingDecision(unknown_threshold=2))
    assert labels == ["unknown-1", "B"]
    assert chances == pytest.approx(torch.tensor([-1.0, 3.0]).sigmoid().tolist())


def test_a_weak_match_yields_to_a_voice_that_is_clearly_that_person():
    assert voice_names(contested(torch.tensor([[12.0], [2.0], [9.0]])), 0).tolist() == [0, -1, 0]
