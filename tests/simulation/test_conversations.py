import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.simulation.conversations import HOP, converse

ROOMS, TALKERS, SAMPLES = 24, 3, 6 * RATE


def simulated(seed, rooms):
    voices = torch.randn(rooms, TALKERS, SAMPLES, generator=torch.Generator().manual_seed(0))
    given = voices.clone()
    result = converse(given, torch.Generator().manual_seed(seed))
    assert given.equal(voices)
    return result


@pytest.fixture(scope="module")
def conversations():
    return simulated(0, ROOMS)


def test_the_seed_alone_decides():
    first, again, other = (simulated(seed, 2) for seed in (1, 1, 2))
    for part, same, different in zip(first, again, other, strict=True):
        assert part.equal(same) and not part.equal(different)


def test_there_is_silence_and_overlap_but_mostly_one_talker(conversations):
    _, talking = conversations
    assert talking.shape == (ROOMS, TALKERS, SAMPLES // HOP)
    nobody, one, several = talking.sum(1).clamp_max(2).flatten().bincount() / talking[:, 0].numel()
    assert nobody > 0.05 and one > 0.5 and several > 0.02


def test_the_labels_tell_when_it_is_loud(conversations):
    heard, talking = conversations
    assert heard.shape == (ROOMS, SAMPLES) and heard.isfinite().all()
    levels, anyone = heard.unflatten(1, (-1, HOP)).diff().square().mean(2).add(1e-12).log10() * 10, talking.any(1)
    rises = [
        own[on].mean() - own[~on].mean()
        for own, on in zip(levels, anyone, strict=True)
        if 0.1 < on.float().mean() < 0.9
    ]
    assert len(rises) > ROOMS / 3 and torch.stack(rises).median() > 6
