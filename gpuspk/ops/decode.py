"""Decisions along time, with no loop over frames."""

import torch
from torch import Tensor
from torch.nn.functional import pad

SURPRISE = 15.0  # nats that one frame can count against a state; it also keeps products clear of underflow


def posteriors(scores: Tensor, switch: Tensor, prior: Tensor) -> Tensor:
    """P(state at t | all frames) of a chain that redraws its state from `prior` with chance `switch` before frame t.

    This is the forward-backward algorithm as a tree of matrix products, so it takes 2 log₂(frames) steps.

    Args:
        scores: (..., frames, states), log-likelihoods.
        switch: (..., frames), above 0.
        prior: (..., states), summing to 1. A state with prior 0 never occurs.

    Returns:
        (..., frames, states).
    """
    frames, states = scores.shape[-2:]
    prior, spare = prior[..., None, None, :], (1 << (frames - 1).bit_length()) - frames
    scores = scores.masked_fill(prior[..., 0, :] == 0, -torch.inf)
    fits = pad((scores - scores.amax(-1, keepdim=True)).clamp_min_(-SURPRISE), (0, 0, 0, spare)).exp_()
    moves = torch.eye(states, device=scores.device).lerp(prior, pad(switch, (0, spare), value=1.0)[..., None, None])
    levels = [moves.mul_(fits.unsqueeze(-2))]
    while levels[-1].shape[-3] > 2:
        levels.append(_scaled(levels[-1][..., 0::2, :, :] @ levels[-1][..., 1::2, :, :]))
    before = prior.expand(*moves.shape[:-3], 1, 1, states)
    after = torch.ones_like(before)
    for level in reversed(levels if frames > 1 else []):
        before = torch.stack([before, _scaled(before @ level[..., 0::2, :, :])], -3).flatten(-4, -3)
        after = torch.stack([_scaled(after @ level[..., 1::2, :, :].mT), after], -3).flatten(-4, -3)
    return _scaled((before @ moves).mul_(after))[..., :frames, 0, :]


def _scaled(matrices: Tensor) -> Tensor:
    return matrices.div_(matrices.sum((-2, -1), keepdim=True))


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
