"""The fitted numbers that are stored beside each model. `tools/calibrate.py` writes them."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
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
    turn: Weights  # that a turn's label is right, of `mono.decide.undoubted_turns`


@dataclass(frozen=True)
class EmbedderCalibration:
    """What the cosine of two embeddings means."""

    settled: float  # seconds of speech at which an embedding holds as much of the voice as of chance
    match: Weights  # that recordings from two days are one person's, of `Scoring.match_terms`
    merge: Weights  # that two clusters of one recording are, of `clustering.merge_terms`
    least: float  # seconds of speech that a cluster needs to count as a voice
    growth: float = 0.5  # in a short recording, `least` goes with this power of all the speech
    link: Weights = (0.0, 0.0)  # what local speakers add to the odds of a merge, of `clustering.link_terms`


def backend_file(name: str) -> Path:
    """Where an embedder's whitening and cohort lie, if it has them. `tools/train_backend.py` writes them."""
    return FOLDER / f"{name}-backend.safetensors"


@cache
def load_calibration[Kind: (SegmenterCalibration, EmbedderCalibration)](kind: type[Kind], name: str) -> Kind:
    stored = json.loads(_file(kind, name).read_bytes())
    return kind(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})  # type: ignore[arg-type]


def save_calibration(calibration: SegmenterCalibration | EmbedderCalibration, name: str) -> None:
    rounded = {key: np.round(value, 3).tolist() for key, value in asdict(calibration).items()}
    _file(type(calibration), name).write_text(json.dumps(rounded) + "\n", encoding="utf-8")


def _file(kind: type, name: str) -> Path:
    return FOLDER / f"{name}-{'segmenter' if kind is SegmenterCalibration else 'embedder'}.json"


def weighted(terms: Tensor, weights: Weights) -> Tensor:
    """Σ weight · term over the last axis, with no copy to the device."""
    return torch.stack([term * weight for term, weight in zip(terms.unbind(-1), weights, strict=True)]).sum(0)
