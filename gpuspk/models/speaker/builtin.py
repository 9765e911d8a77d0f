"""The built-in embedder: a small x-vector beside a GMM-UBM supervector."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.models.calibration import backend_file
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.speaker.embedder import in_batches
from gpuspk.models.speaker.frames import cepstra
from gpuspk.models.speaker.scoring import Scoring
from gpuspk.models.speaker.ubm import load_ubm
from gpuspk.models.speaker.xvector import SIZE, XVector
from gpuspk.models.tdnn import relative_banks, shipped
from gpuspk.ops.filters import lacks_treble
from gpuspk.ops.tiles import product
from gpuspk.settings.voice import FEATURES

XVECTOR = 0.5  # its length beside the supervector's 1, since its cosines spread more widely
BATCH_SECONDS = {"cpu": 32.0, "cuda": 2048.0}


class BuiltinEmbedder:
    """Speech with no treble gets zeros for its supervector, and so meets all others by its x-vector alone."""

    name = BUILTIN

    def __init__(self, device: torch.device, ubm: str | None = None) -> None:
        """`ubm` is a mixture from `gpuspk train`, which stands in for the shipped one."""
        self.scoring, self._device = Scoring.load(self.name, device), device
        self._ubm, self._network = load_ubm(device, ubm), shipped(XVector(), "xvector", device)
        self._backend = {key: part.to(device).float() for key, part in load_file(backend_file(self.name)).items()}
        self.key = f"{self.name} {self._ubm.key}"

    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        size = SIZE + self._ubm.mixture.means.numel()
        return in_batches(self._embed, waves, size, BATCH_SECONDS[self._device.type]).to(self._device)

    def _embed(self, waves: Tensor) -> Tensor:
        supervectors = self._ubm.supervectors(self._ubm.sums(cepstra(waves, FEATURES)))
        centred = normalize(self._network(relative_banks(waves))) - self._backend["mean"]
        xvectors = XVECTOR * normalize(product(centred, self._backend["whitening"]))
        return normalize(torch.cat([xvectors, supervectors * ~lacks_treble(waves)[:, None]], 1))
