"""Audio that a Python caller holds in memory, as `(samples, rate)`."""

from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from torch import Tensor

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.audio.decoders import Note, Track

Samples = tuple[np.ndarray | Tensor, int]
NAME = Path("audio")  # what messages and results call it


def is_samples(given: Any) -> TypeGuard[Samples]:
    return isinstance(given, tuple) and any(isinstance(part, np.ndarray | Tensor) for part in given)


def memory_track(given: Samples) -> Track:
    """Of (n,), (channels, n) or (n, channels): the shorter axis is the channels. Integers span their type's range."""
    if len(given) != 2 or not isinstance(given[1], Real):
        raise UserError("Audio in memory is a pair (samples, rate), in that order, with the rate in hertz.")
    (samples, rate), (low, high) = given, limits.SAMPLE_RATES
    if not low <= rate <= high or rate % 1:
        raise UserError(f"The audio has a rate of {rate} Hz; whole numbers from {low:,} to {high:,} are taken.")
    if isinstance(samples, Tensor):
        samples = (samples.float() if samples.is_floating_point() else samples).numpy(force=True)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise UserError(f"The samples are {samples.dtype} of shape {samples.shape}. Give real (n,) or (channels, n).")
    if samples.dtype.kind != "f" and samples.itemsize == 8:
        raise UserError(f"The samples are {samples.dtype}, whose full scale is unknown. Give floats, int16 or int32.")
    data = np.atleast_2d(samples)
    data = data.T if 0 < data.shape[1] < len(data) or not len(data) else data
    floats = data.dtype.kind == "f"
    scale = 1 if floats else 2.0 ** (8 * data.itemsize - 1)

    def chunks(size: int, note: Note) -> Iterator[np.ndarray]:
        for start in range(0, data.shape[1], size):
            chunk = data[:, start : start + size].astype(np.float32, order="C")
            yield chunk if floats else chunk / np.float32(scale) - (data.dtype.kind == "u")

    return Track(NAME, int(rate), len(data), data.shape[1] / rate, chunks, floats)
