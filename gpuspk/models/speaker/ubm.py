"""The universal background model (Reynolds, Quatieri and Dunn, 2000): what voices in general sound like.

All that is kept of a stretch of speech is its *sums*, the Baum-Welch statistics, which add up.
"""

import hashlib
from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.errors import UserError
from gpuspk.models.gmm.file import load_mixture
from gpuspk.models.tdnn import SHIPPED
from gpuspk.ops.mixture import component_scores
from gpuspk.ops.mixture.supervectors import adapted_shifts, gradients, voice_sums, whiten, whitening
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings.voice import FEATURES

MIXTURE, VARIABILITY = "ubm.safetensors", "ubm-variability.safetensors"


class Ubm:
    """Turns frames of `FEATURES` into sums, and sums into vectors that can be compared."""

    def __init__(self, mixture: Mixtures, variability: Tensor, device: torch.device) -> None:
        """`variability` is a factor of the covariance of the shifts that are to be discounted."""
        self.key = hashlib.sha256(mixture.means.numpy().tobytes()).hexdigest()
        self.mixture = Mixtures(*(part.float() for part in mixture.parameters)).to(device)
        self._basis = whitening(variability).to(device)

    def sums(self, frames: Tensor, weights: Tensor | None = None) -> Tensor:
        """Frames (..., frames, dims), and how much each counts (..., frames), to sums."""
        return voice_sums(frames, torch.ones_like(frames[..., 0]) if weights is None else weights, self.mixture)

    def silence(self, count: int) -> Tensor:
        """The sums of `count` stretches with no speech."""
        components, dims = self.mixture.means.shape
        return self._basis.new_zeros(count, components, dims + 1)

    def supervectors(self, sums: Tensor) -> Tensor:
        """Unit vectors whose cosine is near 0 for two people, whatever the room."""
        return normalize(whiten(adapted_shifts(sums, self.mixture.weights), self._basis), dim=-1)

    def directions(self, sums: Tensor) -> Tensor:
        """Unit vectors of stretches too short to adapt to: they point to their voice only on average."""
        return normalize(gradients(sums, self.mixture.weights), dim=-1)


def load_ubm(device: torch.device, path: str | None = None) -> Ubm:
    """The shipped model, or one on a mixture from `gpuspk train`."""
    if path is None:
        return _shipped(device)
    mixture, features, _ = load_mixture(path)
    if features != FEATURES:
        raise UserError(f"{path} models other features than the default method's. Run `gpuspk train` on audio.")
    return Ubm(mixture, _carried_over(*_read(), mixture), device)


@cache
def _shipped(device: torch.device) -> Ubm:
    return Ubm(*_read(), device)


def _read() -> tuple[Mixtures, Tensor]:
    return load_mixture(SHIPPED / MIXTURE)[0], load_file(SHIPPED / VARIABILITY)["variability"].float()


def _carried_over(source: Mixtures, variability: Tensor, target: Mixtures) -> Tensor:
    """Move each component of `target` as the components of `source` around it move."""

    def scale(mixture: Mixtures) -> Tensor:
        return (mixture.weights[:, None] / mixture.variances).sqrt().float()[..., None]

    moves = variability.unflatten(0, source.means.shape) / scale(source)
    around = component_scores(target.means.float(), source).softmax(-1)
    return (torch.einsum("ts,sdr->tdr", around, moves) * scale(target)).flatten(0, 1)
