"""Settings of the default method for voices."""

import math
from dataclasses import dataclass, field

from gpuspk.errors import UserError
from gpuspk.settings.mfcc import MfccSettings

# No feature depends on the level. The narrow band is what a telephone or an 8 kHz recording keeps.
FEATURES = {
    "wide": MfccSettings(window=0.03, filters=56, low=40, high=7600, cepstra=20, lifter=0, energy="none", deltas=1),
    "narrow": MfccSettings(window=0.03, filters=36, low=100, high=3600, cepstra=14, lifter=0, energy="none", deltas=1),
}
MOST_VOICES = 32


@dataclass(frozen=True)
class VoiceSettings:
    """How voice evidence is made."""

    background: str | None = None  # a model from `gpuspk train`, in place of the shipped one
    count: int | None = None  # how many people talk at one microphone; unsaid, gpuspk finds out
    split: float = 0.0  # added to the log-odds that two voices need to be merged; higher gives more voices

    def __post_init__(self) -> None:
        if self.count is not None and not 1 <= self.count <= MOST_VOICES:
            raise UserError(f"voice.count={self.count} must lie between 1 and {MOST_VOICES}.")
        if not math.isfinite(self.split):
            raise UserError(f"voice.split={self.split} must be a finite number.")


@dataclass(frozen=True)
class NamingDecision:
    """How turns and names are decided from voice evidence."""

    speech_threshold: float = field(default=-1.2, metadata={"sweep": (-4.0, 2.0)})  # log-odds that count as speech
    pause: float = field(default=0.5, metadata={"sweep": (0.0, 1.5)})  # seconds of silence that do not end a turn
    unknown_threshold: float = field(default=0.0, metadata={"sweep": (-6.0, 6.0)})  # log-odds that a name needs

    def __post_init__(self) -> None:
        if not 0 <= self.pause <= 10:
            raise UserError(f"naming.pause={self.pause} must lie between 0 and 10 seconds.")
        if not (math.isfinite(self.speech_threshold) and math.isfinite(self.unknown_threshold)):
            raise UserError("naming.speech_threshold and naming.unknown_threshold must be finite numbers.")
