"""From the arrays' evidence to named turns. It is cheap, so that a sweep can repeat it."""

from typing import Any

import torch
from torch import Tensor

from gpuspk.io.names import is_unknown
from gpuspk.io.timeline import Timeline
from gpuspk.ops.decode import bridge, neighbours
from gpuspk.pipelines.evidence import ArrayEvidence
from gpuspk.pipelines.naming import name_voices
from gpuspk.pipelines.turns import to_turns
from gpuspk.settings import Settings

HANDOVER_SECONDS = 1.0  # two tracks that overlap for less may still be one person


def talking(evidence: ArrayEvidence, activity: Any) -> Tensor:
    """Who talks when, (..., frames, positions). Each field of `activity` may be a tensor (...) of trials."""
    odds = evidence.speech.T.contiguous()
    threshold, peak, pause = (
        torch.as_tensor(value, device=odds.device)[..., None, None]
        for value in (activity.threshold, activity.peak, activity.pause_seconds)
    )
    active = bridge(odds > threshold, odds.new_zeros(odds.shape[1]), pause / evidence.step + 1e-3) & odds.isfinite()
    (start, end), (peak_before, peak_after) = neighbours(~active), neighbours(odds > peak)
    return (active & ((peak_before > start) | (peak_after < end))).mT


def together(evidence: ArrayEvidence) -> Tensor:
    """(positions, positions): who was present at the same time, and so cannot be one person."""
    present = evidence.speech.isfinite().float()
    return present.T @ present > HANDOVER_SECONDS / evidence.step


def decide_array(evidence: ArrayEvidence, settings: Settings) -> Timeline:
    """One name for each position that talks, and no name in two places at once."""
    talks = talking(evidence, settings.activity)
    who = talks.any(0).nonzero()[:, 0]
    who = who[talks.cumsum(0, dtype=torch.int32).eq(0).sum(0)[who].argsort(stable=True)]  # numbered by first word
    rivals, alike = together(evidence)[who][:, who], evidence.alike[who][:, who]
    labels, chances = name_voices(evidence, who, settings.naming, rivals, alike)
    turns = []
    sums: dict[str, Tensor] = {}
    for position, name, chance in zip(who.tolist(), labels, chances, strict=True):
        confidence = chance * evidence.speech[:, position].sigmoid()
        person = evidence.tracks.people[position]
        turns += to_turns(talks[:, position].long() - 1, [name], evidence.step, confidence, person, evidence.duration)
        if is_unknown(name):
            sums[name] = sums.get(name, 0) + evidence.voiceprints[position] * talks[:, position].sum()
    voiceprints = {name: torch.nn.functional.normalize(vector, dim=0).tolist() for name, vector in sums.items()}
    return Timeline(
        evidence.name,
        evidence.duration,
        tuple(sorted(turns)),
        evidence.source,
        evidence.tracks,
        evidence.notes,
        voiceprints,
    )
