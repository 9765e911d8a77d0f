"""The wideband and the narrowband UBM as one, so that a talker can be followed with or without treble."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.models.speaker.frames import cepstra
from gpuspk.models.speaker.ubm import NARROWBAND, Ubm, load_ubm, shipped_ubm
from gpuspk.ops.filters import lacks_treble


class BothBands:
    """Its sums are those of the two, one after the other. The cosine of its vectors is the mean of theirs."""

    def __init__(self, device: torch.device, path: str | None = None) -> None:
        """`path` is a mixture from `gpuspk train`, which stands in for the wideband one."""
        self.wide, self.narrow = load_ubm(device, path), shipped_ubm(NARROWBAND, device)

    def sums(self, waves: Tensor, weights: Tensor | None = None) -> Tensor:
        """Waves (batch, samples), and how much each 10 ms counts (batch, frames), to sums.

        A wave with no treble adds nothing to the wideband ones, in which all who share a line would sound alike.
        """
        wide, narrow = (ubm.sums(cepstra(waves, ubm.features), weights) for ubm in (self.wide, self.narrow))
        return torch.cat([wide * ~lacks_treble(waves)[:, None, None], narrow], -2)

    def silence(self, count: int) -> Tensor:
        return torch.cat([self.wide.silence(count), self.narrow.silence(count)], -2)

    def supervectors(self, sums: Tensor) -> Tensor:
        return self._joined(Ubm.supervectors, sums)

    def directions(self, sums: Tensor) -> Tensor:
        return self._joined(Ubm.directions, sums)

    def _joined(self, vectors: Callable[[Ubm, Tensor], Tensor], sums: Tensor) -> Tensor:
        wide, narrow = sums.tensor_split([len(self.wide.mixture.means)], -2)
        return normalize(torch.cat([vectors(self.wide, wide), vectors(self.narrow, narrow)], -1), dim=-1)
