"""Find the moments of a recording when nobody talks, in one pass and in flat memory."""

import math

import torch
from torch import Tensor

from gpuspk.ops.array.beamform import dead_microphones

PIECE = 1600  # samples per moment
KEPT = 100  # moments
SPREAD = 1.3  # a quiet moment has at most this many times the power of the quietest
RUMBLE = 1.6  # and at most this many times the others' undifferenced power, in which a vowel's echo shows
FEWEST = 10  # moments that are taken however loud they are
DEAD_SHARE = 0.02  # a microphone that hears nothing for more than this share of the time cannot be relied on


class QuietMoments:
    """Keeps an array's quietest tenths of a second, and notices microphones that hear nothing.

    Loudness is that of the differenced signal, in which speech stands out from rumble, at the loudest of a few
    microphones. Digital silence is not the room's noise, and is passed over.
    """

    def __init__(self, microphones: int, block: int, device: torch.device) -> None:
        """`block` is the most samples that one push will bring."""
        slots = KEPT + block // PIECE
        self._pieces = torch.empty(microphones, slots, PIECE, device=device)
        self._loudness = torch.full((slots,), math.inf, device=device)
        self._dead = torch.zeros(microphones, device=device)
        self._heard = torch.zeros((), device=device)

    def push(self, samples: Tensor) -> None:
        """Take (microphones, n). Samples beyond a multiple of `PIECE` are dropped."""
        count = samples.shape[1] // PIECE
        pieces = samples[:, : count * PIECE].unflatten(1, (count, PIECE))
        power = torch.linalg.vector_norm(pieces, dim=2).square_().T
        self._dead += dead_microphones(power).sum(0)
        self._heard += power.any(1).sum()
        steps = pieces[:: math.ceil(len(pieces) / 3)].diff()
        loudness = torch.linalg.vector_norm(steps, dim=2).amax(0).square_()
        whole = pieces[..., :2].any((0, 2)) & pieces[..., -2:].any((0, 2))
        loudest = self._loudness.topk(count).indices
        self._loudness[loudest] = loudness.where(whole, math.inf)
        self._pieces.index_copy_(1, loudest, pieces)

    def noise(self) -> Tensor:
        """The quiet moments, (moments, microphones, `PIECE`). If all was digital silence, one of zeros."""
        loudness, slots = self._loudness.topk(KEPT, largest=False)
        quiet = (loudness <= SPREAD * loudness[FEWEST // 2]) | (torch.arange(KEPT, device=slots.device) < FEWEST)
        slots = slots[quiet & loudness.isfinite()]
        pieces = (self._pieces[:, slots] if len(slots) else torch.zeros_like(self._pieces[:, :1])).transpose(0, 1)
        power = torch.linalg.vector_norm(pieces, dim=2).square_().sum(1)
        return pieces[power <= RUMBLE * power.median()]

    def dead(self) -> Tensor:
        """(microphones,), true for those that dropped out."""
        return self._dead > DEAD_SHARE * self._heard
