"""pyannote's segmentation-3.0, for inference (Plaquet and Bredin, Interspeech 2023), with the weights of its ONNX file.

A SincNet front end and four bidirectional LSTM layers give each frame one of seven classes: the powerset of three local
speakers of whom at most two talk.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, leaky_relu_, linear, max_pool2d, pad

from gpuspk.models.onnx_file import onnx_weights

HOP, REACH = 270, 991  # samples from one frame to the next, and in each frame's receptive field before the LSTM
STRIDE = 10  # of the sinc filters
POWERSET = ((), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))  # the local speakers of each class
EPSILON = 1e-5  # of the instance norms
GATES = [0, 2, 3, 1]  # ONNX orders them input, output, forget, cell; torch input, forget, cell, output


class _Stage(nn.Module):
    """A convolution, pooling, an instance norm and a leaky ReLU, on (batch, channels, 1, frames) with channels last."""

    def __init__(self, kernel: Tensor, scale: Tensor, shift: Tensor, rectify: bool) -> None:
        super().__init__()
        self.kernel = nn.Buffer(kernel[:, :, None].contiguous(memory_format=torch.channels_last))
        self.scale, self.shift, self.rectify = nn.Buffer(scale), nn.Buffer(shift), rectify

    def forward(self, images: Tensor) -> Tensor:
        images = conv2d(images, self.kernel)  # the norm would take a bias away again
        frames = max_pool2d(images.abs_() if self.rectify else images, (1, 3)).movedim(1, -1)
        frames = frames.sub_(frames.mean(2, keepdim=True))
        gain = self.scale * frames.square().mean(2, keepdim=True).add_(EPSILON).rsqrt_()
        return leaky_relu_(torch.addcmul(self.shift, frames, gain)).movedim(-1, 1)


class PyanNet(nn.Module):
    """Waves (batch, samples) to log-probabilities (batch, frames, len(POWERSET))."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.gain, self.offset = (float(weights[f"sincnet.wav_norm1d.{part}"]) for part in ("weight", "bias"))
        sinc = weights["/sincnet/conv1d.0/Concat_2_output_0"][:, 0]
        self.spare = -sinc.shape[1] % STRIDE
        kernels = [pad(sinc, (0, self.spare)).unflatten(1, (-1, STRIDE)).mT]  # each phase of the stride is a channel
        kernels += [weights[f"sincnet.conv1d.{index}.weight"] for index in (1, 2)]
        norms = [(weights[f"sincnet.norm1d.{k}.weight"], weights[f"sincnet.norm1d.{k}.bias"]) for k in range(3)]
        self.sincnet = nn.Sequential(*(_Stage(kernels[k], *norms[k], rectify=k == 0) for k in range(3)))

        recurrent = [weights[name].unflatten(1, (-1, 4, 128))[:, :, GATES] for name in weights if "::LSTM" in name]
        self.lstm = nn.LSTM(60, 128, 4, batch_first=True, bidirectional=True).requires_grad_(False)
        for layer in range(4):
            biases, inputs, states = (part.flatten(2, 3) for part in recurrent[3 * layer : 3 * layer + 3])
            for way in range(2):
                values = inputs[way, 0], states[way, 0], *biases[way]
                for own, value in zip(self.lstm.all_weights[2 * layer + way], values, strict=True):
                    own.copy_(value)

        self.dense = nn.ParameterList(weights[name].T.contiguous() for name in weights if "::MatMul" in name)
        self.biases = nn.ParameterList(weights[f"{name}.bias"] for name in ("linear.0", "linear.1", "classifier"))
        self.requires_grad_(False)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(onnx_weights(path))

    def forward(self, waves: Tensor) -> Tensor:
        step = 1 if waves.is_cpu else len(waves)  # the sinc filters' output of one wave stays in the cache
        features = torch.cat([self._features(some) for some in waves.split(step)])
        hidden = self.lstm(features.to(self.lstm.all_weights[0][0].dtype))[0].float()
        *layers, classifier = zip(self.dense, self.biases, strict=True)
        for layer in layers:
            hidden = leaky_relu_(linear(hidden, *layer))
        return linear(hidden, *classifier).log_softmax(-1)

    def _features(self, waves: Tensor) -> Tensor:
        waves = waves - waves.mean(1, keepdim=True)
        waves = waves.mul_(self.gain * waves.square().mean(1, keepdim=True).add_(EPSILON).rsqrt_()).add_(self.offset)
        phases = pad(waves, (0, self.spare)).unfold(1, STRIDE, STRIDE).contiguous()
        return self.sincnet(phases[:, None].movedim(-1, 1))[:, :, 0].mT
