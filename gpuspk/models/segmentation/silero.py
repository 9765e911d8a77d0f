"""The weights of Silero VAD, from the files that its package installs.

The package has no call that gives them: its loader needs `torch.jit.load`, which torch has dropped, or ONNX Runtime.
Nor is it imported, for that would set torch to one thread.
"""

from importlib.metadata import distribution
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.models.onnx_file import onnx_weights

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"  # the file that its README offers to other runtimes
GRAPH = "silero_vad/data/silero_vad_16k_op15.onnx"  # the same network, as its own loader opens it
LAYERS = {  # the names in the first, by those in the second
    **{f"model.encoder.{index}.reparam_conv": f"conv{index + 1}" for index in range(4)},
    "model.decoder.rnn": "lstm_cell",
    "model.decoder.decoder.2": "final_conv",
}


def silero_weights() -> dict[str, Tensor]:
    package = distribution("silero-vad")
    weights, graph = (Path(str(package.locate_file(file))) for file in (WEIGHTS, GRAPH))
    if weights.is_file():
        return load_file(weights)
    if graph.is_file():
        found = ((*name.rpartition("."), value) for name, value in onnx_weights(graph).items())
        return {f"{LAYERS[layer]}.{part}": value for layer, _, part, value in found if layer in LAYERS}
    raise UserError(
        f"silero-vad {package.version} lacks {WEIGHTS}. Run `pip install --force-reinstall silero-vad==6.3`."
    )
