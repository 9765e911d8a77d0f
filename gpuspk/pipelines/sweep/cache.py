"""Evidence kept on disk, keyed by the input, the bank, and the settings, models and code that make it."""

import json
import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpuspk.device import resolve_device
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import digest
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.sources import Source
from gpuspk.io.stamps import code_stamp, file_stamp, settings_stamp
from gpuspk.io.tensor_file import read_tensors, write_tensors
from gpuspk.models.pretrained import model_names, settled
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.identify import gather
from gpuspk.pipelines.methods import choose_method
from gpuspk.settings import EVIDENCE_SIDE, Settings

log = logging.getLogger(__name__)
TEXT = "text"  # the tensor that holds, as JSON, all that is not a tensor


def cached_evidence(
    folder: Path, bank: Bank, source: Source, settings: Settings, attendees: Sequence[str] | None = None
) -> Evidence:
    """`gather`, unless `folder` has its result for the same files, people, models, code and evidence-side settings."""
    files = [source.path, *source.files()]
    chosen = None if attendees is None else [speaker.id for speaker in bank.select(attendees)]
    people = bank.fingerprint, [speaker.name for speaker in bank.speakers], chosen
    settings = settled(settings)
    recipe = settings_stamp(settings, EVIDENCE_SIDE) | {"models": model_names(settings)}
    key = digest(ascii([code_stamp(), *map(file_stamp, files), people, recipe]))
    file = folder / f"{key}.safetensors"
    if (tensors := read_tensors(file)) is None:
        log.info("Gathering the evidence of %s", source.path)
        write_tensors(file, tensors := _pack(gather(bank, source, settings, attendees)))
    return _unpack(choose_method(source, settings).evidence, tensors, source.path, resolve_device(settings.device))


def _pack(evidence: Evidence) -> dict[str, Tensor]:
    values = {field.name: getattr(evidence, field.name) for field in fields(evidence) if field.name != "source"}
    if tracks := values.pop("tracks", None):
        values |= {f"tracks.{field.name}": getattr(tracks, field.name) for field in fields(Tracks)}
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    text = json.dumps({name: value for name, value in values.items() if name not in tensors})
    return tensors | {TEXT: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}


def _unpack(kind: type[Evidence], tensors: dict[str, Tensor], source: Path, device: torch.device) -> Evidence:
    plain = json.loads(tensors.pop(TEXT).numpy().tobytes())
    values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in plain.items()} | tensors
    tracks = {name.removeprefix("tracks."): values.pop(name) for name in [*values] if name.startswith("tracks.")}
    values = {name: value.to(device) if name in tensors else value for name, value in values.items()}
    if tracks:
        values["tracks"] = Tracks(**tracks)
    return kind(**values, source=source)
