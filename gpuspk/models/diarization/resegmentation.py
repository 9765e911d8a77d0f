"""Who talks in each frame, once the voices are known.

Segments are coarse, and leave out overlap and short turns. So three witnesses are weighed for each frame and voice: the
segments' embeddings, the segmenter's local speakers, and cheap features that are fitted to this one recording.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.calibration import SegmenterCalibration, weighted
from gpuspk.models.diarization.segments import solo_chance
from gpuspk.models.segmentation.segmenter import Segmentation
from gpuspk.ops.sliding import crossfade, half_overlapping, smooth
from gpuspk.ops.tiles import product

BLOCK = 20  # frames that may share a word, and so do not vouch for one another
TRUST = 30.0  # frames at which a voice's own speech counts as much as the recording's mean
UNSURE = 2.0  # frames at which a local speaker is half explained by its segments
FLOOR = 0.02  # of a chance whose logarithm is a term
SUREST = 6.0  # log-odds beyond which an opinion says no more


def resegment(segmentation: Segmentation, shares: Tensor, calibration: SegmenterCalibration) -> tuple[Tensor, Tensor]:
    """The log-odds that at least one and that two people talk (frames, 2), and each voice's chance (frames, voices).

    `shares` (frames, voices) is the chance of each voice in the frames of segments, and 0 in the others.
    """
    chances = weighted(voice_terms(segmentation, shares), calibration.voice).softmax(1)
    speech = weighted(speech_terms(segmentation), calibration.speech)
    overlap = weighted(overlap_terms(segmentation, chances), calibration.overlap)
    return torch.stack([speech, overlap.minimum(speech)], 1), chances


def voice_terms(segmentation: Segmentation, shares: Tensor) -> Tensor:
    """(frames, voices, terms): the segments here and around; the features, sharp and smooth; any local speakers."""
    scores = _feature_scores(segmentation, shares)
    terms = [smooth(shares, 1), (smooth(shares, 30) + FLOOR).log(), smooth(scores, 1), smooth(scores, 3)]
    if segmentation.local is not None:
        terms.append((_through_local_speakers(segmentation.local, shares) + FLOOR).log())
    return torch.stack(terms, -1)


def speech_terms(segmentation: Segmentation) -> Tensor:
    """(frames, terms): each opinion, and 1."""
    return pad(segmentation.speech.clamp(-SUREST, SUREST), (0, 1), value=1.0)


def overlap_terms(segmentation: Segmentation, chances: Tensor) -> Tensor:
    """(frames, terms): each opinion, how near the second voice comes to the first, and 1."""
    second = pad(chances, (0, 1)).topk(2).values[:, 1:]
    terms = [segmentation.overlap.clamp(-SUREST, SUREST), smooth((second + FLOOR).log(), 2)]
    return pad(torch.cat(terms, 1), (0, 1), value=1.0)


def _through_local_speakers(local: Tensor, shares: Tensor) -> Tensor:
    """(frames, voices): a local speaker is whoever its segments are, also where it talks over another."""
    whose = product(local.mT, half_overlapping(shares, local.shape[1]))
    return crossfade(product(local, whose / (whose.sum(2, keepdim=True) + UNSURE)))[: len(shares)]


def _feature_scores(segmentation: Segmentation, shares: Tensor) -> Tensor:
    """(frames, voices): the log-likelihood of each voice by the features, x·m - |m|² / 2 for the voice's mean m.

    The mean is taken without the frame's own block, so that a wrong label cannot confirm itself. The scale is that of
    a linear discriminant on this recording: where the features do not tell its voices apart, they are not heard.
    """
    frames, voices = shares.shape

    def blocks(values: Tensor) -> Tensor:
        return pad(values, (0, 0, 0, -frames % BLOCK)).unflatten(0, (-1, BLOCK))

    solo, weights = solo_chance(segmentation)[:, None], blocks(shares)
    features = blocks(segmentation.features).sub_(product(solo.T, segmentation.features) / solo.sum().clamp_min(1))
    totals = product(weights.flatten(0, 1).T, features.flatten(0, 1))
    pull = product(features, totals.T) - product(product(features, features.mT), weights)
    others = weights.sum((0, 1)) - weights.sum(1, keepdim=True)
    power = (pull * weights).sum((0, 1)).relu() / (others * weights).sum((0, 1)).clamp_min(1)
    scores = ((pull - others * power / 2) / (others + TRUST)).flatten(0, 1)[:frames]
    scores = scores * segmentation.speech[:, :1].sigmoid()

    mass = shares.sum().clamp_min(1)
    own = (scores * shares).sum() / mass
    rivals = (scores * (shares.sum(1, keepdim=True) - shares)).sum() / (mass * max(voices - 1, 1))
    return scores * ((own - rivals).relu() / (((scores - own).square() * shares).sum() / mass).clamp_min(1e-12))
