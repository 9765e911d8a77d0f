"""CAM++, for inference (Wang, Zheng, Chen, Cheng and Chen, Interspeech 2023), with 3D-Speaker's weights.

Every batch norm is folded into the convolution beside it. All tensors are images (batch, channels, banks, frames) with
the channels last in memory, the layout that oneDNN and cuDNN are quickest with.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, linear

Weights = Mapping[str, Tensor]

BLOCKS = ((12, 1), (24, 2), (16, 2))  # the layers of each dense block, and their dilation
SEGMENT = 100  # frames, after the stride of 2, over which the context-aware mask is constant
EPSILON = 1e-5  # of the batch norms


def _affine(weights: Weights, norm: str) -> tuple[Tensor, Tensor]:
    """A batch norm as a scale and a shift."""
    scale = weights.get(f"{norm}.weight", 1) * (weights[f"{norm}.running_var"] + EPSILON).rsqrt()
    return scale, weights.get(f"{norm}.bias", 0) - weights[f"{norm}.running_mean"] * scale


class _Convolution(nn.Module):
    """The convolution `name`, then the batch norm `norm`. It keeps the size, but for its stride."""

    def __init__(
        self, weights: Weights, name: str, norm: str = "", stride: tuple[int, int] = (1, 1), dilation: int = 1
    ) -> None:
        super().__init__()
        kernel = weights[f"{name}.weight"]
        kernel = kernel if kernel.ndim == 4 else kernel[:, :, None]
        scale, shift = _affine(weights, norm) if norm else (torch.ones(len(kernel)), torch.zeros(len(kernel)))
        self.kernel = nn.Buffer((kernel * scale[:, None, None, None]).contiguous(memory_format=torch.channels_last))
        self.bias = nn.Buffer(shift)
        self.stride, self.dilation = stride, dilation
        self.padding = kernel.shape[2] // 2, kernel.shape[3] // 2 * dilation

    def forward(self, images: Tensor) -> Tensor:
        return conv2d(images, self.kernel, self.bias, self.stride, self.padding, (1, self.dilation))


class _Bottleneck(_Convolution):
    """The batch norm `before`, a ReLU and a pointwise convolution.

    relu(a x + b) = a · clamp(x) + b, where the clamp is at -b / a, from below if a > 0 and else from above. So a and b
    go into the convolution, and the wide input is passed over once.
    """

    def __init__(self, weights: Weights, before: str, name: str, norm: str = "") -> None:
        super().__init__(weights, name, norm)
        scale, shift = (part[:, None, None] for part in _affine(weights, before))
        scale = scale.abs().clamp_min(1e-4).copysign(scale)  # keeps the clamp of a dead channel within half precision
        self.low = nn.Buffer((-shift / scale).where(scale > 0, -torch.inf))
        self.high = nn.Buffer((-shift / scale).where(scale < 0, torch.inf))
        self.bias.add_((self.kernel * shift).sum((1, 2, 3)))
        self.kernel.mul_(scale)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.clamp(self.low, self.high))


class _Residual(nn.Module):
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        super().__init__()
        self.first = _Convolution(weights, f"{name}.conv1", f"{name}.bn1", (stride, 1))
        self.second = _Convolution(weights, f"{name}.conv2", f"{name}.bn2")
        skip = f"{name}.shortcut"
        self.skip = _Convolution(weights, f"{skip}.0", f"{skip}.1", (stride, 1)) if stride > 1 else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return self.second(self.first(images).relu_()).add_(self.skip(images)).relu_()


class _MaskedLayer(nn.Module):
    """A layer of the dense TDNN, gated by its context-aware mask."""

    def __init__(self, weights: Weights, name: str, dilation: int) -> None:
        super().__init__()
        norms = (f"{name}.nonlinear{number}.batchnorm" for number in (1, 2))
        self.bottleneck = _Bottleneck(weights, next(norms), f"{name}.linear1", next(norms))
        self.local = _Convolution(weights, f"{name}.cam_layer.linear_local", dilation=dilation)
        self.squeeze, self.excite = (nn.Buffer(weights[f"{name}.cam_layer.linear{n}.weight"][..., 0]) for n in (1, 2))
        self.squeeze_bias, self.excite_bias = (nn.Buffer(weights[f"{name}.cam_layer.linear{n}.bias"]) for n in (1, 2))

    def forward(self, images: Tensor) -> Tensor:
        hidden, frames = self.bottleneck(images).relu_(), images.shape[3]
        context = avg_pool2d(hidden, (1, frames)) + avg_pool2d(hidden, (1, SEGMENT), ceil_mode=True)
        squeezed = linear(context.movedim(1, -1), self.squeeze, self.squeeze_bias).relu_()
        masks = linear(squeezed, self.excite, self.excite_bias).sigmoid_().movedim(-1, 1)
        local = self.local(hidden)
        for segment, mask in zip(local.split(SEGMENT, 3), masks.split(1, 3), strict=True):
            segment.mul_(mask)
        return local


class _DenseBlock(nn.Module):
    def __init__(self, weights: Weights, number: int, norm: str = "") -> None:
        super().__init__()
        count, dilation = BLOCKS[number - 1]
        names = (f"xvector.block{number}.tdnnd{index + 1}" for index in range(count))
        self.layers = nn.ModuleList(_MaskedLayer(weights, name, dilation) for name in names)
        transit = f"xvector.transit{number}"
        self.transit = _Bottleneck(weights, f"{transit}.nonlinear.batchnorm", f"{transit}.linear", norm)

    def forward(self, images: Tensor) -> Tensor:
        batch, filled, _, frames = images.shape
        stack = images.new_empty(batch, 1, frames, self.transit.kernel.shape[1]).movedim(-1, 1)
        stack[:, :filled] = images
        for layer in self.layers:
            grown = layer(stack[:, :filled])
            stack[:, filled : filled + grown.shape[1]] = grown
            filled += grown.shape[1]
        return self.transit(stack)


class CamPlusPlus(nn.Module):
    """Filter banks less their mean, (batch, frames, 80), to embeddings (batch, 192) in float32."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.front = nn.Sequential(
            _Convolution(weights, "head.conv1", "head.bn1"),
            nn.ReLU(inplace=True),
            *(_Residual(weights, f"head.layer{layer}.{block}", 2 - block) for layer in (1, 2) for block in (0, 1)),
            _Convolution(weights, "head.conv2", "head.bn2", (2, 1)),
            nn.ReLU(inplace=True),
        )
        self.tdnn = _Convolution(weights, "xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm", (1, 2))
        self.blocks = nn.Sequential(
            _DenseBlock(weights, 1), _DenseBlock(weights, 2), _DenseBlock(weights, 3, "xvector.out_nonlinear.batchnorm")
        )
        self.last = _Convolution(weights, "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(torch.load(path, "cpu", weights_only=True))

    def forward(self, banks: Tensor) -> Tensor:
        images = banks.to(self.last.kernel.dtype).mT[..., None].contiguous().movedim(-1, 1)
        step = 2 if images.is_cpu else len(images)  # the front's images are large, and two stay in the cache
        images = torch.cat([self.front(some).permute(0, 3, 1, 2).flatten(2) for some in images.split(step)])
        frames = self.blocks(self.tdnn(images[:, None].movedim(-1, 1)).relu_()).relu_().float()
        mean = frames.mean(3, keepdim=True)
        deviation = frames.sub_(mean).square_().sum(3, keepdim=True).div_(frames.shape[3] - 1).sqrt_()
        return self.last(torch.cat([mean, deviation], 1).to(images.dtype)).flatten(1).float()
