"""The cheap half: from one microphone's evidence to named turns."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.models.calibration import weighted
from gpuspk.ops.decode import bridge
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.naming import name_voices
from gpuspk.pipelines.turns import to_turns
from gpuspk.settings import Settings


def frame_states(evidence: MonoEvidence, naming: Any) -> Tensor:
    """(2, ..., frames): the voices that talk, or -1. Fields of `naming` may be tensors (...) of trials."""
    threshold, pause = (
        torch.as_tensor(value, device=evidence.speech.device, dtype=torch.float64)[..., None]
        for value in (naming.speech_threshold, naming.pause)
    )
    (first, second), (talks, joins) = evidence.talker.T, (odds > threshold.float() for odds in evidence.speech.T)
    talks = bridge(talks, first, (pause / evidence.step + 1e-6).int())
    return torch.stack([first.where(talks, -1), second.where(joins, -1)])


def decide_mono(evidence: MonoEvidence, settings: Settings) -> Timeline:
    turns, terms, voiceprints = undoubted_turns(evidence, settings)
    confidences = weighted(terms, evidence.turn_weights).sigmoid().tolist()
    turns = sorted(replace(turn, confidence=sure) for turn, sure in zip(turns, confidences, strict=True))
    return Timeline(evidence.name, evidence.duration, tuple(turns), evidence.source, None, evidence.notes, voiceprints)


def undoubted_turns(evidence: MonoEvidence, settings: Settings) -> tuple[list[Turn], Tensor, dict[str, list[float]]]:
    """The turns, the terms (turns, 4) that their confidence is to come from, and the unknown voices' voiceprints.

    The terms are the log-odds of a turn's frames and of its name, its log length, and 1.
    """
    states = frame_states(evidence, settings.naming).cpu()
    sure = (evidence.certainty * evidence.speech.sub(settings.naming.speech_threshold).sigmoid()).T.cpu()
    voices = [voice for voice in dict.fromkeys(states.T.flatten().unique_consecutive().tolist()) if voice >= 0]
    labels, chances = name_voices(evidence, torch.tensor(voices, dtype=torch.long), settings.naming)
    turns, rows = [], []
    for label in dict.fromkeys(labels):
        own = [index for index, other in enumerate(labels) if other == label]
        talks = torch.isin(states, states.new_tensor([voices[index] for index in own]))
        found = to_turns(
            talks.any(0).long() - 1, [label], evidence.step, (sure * talks).amax(0), None, evidence.duration
        )
        rows += [(turn.confidence, max(chances[index] for index in own), turn.end - turn.start) for turn in found]
        turns += found
    frames, name, seconds = torch.tensor(rows).view(-1, 3).T
    terms = torch.stack([frames.logit(0.01), name.logit(0.01), seconds.clamp(0.05, 8).log(), torch.ones_like(name)], 1)
    voiceprints = {
        label: evidence.voiceprints[v].tolist() for label, v in zip(labels, voices, strict=True) if is_unknown(label)
    }
    return turns, terms, voiceprints
