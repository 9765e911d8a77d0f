"""The array paper's audio streams: one per person at one array, steered anew for every decision frame."""

import torch
from torch import Tensor

from gpuspk.constants import FRAME, RATE
from gpuspk.models.spectra import Analysis, Synthesis
from gpuspk.ops.array.beamform import beamform, delay_and_sum, lcmv, steering

SIZE = 640  # samples per STFT frame: 25 hops make a decision frame
LENGTH = round(FRAME * RATE)  # samples per decision frame


class Beams:
    """Delay-and-sum beams, or LCMV beams if the noise's `precision` (bins, mics, mics) is given."""

    def __init__(self, microphones: Tensor, precision: Tensor | None = None) -> None:
        self.microphones, self.precision = microphones, precision
        self._frequencies = torch.fft.rfftfreq(SIZE, 1 / RATE, device=microphones.device)
        self._analysis = Analysis(SIZE, len(microphones), microphones.device)
        self._synthesis = Synthesis(SIZE, microphones.device)

    def push(self, samples: Tensor, mouths: Tensor) -> Tensor:
        """The streams, one hop behind the samples.

        Args:
            samples: (mics, frames * LENGTH).
            mouths: (frames, people, 3), NaN where absent.

        Returns:
            (people, frames * LENGTH), less one hop the first time.
        """
        return self.push_spectra(self._analysis.push_groups(samples, LENGTH), mouths)

    def push_spectra(self, spectra: Tensor, mouths: Tensor) -> Tensor:
        """`push` from (frames, bins, mics, hops). An interferer has its delay-and-sum power in that frame."""
        vectors = steering(mouths, self.microphones, self._frequencies)
        streams = delay_and_sum(spectra, vectors)
        if self.precision is not None:
            power = torch.view_as_real(streams).flatten(-2).square_().sum(-1) / streams.shape[-1]
            streams = beamform(spectra, lcmv(vectors, self.precision, power))
        return self._synthesis.push(streams.permute(2, 0, 3, 1).flatten(1, 2).permute(2, 0, 1))
