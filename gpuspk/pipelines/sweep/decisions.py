"""Every method's decisions in many trials at once, a bounded piece at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.device import upload
from gpuspk.memory import shrinking
from gpuspk.ops.threads import in_threads, worth_threads
from gpuspk.ops.tiles import tile_rows
from gpuspk.pipelines.array.decide import talking, together
from gpuspk.pipelines.evidence import ArrayEvidence, ArrayPaperEvidence, Evidence, LivePaperEvidence, MonoEvidence
from gpuspk.pipelines.mono.decide import frame_states
from gpuspk.pipelines.naming import voice_names
from gpuspk.pipelines.papers import live, rank_fusion
from gpuspk.pipelines.sweep.tally import COUNTS, Tally
from gpuspk.pipelines.sweep.trials import WEIGHTS, Trials, sweep_ranges
from gpuspk.settings import Settings

Piece = tuple[Tensor, Tensor, Tensor]  # trials (t,), frames (n,) and their states (positions, t, n)
SHARE = 64  # the fewest trials that a thread takes
FUSED_TRIALS = 16_384  # that share one pass of rank fusion


@shrinking
def count_trials(evidence: Evidence, tally: Tally, trials: Trials, settings: Settings) -> Tensor:
    """Each trial's `COUNTS` in the two halves of the recording, on the CPU: (2, trials, counts)."""
    fused = isinstance(evidence, ArrayPaperEvidence)

    def count(shares: Sequence[Tensor]) -> Tensor:
        own = trials[torch.cat([*shares])]
        counts = torch.zeros(2, len(own), len(COUNTS), dtype=torch.float64, device=tally.device)
        for rows, frames, states in _pieces(evidence, own, settings):
            counts.index_add_(1, rows, tally.gain(frames, states))
        return counts.cpu()

    shares = torch.arange(len(trials)).split(SHARE)
    threads = not fused and worth_threads(len(trials) * evidence.speech.numel(), tally.device)  # scans use one core
    return torch.cat(in_threads(count, shares) if threads else [count(shares)], 1).add_(tally.silence)


def _pieces(evidence: Evidence, trials: Trials, settings: Settings) -> Iterator[Piece]:
    if isinstance(evidence, ArrayPaperEvidence):
        return _fused(evidence, trials, settings)
    return _framewise(evidence, trials, settings)


def _fused(evidence: ArrayPaperEvidence, trials: Trials, settings: Settings) -> Iterator[Piece]:
    send = partial(upload, device=evidence.speech.device)
    penalties = trials.column("vote.penalty", settings)
    standing = penalties.new_tensor(settings.vote.weights or [torch.nan]).expand(len(trials), -1)
    weights = trials.values.get(WEIGHTS, standing)
    order = penalties.argsort()
    geometric = weights[order, 0].isnan()
    for drawn, own in enumerate((order[geometric], order[~geometric])):
        for rows in own.split(FUSED_TRIALS) if len(own) else ():
            pieces = rank_fusion.trial_states(evidence, send(penalties[rows]), send(weights[rows]) if drawn else None)
            sent = send(rows)
            yield from ((sent, *piece) for piece in pieces)


def _framewise(evidence: Evidence, trials: Trials, settings: Settings) -> Iterator[Piece]:
    device, (frames, positions) = evidence.speech.device, evidence.speech.shape
    columns = {key: upload(trials.column(key, settings), device) for key in sweep_ranges(settings)}
    every, step = torch.arange(frames, device=device), tile_rows(1, device) // max(1, frames * positions)
    for rows in torch.arange(len(trials), device=device).split(max(1, step)) if frames * positions else ():
        vote, naming, activity = (
            SimpleNamespace(**{key.split(".")[1]: own[rows] for key, own in columns.items() if key.startswith(section)})
            for section in ("vote.", "naming.", "activity.")
        )
        match evidence:
            case LivePaperEvidence():
                yield rows, every, live.trial_states(evidence, vote.ratio)[None]
            case MonoEvidence():
                named = pad(_named(evidence.identity, naming.unknown_threshold), (1, 0)).expand(positions, -1, -1)
                yield rows, every, named.gather(2, frame_states(evidence, naming).long() + 1)
            case ArrayEvidence():
                talks = talking(evidence, activity).permute(2, 0, 1)
                named = _named_positions(evidence, naming.unknown_threshold, talks.any(2).T)
                yield rows, every, talks * named.T[..., None]


def _named(identity: Tensor, thresholds: Tensor, rivals: Tensor | None = None) -> Tensor:
    """Each voice's state, (trials, voices)."""
    speakers = voice_names(identity, thresholds, rivals)
    return speakers.where(speakers >= 0, identity.shape[1]).short() + 1


def _named_positions(evidence: ArrayEvidence, thresholds: Tensor, spoke: Tensor) -> Tensor:
    """Each position's state. Only those that `spoke` (trials, positions) vie for names, and few sets of them occur.

    Which sets these are depends on the values, so they are named on the host.
    """
    spoke, thresholds, identity, rivals = map(Tensor.cpu, (spoke, thresholds, evidence.identity, together(evidence)))
    states = torch.zeros_like(spoke, dtype=torch.int16)
    for who in spoke.unique(dim=0):
        named = _named(identity[who], thresholds, rivals[who][:, who])
        states[:, who] += named * (spoke == who).all(1, keepdim=True)
    return upload(states, evidence.speech.device)
