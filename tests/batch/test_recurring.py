from types import SimpleNamespace

import torch
from torch.nn.functional import normalize

from gpuspk.batch import recurring
from gpuspk.batch.recurring import group_voices

# One person's from a cosine of a half, whatever the shipped calibration is.
COSINE = SimpleNamespace(match_odds=lambda a, b: 2 * recurring.SURE * a.voiceprints @ b.voiceprints.T)


def archive(people, meetings, size):
    """Each meeting's voices: their people, noisy embeddings, meeting and talk time."""
    generator = torch.Generator().manual_seed(0)
    who = torch.cat([torch.randperm(people, generator=generator)[:size] for _ in range(meetings)])
    embeddings = torch.randn(people, 1024, generator=generator)[who] + 0.5 * torch.randn(
        len(who), 1024, generator=generator
    )
    seconds = 10 + 100 * torch.rand(len(who), generator=generator)
    return who, normalize(embeddings), torch.arange(meetings).repeat_interleave(size), seconds


def test_groups_are_the_people_who_recur_the_most_talkative_first(monkeypatch):
    who, *voices = archive(people=300, meetings=200, size=3)
    groups, seconds = group_voices(*voices, COSINE), voices[2]
    members = [(who == person).nonzero()[:, 0].tolist() for person in range(300)]
    expected = [sorted(own, key=lambda voice: -seconds[voice]) for own in members if len(own) > 1]
    assert groups == sorted(expected, key=lambda own: -seconds[own].sum())
    monkeypatch.setattr(recurring, "ROWS", 7)
    assert group_voices(*voices, COSINE) == groups


def test_two_voices_of_one_meeting_are_never_one_person():
    embeddings = normalize(torch.ones(4, 1024))
    assert group_voices(embeddings, torch.tensor([0, 0, 1, 1]), torch.tensor([9.0, 8, 7, 6]), COSINE) == [
        [0, 2],
        [1, 3],
    ]
