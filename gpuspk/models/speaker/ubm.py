"""The universal background model (Reynolds, Quatieri and Dunn, 2000): what voices in general sound like.

All that is kept of a stretch of speech is its *sums*, the Baum-Welch statistics, which add up.
"""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from gpuspk.errors import UserError
from gpuspk.models.gmm.file import load_mixture
from gpuspk.models.tdnn import SHIPPED
from gpuspk.ops.mixture import component_scores
from gpuspk.ops.mixture.supervectors import adapted_shifts, voice_sums, whiten, whitening
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings.mfcc import MfccSettings
from gpuspk.settings.voice import FEATURES

WIDEBAND, NARROWBAND = "ubm", "ubm-narrowband"  # the shipped models: of all frequencies, and of a telephone's
BANDS = {WIDEBAND: FEATURES, NARROWBAND: replace(FEATURES, filters=32, low=300, high=3400)}


class Ubm:
    """Turns frames of its `features` into sums, and sums into vectors that can be compared."""

    def __init__(self, mixture: Mixtures, features: MfccSettings, variability: Tensor, device: torch.device) -> None:
        """`variability` is a factor of the covariance of the shifts that are to be discounted."""
        self.key, self.features = hashlib.sha256(mixture.means.numpy().tobytes()).hexdigest(), features
        self.mixture = Mixtures(*(part.float() for part in mixture.parameters)).to(device)
        self._basis = whitening(variability).to(device)

    def sums(self, frames: Tensor, weights: Tensor | None = None) -> Tensor:
        """Frames (..., frames, dims), and how much each counts (..., frames), to sums."""
        return voice_sums(frames, torch.ones_like(frames[..., 0]) if weights is None else weights, self.mixture)

    def supervectors(self, sums: Tensor) -> Tensor:
        """Unit vectors whose cosine is near 0 for two people, whatever the room."""
        return normalize(whiten(adapted_shifts(sums, self.mixture.weights), self._basis), dim=-1)


def load_ubm(device: torch.device, path: str | None = None) -> Ubm:
    """The shipped model, or one on a mixture from `gpuspk train`."""
    if path is None:
        return shipped_ubm(WIDEBAND, device)
    mixture, features, _ = load_mixture(path)
    if features != FEATURES:
        raise UserError(f"{path} models other features than the default method's. Run `gpuspk train` on audio.")
    source, _, variability = _read(WIDEBAND)
    return Ubm(mixture, features, _carried_over(source, variability, mixture), device)


@cache
def shipped_ubm(name: str, device: torch.device) -> Ubm:
    return Ubm(*_read(name), device)


def ubm_files(name: str, folder: Path = SHIPPED) -> tuple[Path, Path]:
    """Of the mixture, and of its variability."""
    return folder / f"{name}.safetensors", folder / f"{name}-variability.safetensors"


def _read(name: str) -> tuple[Mixtures, MfccSettings, Tensor]:
    mixture, variability = ubm_files(name)
    return load_mixture(mixture)[0], BANDS[name], load_file(variability)["variability"].float()


def _carried_over(source: Mixtures, variability: Tensor, target: Mixtures) -> Tensor:
    """Move each component of `target` as the components of `source` around it move."""

    def scale(mixture: Mixtures) -> Tensor:
        return (mixture.weights[:, None] / mixture.variances).sqrt().float()[..., None]

    moves = variability.unflatten(0, source.means.shape) / scale(source)
    around = component_scores(target.means.float(), source).softmax(-1)
    return (torch.einsum("ts,sdr->tdr", around, moves) * scale(target)).flatten(0, 1)
