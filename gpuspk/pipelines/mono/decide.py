"""The cheap half: from one microphone's evidence to named turns."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.models.calibration import weighted
from gpuspk.ops.decode import bridge
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.naming import name_voices
from gpuspk.pipelines.turns import to_turns
from gpuspk.settings import Settings


def frame_states(evidence: MonoEvidence, naming: Any) -> Tensor:
    """(positions, ..., frames): the voices that talk, or -1. Fields of `naming` may be tensors (...) of trials."""
    threshold, pause = (
        torch.as_tensor(value, device=evidence.speech.device, dtype=torch.float64)[..., None]
        for value in (naming.speech_threshold, naming.pause)
    )
    states, longest = [], (pause / evidence.step + 1e-6).int()
    for position, (talker, odds) in enumerate(zip(evidence.talker.T, evidence.speech.T, strict=True)):
        talks = odds > threshold.float()
        states.append(talker.where(talks if position % 2 else bridge(talks, talker, longest), -1))
    return torch.stack(states)


def decide_mono(evidence: MonoEvidence, settings: Settings) -> Timeline:
    turns, terms, voiceprints = undoubted_turns(evidence, settings)
    confidences = weighted(terms, evidence.turn_weights).sigmoid().tolist()
    rows = sorted(
        (t.start, t.end, t.speaker, sure, None, t.channel) for t, sure in zip(turns, confidences, strict=True)
    )
    turns = [Turn(*row) for row in rows]
    return Timeline(evidence.name, evidence.duration, tuple(turns), evidence.source, None, evidence.notes, voiceprints)


def undoubted_turns(evidence: MonoEvidence, settings: Settings) -> tuple[list[Turn], Tensor, dict[str, list[float]]]:
    """The turns, the terms (turns, 4) that their confidence is to come from, and the unknown voices' voiceprints.

    The terms are the log-odds of a turn's frames and of its name, its log length, and 1.
    """
    states = frame_states(evidence, settings.naming).cpu()
    sure = (evidence.certainty * evidence.speech.sub(settings.naming.speech_threshold).sigmoid()).T.cpu().contiguous()
    changes = pad((states.diff() != 0).any(0), (1, 0), value=True)[: states.shape[1]]
    voices = [voice for voice in dict.fromkeys(states[:, changes].T.flatten().tolist()) if voice >= 0]
    labels, chances = name_voices(evidence, torch.tensor(voices, dtype=torch.long), settings.naming)
    turns, rows = [], []
    for label in dict.fromkeys(labels):
        own = [index for index, other in enumerate(labels) if other == label]
        talks = reduce(or_, (states == voices[index] for index in own))
        confidence = (sure * talks).amax(0)
        found = to_turns(talks.any(0).long() - 1, [label], evidence.step, confidence, None, evidence.duration)
        found = _with_channels(found, talks, evidence) if evidence.channels else found
        chance = max(chances[index] for index in own)
        rows += [(turn.confidence, chance, turn.end - turn.start) for turn in found]
        turns += found
    frames, name, seconds = torch.tensor(rows).view(-1, 3).T
    terms = torch.stack([frames.logit(0.01), name.logit(0.01), seconds.clamp(0.05, 8).log(), torch.ones_like(name)], 1)
    voiceprints = {
        label: evidence.voiceprints[v].tolist() for label, v in zip(labels, voices, strict=True) if is_unknown(label)
    }
    return turns, terms, voiceprints


def _with_channels(turns: list[Turn], talks: Tensor, evidence: MonoEvidence) -> list[Turn]:
    """Each turn gets the channel on which most of it is heard, by `talks` (positions, frames)."""
    edges = (torch.tensor([(turn.start, turn.end) for turn in turns]).view(-1, 2) / evidence.step).round().long()
    positions = pad(talks.cumsum(1), (1, 0))[:, edges].diff()[..., 0].argmax(0).tolist()
    return [replace(turn, channel=evidence.channels[own // 2]) for turn, own in zip(turns, positions, strict=True)]
