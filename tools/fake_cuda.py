"""CUDA without a GPU. Fake tensors refuse mixed devices, and anything that would wait for their values."""

from collections import Counter
from contextlib import AbstractContextManager
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

FAKES = FakeTensorMode(allow_non_fake_inputs=True)


def as_h100() -> AbstractContextManager:
    """Within this, the card that is not there has an H100's compute capability."""
    return patch.object(torch.cuda, "get_device_capability", return_value=(9, 0))


class Calls(TorchFunctionMode):
    """Counts the calls that give tensors, and sends those that touch CUDA to the fakes. The rest run for real.

    `uploads` names the calls that copy from memory that is not pinned, which makes the host wait.
    """

    def __init__(self, setting_up=False):
        super().__init__()
        self.setting_up, self.counts, self.uploads, self.pinned = setting_up, Counter(), [], None

    def __torch_function__(self, function, types, arguments=(), named=None):
        named, name = named or {}, getattr(function, "__name__", "")
        leaves = tree_leaves((arguments, named))
        fake = any(isinstance(leaf, FakeTensor) for leaf in leaves)
        if name == "pin_memory" and not fake:  # this wants a driver
            self.pinned = arguments[0]
            return self.pinned
        if fake and name == "item" and self.setting_up:
            return 0.3  # a constructor may wait
        if fake and name == "lstm":  # one call into cuDNN, which wants a driver
            samples, state, *_, bidirectional, _ = arguments
            assert all(leaf.is_cuda for leaf in leaves if isinstance(leaf, torch.Tensor))
            return samples.new_empty(*samples.shape[:2], state[0].shape[2] * (1 + bidirectional)), *state
        if fake or any(isinstance(leaf, torch.device) and leaf.type == "cuda" for leaf in leaves):
            if name in ("tensor", "new_tensor", "as_tensor") or any(
                type(leaf) is torch.Tensor and leaf.ndim and leaf is not self.pinned for leaf in leaves
            ):
                self.uploads.append(name)
            with FAKES:
                result = function(*arguments, **named)
        else:
            result = function(*arguments, **named)
        if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(result)):
            self.counts[name] += 1
        return result
