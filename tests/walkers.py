"""Simulated people for the tracker, and how well tracks follow them."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from gpuspk.simulation.scene import Actor, Scanner

CORNERS = (Scanner((0.3, 0.3), 45, rate=15), Scanner((5.7, 4.7), 225, rate=10, view_degrees=270, beams=541))
PILLAR = (4.9, 2.0, 0.0, 0.2, 0.2)
REACH = 0.5


class Grade(NamedTuple):
    centimetres: float
    count: float  # percent of the time with everyone found and nobody extra
    switches: int


def walker(*path, **body):
    return Actor("Cori", path, **body)


def sitter(x, y, seconds, **body):
    return walker((0, x, y), (seconds, x, y), **body)


def grade(tracks, places, seconds):
    """Against `places(times) -> (T, P, 2 or 3)`. A person who is not found counts as REACH away."""
    times = torch.arange(0.1, seconds, 0.2).double()
    errors, right, labels, switches = [], [], {}, 0
    for truth, found in zip(places(times)[..., :2].numpy(), tracks.at(times)[..., :2].numpy(), strict=True):
        people, seen = (np.flatnonzero(np.isfinite(own[:, 0])) for own in (truth, found))
        apart = np.linalg.norm(truth[people, None] - found[seen], axis=2).clip(max=REACH)
        pairs = [pair for pair in zip(*linear_sum_assignment(apart), strict=True) if apart[pair] < REACH]
        errors += [apart[pair] for pair in pairs] + [REACH] * (len(people) - len(pairs))
        right.append(len(people) == len(seen) == len(pairs))
        for person, label in ((people[i], seen[j]) for i, j in pairs):
            switches += labels.get(person, label) != label
            labels[person] = label
    return Grade(100 * np.mean(errors), 100 * np.mean(right), int(switches))
