"""Evidence as named tensors, for a safetensors file."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.io.meeting.tracks import Tracks
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.methods import METHODS

TEXT = "text"  # the tensor that holds, as JSON, all that is not a tensor
KINDS = {method.evidence.__name__: method.evidence for method in METHODS}


def to_tensors(evidence: Evidence) -> dict[str, Tensor]:
    """All but its source."""
    values = {field.name: getattr(evidence, field.name) for field in fields(evidence) if field.name != "source"}
    if tracks := values.pop("tracks", None):
        values |= {f"tracks.{field.name}": getattr(tracks, field.name) for field in fields(Tracks)}
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    text = json.dumps([type(evidence).__name__, {name: value for name, value in values.items() if name not in tensors}])
    return tensors | {TEXT: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}


def from_tensors(tensors: dict[str, Tensor], source: Path | None, device: torch.device) -> Evidence:
    kind, plain = json.loads(tensors.pop(TEXT).numpy().tobytes())
    values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in plain.items()} | tensors
    tracks = {name.removeprefix("tracks."): values.pop(name) for name in [*values] if name.startswith("tracks.")}
    values = {name: value.to(device) if name in tensors else value for name, value in values.items()}
    if tracks:
        values["tracks"] = Tracks(**tracks)
    return KINDS[kind](**values, source=source)
