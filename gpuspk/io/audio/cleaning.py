"""Repairs to streams of (channels, n) chunks. Sound audio passes through bit for bit."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuspk.io.audio.decoders import Note

Chunks = Iterator[np.ndarray]
LOUDEST = 8.0  # times full scale: above it a float sample is damage
LEAST_OFFSET, OFFSET_SHARE = 1e-4, 0.1  # an offset is evident above this, and above this share of the deviation
SAME_SOUND = 0.4  # channels that correlate more strongly carry one sound, so their signs must agree


def repair_floats(chunks: Iterable[np.ndarray], note: Note) -> Chunks:
    """Silence NaN and wild samples, and scale floats that were saved on the scale of 16-bit integers."""
    gain = 1.0
    for chunk in chunks:
        if gain != 1 or not max(chunk.max(), -chunk.min()) <= LOUDEST:
            size = np.abs(chunk)
            if ((size > LOUDEST) & (size <= 2**15)).mean() > 0.1:
                gain = 2.0**-15
            if (broken := ~(size <= LOUDEST / gain)).any():
                note("some of its samples are NaN or far out of range, and count as silence.")
            chunk = np.where(broken, 0, chunk) * np.float32(gain)
        yield chunk


def remove_offset(chunks: Iterable[np.ndarray], rate: int) -> Chunks:
    """Subtract each channel's DC offset, measured anew only when a chunk's mean evidently departs from it."""
    offset = np.zeros(1, np.float32)
    for chunk in chunks:
        if chunk.shape[1] >= rate // 2:
            mean = np.einsum("cn->c", chunk) / chunk.shape[1]
            if (np.abs(mean - offset) > LEAST_OFFSET).any():
                variance = np.einsum("cn,cn->c", chunk, chunk) / chunk.shape[1] - mean**2
                evident = (mean - offset) ** 2 > np.maximum(LEAST_OFFSET**2, OFFSET_SHARE**2 * variance)
                if evident.any():  # dropouts are zeros, and say nothing of the offset
                    mean *= chunk.shape[1] / np.count_nonzero(chunk, axis=1).clip(min=1)
                    offset = np.where(evident, mean, offset)
        yield chunk - offset[:, None] if offset.any() else chunk


def mix_down(chunks: Iterable[np.ndarray]) -> Chunks:
    """One channel from many, losing no voice: channel c has the weight ±1 / Σⱼ r²(c, j).

    r is the correlation so far. So copies are averaged, different sounds are added, a silent channel changes
    nothing, and one that is the inverse of an earlier one is turned over.
    """
    products = np.zeros(1)
    for chunk in chunks:
        if len(chunk) > 1:
            some = np.ascontiguousarray(chunk[:, ::7])
            products = products + some @ some.T
            scale = np.sqrt(products.diagonal()) + 1e-20
            correlation = products / scale / scale[:, None]
            np.fill_diagonal(correlation, 1)
            leader = (np.abs(correlation) > SAME_SOUND).argmax(1)
            weights = np.sign(correlation[np.arange(len(chunk)), leader]) / np.square(correlation).sum(1)
            chunk = (weights.astype(np.float32) @ chunk)[None]
        yield chunk
