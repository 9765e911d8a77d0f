"""From the cosine of two voiceprints to the odds that they are one person's.

`ANY_DAY` and `TURN` come from logistic regressions on simulated meetings, such as `tools/calibrate.py` fits.
"""

import math
import operator
from typing import NamedTuple

import torch
from torch import Tensor

SETTLED = 1500.0  # frames at which a voiceprint holds as much of the voice as of chance
ANY_DAY = (48.9, -13.6, -0.6)  # weights of `match_terms`, for recordings that may differ in room, microphone and day
TURN = (0.5, 1.5, 2.1)  # weights of `turn_terms`
LEAD = (48.9, -3.6, -3.0)  # weights of `match_terms` for a lead, set so that about one stranger in thirty gets a name
RIVALS, MANY = 4, 20  # the runners-up that a lead is taken over; the size of bank from which it alone counts
FEW = 8  # a voice is never expected to be one given person more than one time in this many
STRANGERS = 0.35  # the share of voices expected not to be enrolled
CAUTION = 1.8  # log-odds held against a name at full reliability, since a wrong name is worse than none
BEHIND, SECOND_VOICE = 4.0, 3.0  # log-odds: behind a person's best match from which a voice is doubted; the most doubt


class Prints(NamedTuple):
    """Voiceprints, and how far each can be trusted."""

    vectors: Tensor  # (..., voices, size), of unit length
    frames: Tensor  # (..., voices), of speech behind each

    @property
    def reliability(self) -> Tensor:
        """The cosine that each is expected to have with the print of endless such speech."""
        return (self.frames / (self.frames + SETTLED)).sqrt()


def match_terms(heard: Prints, known: Prints) -> Tensor:
    """(..., heard, known, 3): the cosine, the product of the two reliabilities, and 1."""
    quality = heard.reliability[..., None] * known.reliability[..., None, :]
    return torch.stack([heard.vectors @ known.vectors.mT, quality, torch.ones_like(quality)], -1)


def weighted(terms: Tensor, weights: tuple[float, ...]) -> Tensor:
    """Σ weight · term over the last axis."""
    return torch.stack([term * weight for term, weight in zip(terms.unbind(-1), weights, strict=True)]).sum(0)


def match_odds(heard: Prints, known: Prints) -> Tensor:
    """(..., heard, known): the log-likelihood ratio of one person to two."""
    return weighted(match_terms(heard, known), ANY_DAY)


def identity(heard: Prints, known: Prints) -> Tensor:
    """(..., heard, known): log-odds that a voice is this enrolled person rather than a stranger.

    Noise lowers all of a voice's cosines, and a shared room raises them. So where the bank is large enough to show what
    other people score, a name is judged by its lead over the runners-up.
    """
    terms, people = match_terms(heard, known), known.frames.shape[-1]
    prior = math.log((1 - STRANGERS) / STRANGERS / max(people, FEW))
    plain = weighted(terms, (ANY_DAY[0], ANY_DAY[1] - CAUTION, ANY_DAY[2] + prior))
    if people <= FEW:
        return plain
    rivals = terms[..., 0].topk(RIVALS + 1).values[..., 1:].mean(-1, keepdim=True)
    return plain.lerp(weighted(terms, LEAD) - LEAD[0] * rivals, _largeness(people))


def _largeness(people: int) -> float:
    """Of a bank: 0 up to `FEW`, and 1 from `MANY`."""
    return min(1, max(0, people - FEW) / (MANY - FEW))


def contested(odds: Tensor) -> Tensor:
    """`identity` (..., heard, known) of one microphone's voices: who is clearly one of them is seldom another too.

    This stands in for the runners-up that a small bank lacks. The doubt is bounded, since people do change seats.
    """
    best, most = odds.amax(-2, keepdim=True), SECOND_VOICE * (1 - _largeness(odds.shape[-1]))
    return odds - (best - odds - BEHIND).clamp(0, most) * (best > 0)


def name_chances(odds: Tensor) -> Tensor:
    """`identity` as probabilities (..., heard, known + 1); the last is that of a stranger."""
    return torch.nn.functional.pad(odds, (0, 1)).softmax(-1)


def turn_terms(share: float, seconds: float) -> tuple[float, float, float]:
    """What speaks for a turn: the log-odds of its frames' mean `share` in its voice, its log length, and 1."""
    return math.log((share + 0.01) / (1.01 - share)), math.log(min(max(seconds, 0.05), 8)), 1.0


def turn_confidence(share: float, seconds: float) -> float:
    """The chance that the voice which a turn was given to talks for most of it."""
    return 1 / (1 + math.exp(-sum(map(operator.mul, turn_terms(share, seconds), TURN))))
