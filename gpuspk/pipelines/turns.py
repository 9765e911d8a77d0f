"""Join per-frame decisions into turns."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpuspk.io.timeline import Turn


def to_turns(
    states: Tensor,
    labels: Sequence[str],
    step: float,
    confidence: Tensor | None = None,
    person: str | None = None,
    duration: float = float("inf"),
) -> list[Turn]:
    """One turn per run of frames with the same label.

    Args:
        states: (frames,), indices into `labels`, or -1 for silence. States that share a label join.
        step: seconds per frame.
        confidence: (frames,); a turn takes its frames' mean. Without it, 1.
        person: the track or seat of every turn.
        duration: no turn ends later, though the last frame may.
    """
    states = states.cpu().long()
    first = torch.tensor([*map(list(labels).index, labels), -1])
    runs, lengths = first.take(states).unique_consecutive(return_counts=True)
    ends = lengths.cumsum(0)
    totals = (torch.ones(len(states)) if confidence is None else confidence.cpu()).double().cumsum(0)[ends - 1]
    means = (totals.diff(prepend=totals.new_zeros(1)) / lengths).clamp(0, 1)
    starts, ends = (frames.double().mul(step).round(decimals=6) for frames in (ends - lengths, ends))
    kept = (runs >= 0) & (starts < duration)
    rows = zip(*(column[kept].tolist() for column in (starts, ends.clamp_max(duration), runs, means)), strict=True)
    return [Turn(start, end, labels[state], mean, person) for start, end, state, mean in rows]
