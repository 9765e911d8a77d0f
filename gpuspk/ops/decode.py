"""Decisions along time, with no loop over frames."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def neighbours(marked: Tensor) -> tuple[Tensor, Tensor]:
    """For each of (..., frames): the last marked frame up to it, or -1, and the first from it on, or `frames`."""
    frames = marked.shape[-1]
    index = torch.arange(frames, device=marked.device, dtype=torch.int32)
    following = index.where(marked, frames).flip(-1).cummin(-1).values.flip(-1)
    return index.where(marked, -1).cummax(-1).values, following


def nearest(marked: Tensor) -> Tensor:
    """The index of the closest marked frame to each of (..., frames); any valid index where none is marked."""
    frames = marked.shape[-1]
    last, following = neighbours(marked)
    earlier = (following == frames) | (
        (last >= 0) & (2 * torch.arange(frames, device=marked.device) <= last + following)
    )
    return last.where(earlier, following).clamp_min_(0).long()


def bridge(active: Tensor, owner: Tensor, longest: Tensor | float) -> Tensor:
    """Fill the pauses of `active` (..., frames) that last at most `longest` frames and have one `owner` (frames)."""
    last, following = neighbours(active)
    inside = (last >= 0) & (following < len(owner))
    before, after = (pad(owner.int(), (1, 1)).index_select(0, ends.flatten() + 1) for ends in (last, following))
    return active | (inside & (before == after).view_as(active) & (following - last - 1 <= longest))
