"""The pretrained embedder: CAM++, with the directions shrunk in which rooms, noise and telephone lines move it."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize, pad

from gpuspk.models.calibration import backend_file
from gpuspk.models.pretrained import CAMPPLUS, model_file
from gpuspk.models.speaker.campplus import CamPlusPlus
from gpuspk.models.speaker.embedder import in_batches
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.ops.fbank import HOP, SIZE, fbank
from gpuspk.ops.precision import quick_dtype
from gpuspk.ops.tiles import product

BATCH_SECONDS = {"cpu": 16.0, "cuda": 1024.0}


class CamPlusPlusEmbedder:
    name = key = CAMPPLUS.name

    def __init__(self, device: torch.device, wccn: Tensor | None = None) -> None:
        """`wccn` (192, 192) stands in for the shipped within-class covariance normalisation."""
        self.scoring = Scoring.load(self.name, device)
        self._wccn = (load_file(backend_file(self.name))["wccn"] if wccn is None else wccn).to(device, torch.float32)
        self._network = CamPlusPlus.load(model_file(CAMPPLUS)).to(device, quick_dtype(device))

    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        device = self._wccn.device
        raw = in_batches(self._embed, waves, len(self._wccn), BATCH_SECONDS[device.type]).to(device)
        return normalize(product(raw, self._wccn))

    def _embed(self, waves: Tensor) -> Tensor:
        # At one level, far above the floor of the filter banks.
        waves = normalize(waves, eps=1e-20) * (1000 * waves.shape[1] ** 0.5)
        banks = fbank(pad(waves, (0, SIZE - HOP), "reflect"))
        return self._network(banks.sub_(banks.mean(1, keepdim=True)))
