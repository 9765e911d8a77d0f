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
    who, *voices = archive(people=100, meetings=70, size=3)
    groups, seconds = group_voices(*voices, COSINE), voices[2]
    members = [(who == person).nonzero()[:, 0].tolist() for person in range(100)]
    expected = [sorted(own, key=lambda voice: -seconds[voice]) for own in members if len(own) > 1]
    assert groups == sorted(expected, key=lambda own: -seconds[own].sum())
    monkeypatch.setattr(recurring, "ROWS", 7)
    assert group_voices(*voices, COSINE) == groups


def test_those_who_talk_least_in_a_large_archive_join_the_others_groups(monkeypatch):
    _, *voices = archive(people=5, meetings=40, size=3)
    groups = group_voices(*voices, COSINE)
    monkeypatch.setattr(recurring, "CLUSTERED", 40)
    assert len(groups) == 5 and group_voices(*voices, COSINE) == groups


def test_four_people_in_twelve_meetings_get_one_entry_each_though_not_every_pair_matches():
    generator, who = torch.Generator().manual_seed(0), torch.arange(4).repeat(12)
    rooms = torch.randn(3, 4, 192, generator=generator).repeat(4, 1, 1).flatten(0, 1)
    people = torch.randn(4, 192, generator=generator) + 0.7 * torch.randn(192, generator=generator)
    embeddings = normalize(people[who] + 0.7 * rooms + 0.8 * torch.randn(48, 192, generator=generator))
    same = (who[:, None] == who) & ~torch.eye(48, dtype=torch.bool)
    assert ((embeddings @ embeddings.T < 0.5) & same).any(1).float().mean() > 0.25
    groups = group_voices(embeddings, torch.arange(12).repeat_interleave(4), torch.full((48,), 30.0), COSINE)
    assert sorted(who[group].tolist() for group in groups) == [[person] * 12 for person in range(4)]


def test_two_voices_that_were_told_apart_in_each_meeting_stay_apart():
    embeddings = normalize(torch.ones(4, 1024))
    meetings = torch.tensor([0, 0, 1, 1])
    groups = group_voices(embeddings, meetings, torch.tensor([9.0, 8, 7, 6]), COSINE)
    assert [sorted(meetings[group].tolist()) for group in groups] == [[0, 1], [0, 1]]
