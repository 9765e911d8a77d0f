"""Whether two people talk at once in the last moments of a stream, by the network of a segmenter.

The segmenters themselves look many seconds ahead. Here their networks hear a short window that ends now.
"""

from functools import cache

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.models.pretrained import BUILTIN, SEGMENTATION, model_file
from gpuspk.models.segmentation.frames import FrameNetwork
from gpuspk.models.segmentation.powerset import SUREST
from gpuspk.models.segmentation.pyannet import POWERSET, PyanNet
from gpuspk.models.segmentation.vad import TICK
from gpuspk.models.tdnn import relative_banks, shipped
from gpuspk.ops.precision import exact_float32


class OverlapDetector:
    """Waves (batch, `window` samples) to the log-odds of overlap (batch, window / TICK)."""

    name: str
    window: int

    def __call__(self, waves: Tensor) -> Tensor:
        with exact_float32(waves.device):
            chances = torch.nn.functional.adaptive_avg_pool1d(self._chances(waves), self.window // TICK)
        return chances.logit(SUREST)

    def _chances(self, waves: Tensor) -> Tensor:
        raise NotImplementedError


class _Builtin(OverlapDetector):
    name, window = BUILTIN, 3 * RATE // 2

    def __init__(self, device: torch.device) -> None:
        self._network = shipped(FrameNetwork(), "segmenter", device)

    def _chances(self, waves: Tensor) -> Tensor:
        return self._network(relative_banks(waves))[0][..., 1].sigmoid()


class _Powerset(OverlapDetector):
    name, window = SEGMENTATION.name, 3 * RATE

    def __init__(self, device: torch.device) -> None:
        self._network = PyanNet.load(model_file(SEGMENTATION)).to(device)
        self._two = torch.tensor([float(len(own) > 1) for own in POWERSET], device=device)

    def _chances(self, waves: Tensor) -> Tensor:
        return self._network(torch.nn.functional.normalize(waves, eps=1e-20) * self.window**0.5).exp_() @ self._two


@cache
def overlap_detector(segmenter: str, device: torch.device) -> OverlapDetector:
    """That of the segmenter of this name, or the built-in one if it has none."""
    return (_Powerset if segmenter == SEGMENTATION.name else _Builtin)(device)
