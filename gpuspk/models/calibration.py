"""The fitted numbers that are stored beside each model. `tools/calibrate.py` writes them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

FOLDER = Path(__file__).parents[1] / "data" / "calibration"

Weights = tuple[float, ...]


@dataclass(frozen=True)
class SegmenterCalibration:
    """Weights of the logistic regressions that turn a segmenter's output into turns. The last term of each is 1."""

    speech: Weights  # that someone talks, of `resegmentation.speech_terms`
    overlap: Weights  # that a second person does, of `resegmentation.overlap_terms`
    voice: Weights  # which voice it is, of `resegmentation.voice_terms`; it has no constant
    turn: Weights  # that a turn's label is right, of `naming.turn_terms`


@dataclass(frozen=True)
class EmbedderCalibration:
    """What the cosine of two embeddings means."""

    settled: float  # seconds of speech at which an embedding holds as much of the voice as of chance
    match: Weights  # that recordings from two days are one person's, of `scoring.match_terms`
    merge: Weights  # that two clusters of one recording are, of `clustering.merge_terms`
    least: float  # seconds of speech that a cluster needs to count as a voice


def backend_file(name: str) -> Path:
    """Where an embedder's cohort lies, if it has one. `tools/train_backend.py` writes it."""
    return FOLDER / f"{name}-backend.safetensors"


@cache
def load_calibration[Kind: (SegmenterCalibration, EmbedderCalibration)](kind: type[Kind], name: str) -> Kind:
    stage = "segmenter" if kind is SegmenterCalibration else "embedder"
    stored = json.loads((FOLDER / f"{name}-{stage}.json").read_bytes())
    return kind(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})  # type: ignore[arg-type]


def weighted(terms: Tensor, weights: Weights) -> Tensor:
    """Σ weight · term over the last axis, with no copy to the device."""
    return torch.stack([term * weight for term, weight in zip(terms.unbind(-1), weights, strict=True)]).sum(0)
