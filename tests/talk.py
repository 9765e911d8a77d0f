"""Conversations of the bundled synthetic voices at one simulated microphone."""

from functools import cache

import torch

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.simulated import VOICES
from gpuspk.pipelines.enroll.people import enroll_samples
from gpuspk.simulation.shoebox import random_responses, reverberate

PEOPLE = ("Cori", "John", "Linda", "Norman")


@cache
def voice(name, part):
    """Each person has one seat for enrolment and another in meetings."""
    generator = torch.Generator().manual_seed(2 * PEOPLE.index(name) + (part == "talk"))
    response = random_responses(1, 4096, generator, rt60=(0.25, 0.35), distance=(0.8, 1.2))
    heard = reverberate(read_audio(VOICES / name / f"{part}.opus")[None], response[None])[0]
    return heard * 0.03 / heard.std()


def hiss(samples, level=5e-4):
    return level * torch.randn(samples, generator=torch.Generator().manual_seed(samples))


def bank_of(path, *names, seconds=30):
    bank = Bank(path, create=True)
    for name in names:
        samples = voice(name, "enroll")[: seconds * RATE]
        enroll_samples(bank, name, samples + hiss(len(samples)), "test")
    return bank


def conversation(*turns, pause=0.8):
    """Samples and (start, end, name) rows, for turns of (name, seconds)."""
    parts, rows, used = [], [], dict.fromkeys(PEOPLE, 0)
    for name, seconds in turns:
        count, own = round(seconds * RATE), voice(name, "talk")
        parts += [torch.zeros(round(pause * RATE)), own[(used[name] + torch.arange(count)) % len(own)]]
        used[name] += count
        end = sum(map(len, parts)) / RATE
        rows.append((end - seconds, end, name))
    samples = torch.cat([*parts, torch.zeros(RATE)])
    return samples + hiss(len(samples)), rows


def saved(path, samples):
    write_audio(path, samples)
    return path


def who(timeline, rows):
    """For each true turn, the label that covers most of it, or None if that is under 60%."""
    found = []
    for start, end, _ in rows:
        seconds = {}
        for turn in timeline.turns:
            seconds[turn.speaker] = seconds.get(turn.speaker, 0) + max(0, min(end, turn.end) - max(start, turn.start))
        best = max(seconds, key=seconds.get, default=None)
        found.append(best if seconds.get(best, 0) > 0.6 * (end - start) else None)
    return found
