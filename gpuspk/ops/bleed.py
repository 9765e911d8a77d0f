"""Predict the power that a microphone picks up from the others, by a non-negative filter in each band.

The filter takes in the room's decay and a line's echo. It is fitted under the Itakura-Saito divergence, by the
multiplicative updates of Févotte, Bertin and Durrieu (2009), so that faint frames count as much as loud ones.
"""

import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

LATE, EARLY = 16, 8  # frames by which bleed may follow its source, and precede it if the files are not in step
FITTED, UPDATES = 2000, 15  # the most frames that a fit looks at, and its steps


def fit_bleed(sources: Tensor, heard: Tensor, noise: Tensor, quiet: Tensor, filters: Tensor | None = None) -> Tensor:
    """The filters (bands, sources, lags), from the frames in which the microphone has no sound of its own.

    Args:
        sources: (bands, sources, frames), the others' power.
        heard: (bands, frames), its own.
        noise: (bands, 1), above 0.
        quiet: (frames).
        filters: an earlier fit to go on from.
    """
    frames = quiet.nonzero()[:, 0]
    frames = frames[:: len(frames) // FITTED + 1]
    past = pad(sources, (LATE, EARLY)).unfold(2, LATE + EARLY + 1, 1)[:, :, frames].transpose(2, 3)
    terms, wanted = past.flatten(1, 2), heard[:, None, frames]
    weights = past.new_full(past.shape[:3], 1e-3) if filters is None else filters
    weights = weights.flatten(1)[:, None]
    for _ in range(UPDATES):
        inverse = (weights @ terms + noise[..., None]).reciprocal_()
        up, down = (torch.cat([wanted * inverse.square(), inverse], 1) @ terms.mT).split(1, 1)
        weights = (weights * up / down.clamp_min(1e-20)).clamp_min_(1e-12)
    return weights.view(past.shape[:3])


def bleed(sources: Tensor, filters: Tensor) -> Tensor:
    """(bands, frames)."""
    return conv1d(pad(sources, (LATE, EARLY)).flatten(0, 1), filters, groups=len(filters))
