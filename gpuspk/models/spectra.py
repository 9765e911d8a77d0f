"""The STFT and its inverse, block by block. Frame k is centred on sample k * hop."""

import torch
from torch import Tensor

from gpuspk.ops.stft import frame_spectra, overlap_add, pieces, sine_window
from gpuspk.ops.tiles import tile_rows


class Analysis:
    """Samples in, a whole number of hops at a time, and a frame out for each hop."""

    def __init__(self, size: int, channels: int, device: torch.device | None = None) -> None:
        self.window, self._hop = sine_window(size, device), size // 2
        self._last = self.window.new_zeros(channels, self._hop)

    def push(self, samples: Tensor) -> Tensor:
        """(channels, frames * hop) -> (channels, frames, bins)."""
        return frame_spectra(self._joined(samples), self.window)

    def push_groups(self, samples: Tensor, length: int) -> Tensor:
        """(channels, groups * length) -> (groups, bins, channels, length / hop)."""
        groups = self._joined(samples).unfold(1, length + self._hop, length).transpose(0, 1)
        tiles = groups.split(max(1, tile_rows(1, samples.device) // (2 * len(samples) * length)))
        return torch.cat([frame_spectra(tile, self.window).permute(0, 3, 2, 1) for tile in tiles]).mT

    def _joined(self, samples: Tensor) -> Tensor:
        joined = torch.cat([self._last, samples], 1)
        self._last = joined[:, -self._hop :].clone()
        return joined


class Synthesis:
    """Spectra in, samples out: from time 0 up to the centre of the newest frame, so one hop behind `Analysis`."""

    def __init__(self, size: int, device: torch.device | None = None) -> None:
        self.window = sine_window(size, device)
        self._last: Tensor | None = None

    def push(self, spectra: Tensor) -> Tensor:
        """(bins, channels, frames) -> (channels, frames * hop), less one hop the first time."""
        if not spectra.shape[-1]:
            return self.window.new_zeros(spectra.shape[1], 0)
        joined = pieces(spectra) if self._last is None else torch.cat([self._last, pieces(spectra)], 1)
        self._last = joined[:, -1:].clone()
        return overlap_add(joined, self.window)
