"""The background model: what voices in general sound like, against which each one is described.

All that is kept of a stretch of speech is its *sums*, (..., components + TIMBRE_ROWS, dims + 1): the mixture's (see
`ops.voices`), then the timbre network's, laid out in rows with no count. The sums of two stretches add up.
"""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.errors import UserError
from gpuspk.models.likeness import Prints
from gpuspk.models.mixture_file import load_mixture
from gpuspk.models.timbre import PATCH, Timbre
from gpuspk.ops.mixture import component_scores
from gpuspk.ops.mixture_types import Mixtures
from gpuspk.ops.voices import adapted_shifts, frame_count, gradients, voice_sums, whiten, whitening
from gpuspk.settings.mfcc import MfccSettings
from gpuspk.settings.voice import FEATURES

SHIPPED = Path(__file__).parents[1] / "data" / "background"
TIMBRE_ROWS = 4
TIMBRE_SHARE = 0.2  # of the cosine of two voiceprints
TIMBRE_SHARE_SEATED = 0.5  # of the cosine of two voices of one recording
TIMBRE_SHARE_OF_CELL = 0.1  # of the cosine of two cells


class Background:
    """Turns speech into sums, and sums into vectors that can be compared."""

    def __init__(self, band: str, mixture: Mixtures, extras: dict[str, Tensor], device: torch.device) -> None:
        """`extras` holds the timbre network and `variability`, a factor of the covariance of shifts to discount."""
        self.band, self.features, self.device = band, full_features(FEATURES[band]), device
        stamp = mixture.means.numpy().tobytes() + extras["last.bias"].numpy().tobytes()
        self.key = hashlib.sha256(stamp).hexdigest()  # of all that sums depend on
        self.mixture = Mixtures(*(part.float() for part in mixture.parameters)).to(device)
        self._basis = whitening(extras["variability"]).to(device)
        self._timbre = Timbre(self.features.filters, timbre_size(band)).requires_grad_(False)
        self._timbre.load_state_dict({name: extras[name] for name in self._timbre.state_dict()})
        self._timbre.to(device)

    def sums(self, frames: Tensor, weights: Tensor) -> Tensor:
        """Frames of `features` (..., frames, dims), and how much each counts (..., frames), to sums."""
        whole = frames.shape[-2] // PATCH * PATCH
        patches = self._timbre(frames[..., :whole, : self.features.filters].unflatten(-2, (-1, PATCH)))
        timbre = (patches * weights[..., :whole].unflatten(-1, (-1, PATCH)).sum(-1, keepdim=True)).sum(-2)
        moments = voice_sums(mixture_features(frames, FEATURES[self.band]), weights, self.mixture)
        return torch.cat([moments, pad(timbre.unflatten(-1, (TIMBRE_ROWS, -1)), (0, 1))], -2)

    def silence(self, count: int) -> Tensor:
        """The sums of `count` stretches with no speech."""
        components, dims = self.mixture.means.shape
        return torch.zeros(count, components + TIMBRE_ROWS, dims + 1, device=self.device)

    def prints(self, sums: Tensor) -> Prints:
        """Unit vectors whose cosine is near 0 for two people, whatever the room."""
        shifts = whiten(adapted_shifts(sums[..., :-TIMBRE_ROWS, :], self.mixture.weights), self._basis)
        return Prints(_joined(shifts, sums, TIMBRE_SHARE), frame_count(sums))

    def seated(self, sums: Tensor) -> Tensor:
        """Unit vectors that keep the sound of the seat, which within one recording helps to tell people apart."""
        return _joined(adapted_shifts(sums[..., :-TIMBRE_ROWS, :], self.mixture.weights), sums, TIMBRE_SHARE_SEATED)

    def directions(self, sums: Tensor) -> Tensor:
        """Unit vectors of stretches too short to adapt to: they point to their voice only on average."""
        return _joined(gradients(sums[..., :-TIMBRE_ROWS, :], self.mixture.weights), sums, TIMBRE_SHARE_OF_CELL)


def _joined(shifts: Tensor, sums: Tensor, share: float) -> Tensor:
    parts = (shifts, 1 - share), (sums[..., -TIMBRE_ROWS:, :-1].flatten(-2), share)
    return torch.cat(
        [part * (weight**0.5 / part.norm(dim=-1, keepdim=True).clamp_min(1e-9)) for part, weight in parts], -1
    )


def full_features(features: MfccSettings) -> MfccSettings:
    """Features that hold the mixture's, and also every other cepstrum for the timbre network."""
    return replace(features, cepstra=features.filters - 1, energy="c0")


def mixture_features(frames: Tensor, features: MfccSettings) -> Tensor:
    """Pick `features` from frames of `full_features`."""
    return frames.unflatten(-1, (-1, features.filters))[..., : features.cepstra].flatten(-2)


def timbre_size(band: str) -> int:
    return TIMBRE_ROWS * FEATURES[band].dimensions


def load_background(band: str, device: torch.device, path: str | None = None) -> Background:
    """The shipped model of the `wide` or `narrow` band. A mixture of the user's own stands in for the wide one."""
    if path is None or band != "wide":
        return _shipped(band, device)
    mixture, features, _ = load_mixture(path)
    if features != FEATURES[band]:
        raise UserError(f"{path} models other features than the default method's. Run `gpuspk train` on audio.")
    shipped, extras = _read(band)
    extras["variability"] = _carried_over(shipped, extras["variability"].float(), mixture)
    return Background(band, mixture, extras, device)


@cache
def _shipped(band: str, device: torch.device) -> Background:
    return Background(band, *_read(band), device)


def _read(band: str) -> tuple[Mixtures, dict[str, Tensor]]:
    return load_mixture(SHIPPED / f"{band}.safetensors")[0], load_file(SHIPPED / f"{band}-extras.safetensors")


def _carried_over(source: Mixtures, variability: Tensor, target: Mixtures) -> Tensor:
    """Move each component of `target` as the components of `source` around it move."""

    def scale(mixture: Mixtures) -> Tensor:
        return (mixture.weights[:, None] / mixture.variances).sqrt().float()[..., None]

    moves = variability.unflatten(0, source.means.shape) / scale(source)
    around = component_scores(target.means.float(), source).softmax(-1)
    return (torch.einsum("ts,sdr->tdr", around, moves) * scale(target)).flatten(0, 1)
