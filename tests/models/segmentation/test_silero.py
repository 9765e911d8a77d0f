import pytest
import torch

from gpuspk.errors import UserError
from gpuspk.models.segmentation import silero


def test_the_onnx_file_stands_in_for_the_weights(monkeypatch):
    expected = {name: value for name, value in silero.silero_weights().items() if not name.startswith("stft")}
    monkeypatch.setattr(silero, "WEIGHTS", "moved")
    torch.testing.assert_close(silero.silero_weights(), expected)


def test_with_neither_the_remedy_is_given(monkeypatch):
    monkeypatch.setattr(silero, "WEIGHTS", "moved")
    monkeypatch.setattr(silero, "GRAPH", "moved too")
    with pytest.raises(UserError, match="pip install"):
        silero.silero_weights()
