"""Settings of the default method for voices."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from gpuspk.errors import UserError
from gpuspk.settings.mfcc import MfccSettings

# The UBM's features. None depends on the level.
FEATURES = MfccSettings(window=0.03, filters=56, low=40, high=7600, cepstra=20, lifter=0, energy="none", deltas=1)
MOST_VOICES = 32


@dataclass(frozen=True)
class VoiceSettings:
    """How voice evidence is made."""

    background: str | None = None  # a UBM from `gpuspk train`; it selects the built-in embedder
    count: int | None = None  # how many people talk at one microphone; unsaid, gpuspk finds out
    split: float = 0.0  # added to the log-odds that two voices need to be merged; higher gives more voices
    min_count: int | None = None  # the fewest who may talk, where `count` is not known
    max_count: int | None = None  # the most
    segmenter: str | None = None  # a segmenter by its name, in place of the one that `models` chooses
    embedder: str | None = None  # an embedder by its name, in place of the one that `models` chooses

    def __post_init__(self) -> None:
        counts = {key: value for key in ("min_count", "count", "max_count") if (value := vars(self)[key]) is not None}
        for key, value in counts.items():
            if not 1 <= value <= MOST_VOICES:
                raise UserError(f"voice.{key}={value} must lie between 1 and {MOST_VOICES}.")
        for (low, least), (high, most) in pairwise(counts.items()):
            if least > most:
                raise UserError(f"voice.{low}={least} is above voice.{high}={most}. Change one, or leave it out.")
        if self.background and self.embedder not in (None, "builtin"):
            raise UserError(f"voice.background is for the built-in embedder, not {self.embedder}. Leave one out.")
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
