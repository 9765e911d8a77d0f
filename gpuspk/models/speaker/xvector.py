"""A small x-vector network (Snyder and others, ICASSP 2018). `tools/train_xvector.py` distils CAM++ into it."""

import torch
from torch import Tensor, nn

from gpuspk.models.tdnn import Tdnn

WIDTH, POOLED, SIZE = 192, 512, 192


class XVector(nn.Module):
    """`relative_banks` (batch, frames, banks) to embeddings (batch, SIZE)."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Tdnn(WIDTH, (1, 2, 1, 3))
        self.widen, self.last = nn.Linear(WIDTH, POOLED), nn.Linear(2 * POOLED, SIZE)

    def forward(self, banks: Tensor) -> Tensor:
        frames = self.widen(self.trunk(banks - banks.mean(1, keepdim=True))).relu_().float()
        mean = frames.mean(1, keepdim=True)
        deviation = ((frames - mean).square().mean(1) + 1e-4).sqrt()
        return self.last(torch.cat([mean[:, 0], deviation], 1))
