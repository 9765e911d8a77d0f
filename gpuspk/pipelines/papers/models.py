"""The two papers' models: trained from a bank's audio when first needed, and kept in the bank."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.models.gmm.em import train
from gpuspk.ops.filters import is_narrowband
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings import Settings
from gpuspk.settings.mfcc import MfccSettings

log = logging.getLogger(__name__)

POOLED_FRAMES = 200_000  # the most frames, of all speakers together, in a general or noise model
TELEPHONE = 4000.0  # hertz, the bandwidth of a clip that `is_narrowband`


def shared_band(features: MfccSettings, bandwidth: float, bank: Bank, speakers: Sequence[Speaker]) -> MfccSettings:
    """The features, cut down to the band that both a recording of `bandwidth` hertz and all enrolment clips have."""

    def build() -> dict[str, Tensor]:
        clips = (bank.audio(clip)[: 60 * RATE] for speaker in speakers for clip in speaker.clips)
        return {"narrow": torch.tensor([any(map(is_narrowband, clips))])}

    if speakers and bank.derived("narrowband", speakers, build)["narrow"]:
        bandwidth = min(bandwidth, TELEPHONE)
    return features if bandwidth >= features.high else replace(features, high=0.9 * bandwidth)


def band_notes(band: MfccSettings) -> list[str]:
    """What a result should say about `shared_band`."""
    note = f"The recording or an enrolment is narrowband: names rest on sound below {band.high:.0f} Hz alone."
    return [note] if band.high < RATE / 2 else []


def paper_models(
    bank: Bank, speakers: Sequence[Speaker], settings: Settings, key: str, frames: Callable[[], list[Tensor]]
) -> Mixtures:
    """One model for each set that `frames` gives: first the general or noise model, then the speakers'.

    `key` tells apart what the frames depend on, other than the speakers' audio.
    """
    if not speakers:
        raise UserError(f"Nobody is enrolled in {bank.path}, and method=paper needs someone. Run `gpuspk enroll`.")
    components = settings.gmm.components

    def build() -> dict[str, Tensor]:
        log.info("Training the paper's models: %d speakers, %d mixtures each", len(speakers), components)
        shared, *own = frames()
        for speaker, features in zip(speakers, own, strict=True):
            if len(features) < components:
                raise UserError(
                    f"{bank.path}: {speaker.name} has {len(features) / 100:.1f} s of speech, too little for "
                    f"{components} mixtures. Enrol more of it, or lower gmm.components (paper.live_components for "
                    "one microphone)."
                )
        shared = shared[torch.arange(max(len(shared), components), device=shared.device) % len(shared)]
        models = train([shared, *own], settings.gmm, settings.seed)
        return {str(index): part.float() for index, part in enumerate(models.parameters)}

    stored = bank.derived(f"{key} {settings.gmm} {settings.seed}", speakers, build)
    return Mixtures(stored["0"], stored["1"], stored["2"]).to(resolve_device(settings.device))


def pooled(sets: Sequence[Tensor]) -> Tensor:
    """The frames of all sets, evenly thinned to about `POOLED_FRAMES`."""
    stride = 1 + sum(map(len, sets)) // POOLED_FRAMES
    return torch.cat([frames[::stride] for frames in sets])
