"""Which segments are one voice: agglomerative clustering on calibrated odds.

Only the segments' Gram matrix is needed, which is small, so the many small steps run on the CPU.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gpuspk.models.calibration import EmbedderCalibration, weighted
from gpuspk.models.speaker.scoring import Voices, reliability
from gpuspk.ops.tiles import product

AT_ONCE = 512  # more are clustered half by half
AMPLE = 60.0  # seconds; less speech throws up fewer outliers, so a voice needs less of it, and local speakers help
FINER = 1.0  # log-odds by which the threshold rises at a time while there are too few voices
GLIMPSE = 0.5  # windows in which two clusters must meet for their local speakers to count by half
APART = 1e6  # log-odds against one person being the main voice of two channels


def merge_terms(gram: Tensor, seconds: Tensor, settled: float) -> Tensor:
    """(clusters, clusters, 3): the cosine, the product of the two reliabilities, and 1."""
    norms, sure = gram.diagonal().clamp_min(1e-12).sqrt(), reliability(seconds, settled)
    return torch.stack([gram / norms / norms[:, None], sure[:, None] * sure, torch.ones_like(gram)], -1)


class Links(NamedTuple):
    """What a segmenter's local speakers say of each two parts: (parts, parts), on the CPU. Both add up over parts."""

    met: Tensor  # the windows that hold both
    same: Tensor  # those in which they are one local speaker


def link_terms(links: Links, seconds: Tensor, settled: float) -> Tensor:
    """(clusters, clusters, 2): the windows' mean vote, and how unreliable the two embeddings are together."""
    sure = reliability(seconds, settled)
    return torch.stack([(2 * links.same - links.met) / (links.met + GLIMPSE), 1 - sure[:, None] * sure], -1)


@dataclass(frozen=True)
class Clustering:
    calibration: EmbedderCalibration
    threshold: float = 0.0  # log-odds that two clusters need to be merged
    fewest: int = 1
    most: int | None = None

    def __call__(self, parts: Voices, links: Links | None = None) -> Tensor:
        """The voice (parts) of each segment, or of each voice of a recording's pieces, from 0 and on the CPU."""
        count = len(parts.seconds)
        if count > AT_ONCE:
            loose, half = Clustering(self.calibration, self.threshold), count // 2
            first, second = loose(parts.at(slice(half))), loose(parts.at(slice(half, None)))
            labels = torch.cat([first, second + first.max() + 1])
            return self._cluster(parts.grouped(labels, int(labels.max()) + 1))[labels]
        return self._cluster(parts, links) if count else torch.zeros(0, dtype=torch.long)

    def around(self, parts: Voices, anchors: list[int]) -> Tensor:
        """The voice (parts) of each voice of separate channels. Two `anchors` are two people, unless `most` forbids."""
        pairs, labels = self._pairs(parts), torch.arange(len(parts.seconds))
        while anchors and labels.max() > 0:
            odds, fixed = pairs.odds(labels), labels[anchors]
            empty = pairs.seconds @ one_hot(labels).double() == 0
            odds[empty, fixed[0]] = torch.inf
            odds[fixed[:, None], fixed] = odds[fixed[:, None], fixed].clamp_max(0) - APART
            kept, leaving = divmod(int(odds.fill_diagonal_(-torch.inf).argmax()), len(odds))
            wanted = odds.max() > self.threshold and (len(odds) > self.fewest or empty.any())
            if not (wanted or (self.most and len(odds) > self.most)):
                break
            labels = _compact(labels.where(labels != leaving, kept))
        return labels

    def familiarity(self, parts: Voices) -> Tensor:
        """(parts): the seconds of all those that each would be merged with, on the CPU."""
        gram, seconds = product(parts.sums, parts.sums.T).cpu(), parts.seconds.cpu()
        terms = merge_terms(gram, seconds, self.calibration.settled)
        return (weighted(terms, self.calibration.merge) > self.threshold).float() @ seconds

    def _pairs(self, parts: Voices, links: Links | None = None) -> "Pairs":
        known = product(parts.sums, parts.sums.T).cpu().double(), parts.seconds.cpu().double(), self.calibration
        return _Linked(*known, links) if links else Pairs(*known)

    def _cluster(self, parts: Voices, links: Links | None = None) -> Tensor:
        pairs, alone = self._pairs(parts, links), torch.arange(len(parts.seconds))
        least = self.calibration.least * min(1, float(pairs.seconds.sum()) / AMPLE) ** self.calibration.growth
        threshold = self.threshold
        while True:
            labels = alone
            for _ in range(2):
                labels = pairs.reassigned(pairs.merged(labels, threshold), least, self.fewest)
            if labels.max() + 1 >= min(self.fewest, len(alone)):
                break
            threshold += FINER
        while self.most and labels.max() >= self.most:
            labels = pairs.merged_once(labels)
        return labels


@dataclass(frozen=True)
class Pairs:
    """What is known of each two parts. A clustering of them is `labels` (parts), from 0 and with no gaps."""

    gram: Tensor
    seconds: Tensor
    calibration: EmbedderCalibration

    def odds(self, labels: Tensor) -> Tensor:
        """(clusters, clusters) log-odds that two are one voice."""
        members = one_hot(labels).double()
        terms = merge_terms(members.T @ self.gram @ members, self.seconds @ members, self.calibration.settled)
        odds = weighted(terms, self.calibration.merge)
        return ((odds + odds.T) / 2).fill_diagonal_(-torch.inf)

    def merged(self, labels: Tensor, threshold: float) -> Tensor:
        """Join clusters that are each other's best match, for as long as any pass `threshold`."""
        while True:
            best, partner = self.odds(labels).max(1)
            own = torch.arange(len(best))
            if not (leaving := (partner[partner] == own) & (partner < own) & (best > threshold)).any():
                return labels
            labels = _compact(partner.where(leaving, own))[labels]

    def merged_once(self, labels: Tensor) -> Tensor:
        """Join the best pair, however poor."""
        odds = self.odds(labels)
        kept, leaving = divmod(int(odds.argmax()), len(odds))
        return _compact(labels.where(labels != leaving, kept))

    def reassigned(self, labels: Tensor, least: float, fewest: int) -> Tensor:
        """Give each part to the nearest cluster that has `least` seconds, or is among the `fewest` largest."""
        members = one_hot(labels).double()
        sizes, pull = self.seconds @ members, self.gram @ members
        kept = sizes >= min(least, float(sizes.topk(min(fewest, len(sizes))).values[-1]))
        scale = (members * pull).sum(0).clamp_min(1e-12).sqrt() * reliability(sizes, self.calibration.settled)
        nearest = (pull / scale).masked_fill(~kept, -torch.inf).argmax(1)
        return _compact(labels.where(sizes[labels] == self.seconds, nearest).where(kept[labels], nearest))


@dataclass(frozen=True)
class _Linked(Pairs):
    links: Links

    def odds(self, labels: Tensor) -> Tensor:
        members = one_hot(labels).double()
        links = Links(*(members.T @ own @ members for own in self.links))
        prior = weighted(link_terms(links, self.seconds @ members, self.calibration.settled), self.calibration.link)
        return super().odds(labels) + (prior + prior.T) / 2


def _compact(labels: Tensor) -> Tensor:
    return labels.unique(return_inverse=True)[1]
