"""The evidence of each result, up to the clusters, in `.gpuspk/KEY.evidence`. With it, naming needs no audio."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gpuspk.batch.records import Place, Record, write_private
from gpuspk.io.bank.manifest import digest
from gpuspk.io.stamps import code_stamp
from gpuspk.io.tensor_file import read_tensors, tensor_bytes
from gpuspk.models.pretrained import BUILTIN
from gpuspk.pipelines.evidence import VoiceEvidence
from gpuspk.pipelines.evidence_file import from_tensors, to_tensors
from gpuspk.pipelines.stages import EMBEDDERS
from gpuspk.settings import EVIDENCE_SIDE

EVIDENCE = ".evidence"
CPU = torch.device("cpu")


def evidence_stamp(basis: dict[str, Any]) -> str:
    """Of the part of a `Record.basis` that evidence rests on: not the people, nor where the input lies."""
    recipe = {key: value for key, value in basis.items() if key.split(".")[0] in (*EVIDENCE_SIDE, "version", "code")}
    return digest(ascii([[stamp[1:] for stamp in basis["input"]], sorted(recipe.items())]))


def has_current_embeddings(record: Record) -> bool:
    """Whether they can be compared with those of today. The built-in embedder changes with the code."""
    embedder = record.models.get("embedder")
    return embedder in EMBEDDERS and (embedder != BUILTIN or (record.basis or {}).get("code") == code_stamp())


def save_evidence(place: Place, evidence: VoiceEvidence, stamp: str) -> None:
    """Nothing of the bank goes in. The file bears its stamp, since a kill can part it from its record."""
    tensors = to_tensors(replace(evidence, speakers=(), identity=evidence.identity[:, :0]))
    write_private(place.state(EVIDENCE), tensor_bytes(tensors | {stamp: torch.zeros(0)}))


def load_evidence(place: Place, record: Record, device: torch.device = CPU) -> VoiceEvidence | None:
    """None if it is missing or damaged, or if the method keeps none. It knows no enrolled people."""
    tensors = read_tensors(place.state(EVIDENCE)) if record.evidence else None
    if not tensors or tensors.pop(str(record.evidence), None) is None:
        return None
    try:
        evidence = from_tensors(tensors, Path(record.source), device)
    except TypeError, LookupError, ValueError:  # another version's
        return None
    return replace(evidence, name=place.name) if isinstance(evidence, VoiceEvidence) else None
