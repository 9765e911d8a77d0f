"""Read the weights out of an ONNX file. Its graph is not run."""

from pathlib import Path

import torch
from torch import Tensor


def onnx_weights(path: Path | str) -> dict[str, Tensor]:
    """The graph's initializers, in its order."""
    import onnx

    tensors = onnx.load_model_from_string(Path(path).read_bytes()).graph.initializer
    return {own.name: torch.tensor(onnx.numpy_helper.to_array(own)) for own in tensors}
