"""Background subtraction for a laser scanner, learnt from short windows of scans. People sway; pillars do not."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

STEADY = 0.06  # metres: a beam that varies by more within a window saw something pass
SAME_THING = 0.15  # metres between ranges that belong to one surface
MARGIN = 0.1  # metres before the background at which the foreground begins
WOBBLE = 0.001  # radians by which a scanner on a pole may turn
WALLS = 3.0  # metres of surface in view: with less, their common movement may be a person's
SURE = 2.5  # standard errors
LONG = 75  # windows
NEIGHBOURS = 4  # beams on each side that pool their evidence of sway


def window_ranges(ranges: Tensor) -> Tensor:
    """(windows, scans, beams) to the mean of each half, (windows, 2, beams): NaN if unsteady, inf without an echo."""
    mean = ranges.nanmean(1, keepdim=True)
    steady = (ranges - mean).square_().nanmean(1, keepdim=True) < STEADY**2
    halves = torch.stack([half.nanmean(1) for half in ranges.tensor_split(2, 1)], 1)
    return torch.where(steady, halves, torch.where(mean.isnan(), torch.inf, torch.nan))


def movement(halves: Tensor, surface: Tensor, step: float, sway: float) -> Tensor:
    """By how many standard errors each beam's surface moves more than furniture may.

    Noise belongs to one scan and flicker to one beam, while a body moves neighbouring beams together, for a while. So
    the covariance between a beam in one half of a window and the next beam in the other half estimates the squared
    movement, free of both. Furniture may have sway², and what a wobbling scanner would cause.
    A drift of all beams together is the scanner's, and is left out.

    Args:
        halves: (windows, 2, beams), from `window_ranges`.
        surface: (beams,) ranges.
        step: radians between beams.

    Returns:
        (beams,).
    """
    offset = torch.where((halves - surface).abs() < SAME_THING, halves, torch.nan)
    offset = offset - offset.nanmean((0, 1))
    walled = (offset.isfinite() * surface * step).nansum(-1, keepdim=True) > WALLS
    offset = offset - offset.nanmedian(-1, keepdim=True).values * walled
    rise = surface.diff()
    excess = (offset[..., 1:] * offset[..., :-1].flip(1)).mean(1) - sway**2 - (rise * WOBBLE / step) ** 2

    def around(pairs: Tensor) -> Tensor:
        return pad(pairs, (NEIGHBOURS, NEIGHBOURS), value=torch.nan).unfold(-1, 2 * NEIGHBOURS, 1)

    joined = (around(rise).abs() < SAME_THING) & ((around(surface[1:]) - surface[:, None]).abs() < SAME_THING)
    pooled = torch.where(joined, around(excess), torch.nan).nanmean(-1)
    mean, count = pooled.nanmean(0), pooled.isfinite().sum(0)
    return mean / ((pooled - mean).square().nanmean(0) / (count - 1)).sqrt()


def background_ranges(halves: Tensor, step: float, sway: float | None) -> Tensor:
    """(beams,) ranges: an echo from nearer than this is foreground. inf where nothing stands still.

    A beam's background is the farthest surface that it sees, unless that sways. The surface that it usually sees takes
    its place if the beam hardly ever gets past it, or if it is clearly at rest for most of a long recording, as a door
    is. `sway` is None for an empty room.
    """
    windows = halves.nanmean(1)
    echoes = torch.where(windows.isinf(), torch.nan, windows)
    usual, farthest = surfaces = torch.stack([echoes.nanmedian(0).values, echoes.nan_to_num(0).amax(0)])
    seen = ((windows - surfaces[:, None]).abs() < SAME_THING).sum(1)
    still = seen > windows.isinf().sum(0) / 4  # else someone stood for a while before open space
    if sway is not None:
        scores = torch.stack([movement(halves, surface, step, sway) for surface in surfaces])
        moves = scores > SURE
        still &= ~moves & ~(moves[0] & (farthest - usual < SAME_THING))
        opaque = (echoes > usual + SAME_THING).sum(0) < seen[0] / 10
        still[0] &= opaque | ((scores[0] < -SURE) & (seen[0] > max(len(windows) / 2, LONG)))
    nearest = torch.where(still, surfaces, torch.inf).amin(0)
    return -max_pool1d(-nearest[None], 3, 1, 1)[0] - MARGIN  # a beam that grazes an edge flickers between its sides
