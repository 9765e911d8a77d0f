"""The first stage: when someone talks, and how many at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.memory import shrunk
from gpuspk.models.calibration import SegmenterCalibration
from gpuspk.ops.precision import exact_float32
from gpuspk.ops.threads import each

STEP = RATE // 20  # samples per frame of a segmentation


class Segmentation(NamedTuple):
    """Of one wave. Frame i spans the samples from i · STEP."""

    speech: Tensor  # (frames, opinions): log-odds that someone talks; segments are cut by the first opinion
    overlap: Tensor  # (frames, opinions): log-odds that two people do
    local: Tensor | None = None  # (windows, frames, speakers): who talks in each half-overlapping window, from 0 to 1


class Segmenter(Protocol):
    """Finds speech and overlap, and perhaps tells the speakers of a few seconds apart."""

    name: str
    calibration: SegmenterCalibration

    def __call__(self, waves: Sequence[Tensor]) -> list[Segmentation]:
        """Segment each of `waves`, which are a whole number of frames long, and at least one, at 16 kHz."""


def frame_total(samples: int) -> int:
    return -(-samples // STEP)


def over_windows(work: Callable[[Tensor], Tensor], windows: Sequence[Tensor], batch: Mapping[str, int]) -> list[Tensor]:
    """`work` on the (windows, samples) of each wave, in batches across waves of the size for their kind of device."""
    rows, device = [row for own in windows for row in own], windows[0].device
    size = shrunk(batch[device.type], device)
    batches = [rows[at : at + size] for at in range(0, len(rows), size)]
    with exact_float32(device):
        return [*torch.cat(each(lambda some: work(torch.stack(some)), batches, device)).split([*map(len, windows)])]
