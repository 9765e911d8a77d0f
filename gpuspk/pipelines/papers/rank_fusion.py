"""The array paper's decisions, for people who come and go: once for `identify`, or in many trials for a sweep."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from gpuspk.device import upload
from gpuspk.errors import UserError
from gpuspk.io.labels.frames import frame_middles
from gpuspk.io.timeline import Timeline
from gpuspk.ops.array.fusion import configurations, fuse, fuse_trials
from gpuspk.ops.tiles import tile_rows
from gpuspk.pipelines.evidence import ArrayPaperEvidence
from gpuspk.pipelines.turns import to_turns
from gpuspk.settings import Settings

SHARPNESS = 0.5  # turns mean log-likelihood ratios into the log-odds of a name: a rough figure


def decide_ranks(evidence: ArrayPaperEvidence, settings: Settings) -> Timeline:
    """Give each person, in each half second, the voice or the silence that the best fused configuration does."""
    weights = evidence.weights
    if settings.vote.weights:
        check_weights(settings.vote.weights, len(weights), evidence.source)
        weights = weights.new_tensor(settings.vote.weights)[:, None] * (weights > 0)
    states = torch.zeros_like(evidence.speech[0], dtype=torch.long)
    for frames, people, scores, table in _groups(evidence):
        winners = fuse(scores, table, settings.vote.penalty, weights.T[frames], tile_rows(1, scores.device))
        states[frames[:, None], people] = table[winners]
    ratios = torch.einsum("qf,qfps->fps", weights / weights.sum(0).clamp_min(1e-30), evidence.voices)
    confidence = (SHARPNESS * ratios).softmax(-1).gather(-1, (states[..., None] - 1).clamp_min(0))[..., 0]
    turns = [
        turn
        for person, own, sure in zip(evidence.tracks.people, states.T.cpu() - 1, confidence.T.cpu(), strict=True)
        for turn in to_turns(own, evidence.speakers, evidence.step, sure, person, evidence.duration)
    ]
    notes = evidence.notes if turns else (*evidence.notes, "vote.penalty depends on the room: `gpuspk sweep` finds it.")
    return Timeline(evidence.name, evidence.duration, tuple(sorted(turns)), evidence.source, evidence.tracks, notes)


def trial_states(
    evidence: ArrayPaperEvidence, penalties: Tensor, weights: Tensor | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """What `decide_ranks` gives in each trial.

    Args:
        penalties: (trials,), float64, ascending.
        weights: (trials, arrays), or None for the geometric ones.

    Yields:
        Frames (n,) and their states (people, trials, n): 0 is silence, s is speaker s - 1. Empty frames never come.
    """
    geometric = evidence.weights.T
    if weights is not None:
        check_weights(weights[0], geometric.shape[1], evidence.source)
    for frames, people, scores, table in _groups(evidence):
        per_frame = geometric[frames] if weights is None else (geometric[frames] > 0).float()
        per_trial = None if weights is None else weights.T.float()
        small = table.T.to(torch.int16)
        for some, winners in fuse_trials(scores, table, penalties, per_frame, per_trial, tile_rows(1, scores.device)):
            seated = small.new_zeros(evidence.speech.shape[2], len(some), len(penalties))
            seated[people[some].T, torch.arange(len(some), device=some.device)] = small[:, winners]
            yield frames[some], seated.mT


def check_weights(weights: Sequence[float] | Tensor | None, arrays: int, source: Path | None) -> None:
    if weights is not None and len(weights) != arrays:
        raise UserError(
            f"{source} has {arrays} arrays, but vote.weights has {len(weights)} numbers. "
            "Give one for each array, in order, or null for the geometric weights."
        )


def present_first(present: Tensor) -> tuple[Tensor, Tensor]:
    """Pack those present (frames, people) into the fewest slots: who is in each, and whether anyone is."""
    filled, people = present.sort(dim=1, descending=True, stable=True)
    slots = int(filled.any(0).sum())
    return people[:, :slots], filled[:, :slots]


def _groups(evidence: ArrayPaperEvidence) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """For each head count: its frames (n,), who is there (n, count), their scores and their configurations."""
    people, filled = present_first(evidence.tracks.at(frame_middles(evidence.duration))[..., 0].isfinite())
    scores, counts = torch.cat([-evidence.speech[..., None], evidence.voices], -1), filled.sum(1)
    for count in counts[counts > 0].unique().tolist():
        frames = (counts == count).nonzero()[:, 0]
        frames, there = upload(frames, scores.device), upload(people[frames, :count], scores.device)
        table = upload(configurations(count, len(evidence.speakers)), scores.device)
        yield frames, there, scores[:, frames[:, None], there].transpose(0, 1), table
