"""The built-in embedder: a small x-vector beside two GMM-UBM supervectors, of all frequencies and of a telephone's."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.models.calibration import backend_file
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.speaker.embedder import in_batches
from gpuspk.models.speaker.frames import cepstra
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.models.speaker.ubm import NARROWBAND, load_ubm, shipped_ubm
from gpuspk.models.speaker.xvector import SIZE, XVector
from gpuspk.models.tdnn import relative_banks, shipped
from gpuspk.ops.filters import lacks_treble
from gpuspk.ops.tiles import product

XVECTOR = 0.6  # its length beside each supervector's 1, since its cosines spread more widely
BATCH_SECONDS = {"cpu": 32.0, "cuda": 2048.0}


class BuiltinEmbedder:
    """Speech with no treble gets zeros for its wideband supervector, and so meets all others by the rest."""

    name = BUILTIN

    def __init__(self, device: torch.device, ubm: str | None = None) -> None:
        """`ubm` is a mixture from `gpuspk train`, which stands in for the shipped one."""
        self._ubms = load_ubm(device, ubm), shipped_ubm(NARROWBAND, device)
        self._network, self._device = shipped(XVector(), "xvector", device), device
        self.scoring = replace(
            Scoring.load(self.name, device), joints=(SIZE, SIZE + self._ubms[0].mixture.means.numel())
        )
        self._backend = {key: part.to(device).float() for key, part in load_file(backend_file(self.name)).items()}
        self.key = f"{self.name} {self._ubms[0].key}"

    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        size = SIZE + sum(ubm.mixture.means.numel() for ubm in self._ubms)
        return in_batches(self._embed, waves, size, BATCH_SECONDS[self._device.type]).to(self._device)

    def _embed(self, waves: Tensor) -> Tensor:
        wide, narrow = (ubm.supervectors(ubm.sums(cepstra(waves, ubm.features))) for ubm in self._ubms)
        centred = normalize(self._network(relative_banks(waves))) - self._backend["mean"]
        xvectors = XVECTOR * normalize(product(centred, self._backend["whitening"]))
        return normalize(torch.cat([xvectors, wide * ~lacks_treble(waves)[:, None], narrow], 1))
