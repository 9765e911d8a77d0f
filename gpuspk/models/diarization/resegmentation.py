"""Who talks in each frame, once the voices are known.

Segments are coarse, and leave out overlap and short turns. So three witnesses are weighed for each frame and voice: the
segments' embeddings, the segmenter's local speakers, and a discriminant that is fitted to this one recording.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.models.calibration import SegmenterCalibration, weighted
from gpuspk.models.diarization.discriminant import voice_scores
from gpuspk.models.segmentation.segmenter import Segmentation
from gpuspk.ops.sliding import crossfade, half_overlapping, smooth
from gpuspk.ops.tiles import product

UNSURE = 2.0  # frames at which a local speaker is half explained by its segments
FLOOR = 0.02  # of a chance whose logarithm is a term
SUREST = 6.0  # log-odds beyond which an opinion says no more


def resegment(
    segmentation: Segmentation, spectra: Tensor, shares: Tensor, calibration: SegmenterCalibration
) -> tuple[Tensor, Tensor]:
    """The log-odds that at least one and that two people talk (frames, 2), and each voice's chance (frames, voices).

    `shares` (frames, voices) is the chance of each voice in the frames of segments, and 0 in the others.
    """
    chances = weighted(voice_terms(segmentation, spectra, shares), calibration.voice).softmax(1)
    speech = weighted(speech_terms(segmentation), calibration.speech)
    overlap = weighted(overlap_terms(segmentation, chances), calibration.overlap)
    return torch.stack([speech, overlap.minimum(speech)], 1), chances


def voice_terms(segmentation: Segmentation, spectra: Tensor, shares: Tensor) -> Tensor:
    """(frames, voices, terms): the segments here and around; the discriminant, sharp and smooth; any local speakers."""
    scores = voice_scores(spectra, shares) * segmentation.speech[:, :1].sigmoid()
    terms = [smooth(shares, 1), (smooth(shares, 30) + FLOOR).log(), smooth(scores, 2), smooth(scores, 6)]
    if segmentation.local is not None:
        terms.append((_through_local_speakers(segmentation.local, shares) + FLOOR).log())
    return torch.stack(terms, -1)


def speech_terms(segmentation: Segmentation) -> Tensor:
    """(frames, terms): each opinion, and 1."""
    return pad(_trusted(segmentation.speech), (0, 1), value=1.0)


def overlap_terms(segmentation: Segmentation, chances: Tensor) -> Tensor:
    """(frames, terms): each opinion, how near the second voice comes to the first, and 1."""
    second = pad(chances, (0, 1)).topk(2).values[:, 1:]
    terms = [_trusted(segmentation.overlap), smooth((second + FLOOR).log(), 2)]
    return pad(torch.cat(terms, 1), (0, 1), value=1.0)


def _trusted(opinions: Tensor) -> Tensor:
    """Log-odds (frames, opinions), each scaled by how much of the first one it explains in this recording (r²).

    A network that was trained in simulation can be confidently wrong in a real room, and is then not heard.
    """
    opinions = opinions.clamp(-SUREST, SUREST)
    chances = opinions.sigmoid()
    chances = chances - chances.mean(0)
    powers = chances.square().mean(0)
    explained = (chances[:, :1] * chances[:, 1:]).mean(0).relu().square() / (powers[0] * powers[1:] + 1e-6)
    return opinions * pad(explained, (1, 0), value=1.0)


def _through_local_speakers(local: Tensor, shares: Tensor) -> Tensor:
    """(frames, voices): a local speaker is whoever its segments are, also where it talks over another."""
    whose = product(local.mT, half_overlapping(shares, local.shape[1]))
    return crossfade(product(local, whose / (whose.sum(2, keepdim=True) + UNSURE)))[: len(shares)]
