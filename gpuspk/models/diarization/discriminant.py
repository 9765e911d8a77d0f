"""A linear discriminant of one recording's voices, on the fine spectrum of each frame.

The path from a seat to the microphone leaves a pattern of narrow peaks and dips on all that is said there. It is the
same in a single syllable, and under another talker, where an embedding has too little to go on.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from gpuspk.models.diarization.segments import solo_chance
from gpuspk.models.segmentation.segmenter import STEP, Segmentation
from gpuspk.ops.stft import frame_spectra, power
from gpuspk.ops.tiles import product

SIZE, BINS = 2048, slice(8, 520)  # samples of a frame's window, and its bins from 60 Hz to 4 kHz
TILE = 128  # frames whose spectra fit the cache
SHRINKAGE = 1.0  # of the covariance, in units of its mean variance
BLOCK = 20  # frames that may share a word, and so do not vouch for one another
TRUST = 30.0  # frames at which a voice's own speech counts as much as the recording's mean


def whitened_spectra(wave: Tensor, segmentation: Segmentation) -> Tensor:
    """(frames, bins) of unit length: log spectra, with the mean and covariance of the solo speech taken out."""
    window = torch.hann_window(SIZE, device=wave.device)
    frames = pad(wave, ((SIZE - STEP) // 2,) * 2).unfold(0, SIZE, STEP)
    tiles = frames.split(TILE if wave.is_cpu else len(frames))
    powers = torch.cat([power(frame_spectra(tile, window)[:, 0, BINS]) for tile in tiles])
    logs = powers.add_(1e-10 * powers.mean() + 1e-30).log_()
    logs -= logs.mean(1, keepdim=True)
    solo = solo_chance(segmentation)[:, None]
    weights = solo / solo.sum().clamp_min(1)
    logs -= product(weights.T, logs)
    covariance = product((weights * logs).T, logs)
    covariance.diagonal().add_(SHRINKAGE * covariance.diagonal().mean() + 1e-6)
    factor = torch.linalg.cholesky_ex(covariance).L
    return normalize(torch.linalg.solve_triangular(factor.T, logs, upper=True, left=False))


def voice_scores(features: Tensor, shares: Tensor) -> Tensor:
    """(frames, voices): the log-likelihood of each voice, x·m - |m|² / 2 for its mean m of `features` under `shares`.

    The mean is taken without the frame's own block, so that a wrong label cannot confirm itself. The scale is fitted to
    this recording: where the features do not tell its voices apart, as when people move, they are not heard.
    """
    frames, voices = shares.shape
    features, weights = (pad(own, (0, 0, 0, -frames % BLOCK)).unflatten(0, (-1, BLOCK)) for own in (features, shares))
    totals = product(weights.flatten(0, 1).T, features.flatten(0, 1))
    pull = product(features, totals.T) - product(product(features, features.mT), weights)
    others = weights.sum((0, 1)) - weights.sum(1, keepdim=True)
    length = (pull * weights).sum((0, 1)).relu() / (others * weights).sum((0, 1)).clamp_min(1)
    scores = ((pull - others * length / 2) / (others + TRUST)).flatten(0, 1)[:frames]

    mass = shares.sum().clamp_min(1)
    own = (scores * shares).sum() / mass
    rivals = (scores * (shares.sum(1, keepdim=True) - shares)).sum() / (mass * max(voices - 1, 1))
    return scores * ((own - rivals).relu() / (((scores - own).square() * shares).sum() / mass).clamp_min(1e-12))
