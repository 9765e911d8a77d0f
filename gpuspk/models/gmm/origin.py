"""Move frames that lie far from zero next to it. Sums of their squares would else round their variance away."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gpuspk.ops.mixture.types import Mixtures

_FAR = 64  # spreads from zero; nearer features stay where they are, which saves a copy of the frames
_SAMPLE = 15  # frames


def origin(middle: Tensor, spread: Tensor) -> Tensor:
    """`middle` where it lies far from zero, and else zero."""
    return middle.where(middle.abs() > _FAR * spread, 0)


def origins(sets: Sequence[Tensor]) -> Tensor:
    """What to subtract from each set of frames (frames, dims), none of them empty: (sets, dims) in float64."""
    places = torch.arange(_SAMPLE, device=sets[0].device)
    sample = torch.stack([frames[places * len(frames) // _SAMPLE].double() for frames in sets])
    middle = sample.median(1).values
    return origin(middle, (sample - middle[:, None]).abs().median(1).values)


def centred(sets: Sequence[Tensor], origins: Tensor) -> list[Tensor]:
    """Each set less its origin (sets, dims), in its own precision."""
    return [
        torch.sub(frames, own, out=torch.empty_like(frames)) if far else frames
        for frames, own, far in zip(sets, origins, origins.any(1).tolist(), strict=True)
    ]


def shifted(mixtures: Mixtures, by: Tensor) -> Mixtures:
    """With `by` (..., dims) added to each model's means."""
    return replace(mixtures, means=mixtures.means + by.unsqueeze(-2), sharp=None)
