"""Find the microphones of an array that would spoil its beams."""

import torch
from torch import Tensor

from gpuspk.ops.array.beamform import DEAD

FAULTS = ("silent", "much noisier than the others", "out of step with the others (unplugged, or wired in reverse)")
NOISY = 10.0  # times the usual power
AGREED = 0.5  # the mean cosine of two microphones' phase difference, above which they hear one sound
SHARE = 0.25  # of the chunks, in which a fault must show


def faults(levels: Tensor, low: Tensor) -> Tensor:
    """Which microphones have which of `FAULTS`. An array that is silent as a whole has none.

    Args:
        levels: (..., mics, chunks, bands), power.
        low: (..., mics, snapshots), complex: bins of waves so long that neighbouring microphones must agree.

    Returns:
        (faults, ..., mics), bool; at most one for each microphone.
    """
    level = levels.clamp_min(1e-20).log().mean(-1).exp()
    phases = low.sgn()
    cosines = (phases @ phases.mH).real
    cosines.diagonal(dim1=-2, dim2=-1).zero_()
    agreement = cosines.amax(-1) / low.shape[-1]
    sound = agreement > AGREED * (agreement > AGREED).any(-1, keepdim=True)  # these set the usual level
    usual = level.where(sound[..., None], torch.nan).nanmedian(-2, keepdim=True).values
    silent, noisy = (torch.stack([level < DEAD * usual, level > NOISY * usual]).float().mean(-1) > SHARE).unbind()
    typical = agreement.masked_fill(silent | noisy, torch.nan).nanmedian(-1, keepdim=True).values
    apart = (typical > AGREED) & (agreement < 0.4 * typical)
    return torch.stack([silent, noisy & ~silent, apart & ~silent & ~noisy])
