"""Cepstral mean subtraction that needs no future."""

import torch
from torch import Tensor
from torch.nn.functional import pad


class MeanSubtraction:
    """Takes from each frame the mean of the last `span` frames, itself included. A span of 0 takes nothing.

    A frame of zeros is digital silence: it stays as it is, and is left out of the mean.
    """

    def __init__(self, span: int) -> None:
        self.span = span
        self._past: Tensor | None = None

    def push(self, frames: Tensor) -> Tensor:
        """(frames, dims) in, the same out."""
        if not self.span:
            return frames
        audible = frames.any(1, keepdim=True)
        new = torch.cat([frames, audible], 1).double()
        joined = pad(new, (0, 0, self.span, 0)) if self._past is None else torch.cat([self._past, new])
        self._past = joined[-self.span :].clone()
        totals = joined.cumsum(0)
        sums = totals[self.span :] - totals[: -self.span]
        return (frames - sums[:, :-1] / sums[:, -1:]).float().where(audible, 0)
