"""Which of the voices that were heard in some directions, at some times, are one person's."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gpuspk.models.diarization.clustering import Clustering, Pairs
from gpuspk.models.speaker.scoring import Voices
from gpuspk.ops.tiles import product

SAME_SEAT, OTHER_SEAT = 1.0, -3.0  # log-odds added to those that two voices are one
SURE = 2.0  # log-odds
NEAR = 0.3  # `separation` at which a seat is as much the same as another
DISTINCT = 0.2  # the nearness below which one talker is not heard at both seats: 26° round a ring
AT_ONCE = 10.0  # log-odds against one person, if one voice only ever talks over the other
RIVALS, VETO = 0.45, 1e3  # with a larger share of such talk, from distinct seats, two beams only sound alike by leaking
ECHO, ECHO_SECONDS = 0.9, 8.0  # unless they have this cosine over so much of it: then one is the other, off a wall


@dataclass(frozen=True)
class _Seated(Pairs):
    near: Tensor  # (parts, parts), from 0 to 1
    shared: Tensor  # (parts, parts): seconds in which both talk; on the diagonal, in which each does

    def odds(self, labels: Tensor) -> Tensor:
        members = one_hot(labels).double()
        weights = members * self.shared.diagonal()[:, None]
        seconds = weights.sum(0)
        near = (weights.T @ self.near @ weights) / seconds / seconds[:, None]
        both, gram = members.T @ self.shared @ members, members.T @ self.gram @ members
        norms = gram.diagonal().clamp_min(1e-12).sqrt()
        echo = (gram / norms / norms[:, None] > ECHO) & (both > ECHO_SECONDS)
        shared = (both / seconds.minimum(seconds[:, None]).add(1)).clamp_max(1) * ~echo
        prior = OTHER_SEAT + (SAME_SEAT - OTHER_SEAT) * near - AT_ONCE * shared * (1 - near) ** 2
        prior -= VETO * ((shared > RIVALS) & (near < DISTINCT))
        return super().odds(labels) + (prior + prior.T) / 2


def is_one_voice(clustering: Clustering, parts: Voices) -> bool:
    """Whether they all merge, with `SURE` to spare."""
    pairs = Pairs(*_gram(parts), clustering.calibration)
    return not pairs.merged(torch.arange(len(parts.seconds)), clustering.threshold + SURE).any()


def _gram(parts: Voices) -> tuple[Tensor, Tensor]:
    return product(parts.sums, parts.sums.T).cpu().double(), parts.seconds.cpu().double()


def link_voices(clustering: Clustering, parts: Voices, apart: Tensor, shared: Tensor) -> Tensor:
    """The person (parts) of each, from 0 and on the CPU.

    Args:
        apart: (parts, parts), the `separation` of their directions.
        shared: (parts, parts), the seconds in which both talk.
    """
    gram, seconds = _gram(parts)
    pairs = _Seated(gram, seconds, clustering.calibration, 0.5 ** (apart.double() / NEAR) ** 2, shared.double())
    threshold, alone = clustering.threshold, torch.arange(len(gram))
    while (labels := pairs.merged(alone, threshold)).max() + 1 < min(clustering.fewest, len(gram)):
        threshold += 1
    while clustering.most and labels.max() >= clustering.most:
        labels = pairs.merged_once(labels)
    return labels
