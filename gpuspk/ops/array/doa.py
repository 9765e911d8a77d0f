"""Directions of arrival of several talkers at once.

SRP-PHAT sums all bins before it looks for a peak, and on a small array two talkers then make one. But speech is sparse:
a bin in which a sound begins mostly holds one talker's direct path. So each such bin finds its own direction, by the
adaptive cosine estimator (Kraut and Scharf, 1999) against diffuse echo, and the bins vote.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.ops.array import spatial
from gpuspk.ops.array.beamform import steering
from gpuspk.ops.stft import power

BAND = slice(5, 40)  # groups: 500 to 4000 Hz. A telephone has no more, and microphones 4 cm apart alias above it
KEPT = 6  # snapshots of each chunk and group
RINGS = ((0, 90), (30, 80), (47, 60), (63, 40), (80, 12), (-30, 80))  # degrees of elevation; how many directions
ALIKE = 0.02  # directions that `separation` puts nearer than this are one
SOURCES = 3  # in a chunk
SHARP, BLUNT = 2.0, 0.5  # how quickly a bin's vote falls off round its direction; and its claim to be explained


class Onsets(NamedTuple):
    """The bins of each chunk that tell most of where sound comes from."""

    vectors: Tensor  # (chunks, groups of BAND, mics, KEPT)
    weights: Tensor  # (chunks, groups of BAND, KEPT), from 0 to 1


def separation(first: Tensor, second: Tensor, microphones: Tensor) -> Tensor:
    """How far apart an array hears unit vectors (a, 3) and (b, 3): (a, b). For a ring, in radians along the horizon."""
    _, widths, axes = torch.linalg.svd(microphones - microphones.mean(0), full_matrices=False)
    scaled = axes.T * widths / widths[0]
    return torch.cdist(first @ scaled, second @ scaled, compute_mode="donot_use_mm_for_euclid_dist")


def direction_grid(microphones: Tensor) -> Tensor:
    """(directions, 3) unit vectors, less those that the array cannot tell from an earlier one: a line's other side."""
    elevation = torch.cat([torch.full((count,), math.radians(degrees)) for degrees, count in RINGS])
    azimuth = torch.cat([torch.arange(count) * (2 * math.pi / count) for _, count in RINGS])
    grid = torch.stack([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], 1)
    grid = grid.to(microphones)
    return grid[~(separation(grid, grid, microphones) < ALIKE).tril(-1).any(1)]


def whitened_steering(places: Tensor, microphones: Tensor) -> tuple[Tensor, Tensor]:
    """W = (Γ + λI)^-½, (groups, mics, mics); and Wa at unit length for `places` (n, 3), (groups, n, mics)."""
    frequencies = spatial.group_frequencies(microphones.device)[BAND]
    values, axes = torch.linalg.eigh(spatial.diffuse(microphones, frequencies))
    whitening = ((axes * (values[:, None] + spatial.LOADING).rsqrt()) @ axes.mT).cfloat()
    vectors = steering(places, microphones, frequencies) @ whitening
    return whitening, vectors * power(vectors).sum(2, keepdim=True).rsqrt()


def strongest(onsets: Onsets, whitening: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Each chunk's strongest directions, as indices into `vectors`, and their votes: both (chunks, SOURCES).

    The bins that one direction explains, its aliases' among them, have no vote for the next.
    """
    z = (whitening @ onsets.vectors).permute(1, 0, 3, 2)
    z = z * power(z).sum(3, keepdim=True).clamp_min(1e-12).rsqrt()
    cosines = power(z.flatten(1, 2) @ vectors.mH).unflatten(1, z.shape[1:3]).transpose(0, 1).flatten(1, 2)
    best = cosines.amax(2, keepdim=True)
    behind = cosines.sub_(best).div_(1.05 - best)
    weights, ballots = (onsets.weights.flatten(1)[..., None] * best.square()).square(), (SHARP * behind).exp_()
    found = []
    for _ in range(SOURCES):
        found.append(top := (weights.mT @ ballots)[:, 0].max(1))
        weights = weights * -(BLUNT * behind.take_along_dim(top.indices[:, None, None], 2)).expm1()
    votes, directions = (torch.stack(part, 1) for part in zip(*found, strict=True))
    return directions, votes / weights.shape[1]
