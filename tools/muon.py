"""Muon (Jordan and others, 2024): momentum whose singular values are all brought to about 1.

torch's own takes only matrices, and multiplies them in bfloat16, which most CPUs do slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.9, 0.1
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
SCALE = 0.2  # the RMS of an update, as AdamW's is, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            mean = self.state[kernel].setdefault("mean", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MOMENTUM)
            update = _orthogonal(kernel.grad.lerp(mean, MOMENTUM).flatten(1))
            kernel.mul_(1 - group["lr"] * DECAY)
            kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * SCALE * max(update.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix, (first, third, fifth) = matrix / matrix.norm().clamp_min(1e-12), NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix
