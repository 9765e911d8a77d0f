"""The trunk of both built-in networks: a few convolutions over the spectrogram, then a residual time-delay network.

All tensors are images (batch, channels, banks, frames) with the channels last in memory.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, pad

from gpuspk.ops.fbank import BANKS, HOP, SIZE, fbank

SHIPPED = Path(__file__).parents[1] / "data" / "builtin"
STRIDE = 5  # frames of filter banks to one of the network's
CHANNELS = 24  # of the convolutions over the spectrogram
GAIN = 1e6  # lifts faint recordings off the floor of the filter banks
AROUND = 40  # of the network's frames on each side, whose loudest sets the level
DEPTH = 17.0  # nats below that level at which the banks are floored


def relative_banks(waves: Tensor) -> Tensor:
    """(batch, a multiple of STRIDE · HOP samples) to (batch, frames, BANKS), about -2 to 2 whatever the level."""
    banks = fbank(pad(waves * GAIN, ((SIZE - HOP) // 2,) * 2)).unflatten(1, (-1, STRIDE))
    level = max_pool1d(banks.flatten(2).amax(2), 2 * AROUND + 1, 1, AROUND)
    return banks.sub_(level[..., None, None] - DEPTH / 2).clamp_min_(-DEPTH / 2).mul_(4 / DEPTH).flatten(1, 2)


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, images: Tensor) -> Tensor:
        return (self.mix(self.wide(images).relu_()) + images).relu_()


class Tdnn(nn.Sequential):
    """Banks (batch, frames, BANKS) to (batch, frames / STRIDE, width)."""

    def __init__(self, width: int, dilations: Sequence[int]) -> None:
        convolutions = (
            nn.Conv2d(1, CHANNELS, (5, 9), (1, STRIDE), 2),
            nn.Conv2d(CHANNELS, CHANNELS, 3, (2, 1), 1),
            nn.Conv2d(CHANNELS, CHANNELS, 3, (2, 1), 1),
            nn.Conv2d(CHANNELS, 2 * CHANNELS, 3, (2, 1), 1),
            nn.Conv2d(2 * CHANNELS, width, (BANKS // 8, 1)),
        )
        front = (layer for convolution in convolutions for layer in (convolution, nn.ReLU(inplace=True)))
        super().__init__(*front, *(_Residual(width, dilation) for dilation in dilations))

    def forward(self, banks: Tensor) -> Tensor:
        return super().forward(banks.mT[..., None].contiguous().movedim(-1, 1))[:, :, 0].mT


def shipped[Network: nn.Module](network: Network, name: str, device: torch.device) -> Network:
    """`network` with the weights that come with the package, ready for inference on `device`."""
    network.load_state_dict(load_file(SHIPPED / f"{name}.safetensors"))
    return network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
