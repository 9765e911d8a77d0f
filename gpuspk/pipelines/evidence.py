"""The seam between the costly half of a method and the cheap half that a sweep repeats."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.speaker.scoring import Voices


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What every method knows of an input. A position is a place in which one person can talk at a time."""

    name: str
    source: Path | None  # none for audio in memory
    duration: float  # seconds
    step: float  # seconds per frame; frame i spans i * step to (i + 1) * step
    speakers: tuple[str, ...]  # display names of the enrolled people under consideration
    speech: Tensor  # (..., frames, positions): above 0 where speech is likelier than noise
    notes: tuple[str, ...] = ()
    models: dict[str, str] = field(default_factory=dict)  # the names of the segmenter and the embedder


@dataclass(frozen=True, kw_only=True)
class VoiceEvidence(Evidence):
    """Voices that were told apart and embedded, and are yet to be named. `speech` (frames, positions) is log-odds."""

    identity: Tensor  # (voices, speakers): log-odds against a stranger
    voiceprints: Tensor  # (voices, dimensions), unit length
    sums: Tensor = field(default_factory=lambda: torch.zeros(0, 0))  # with `seconds`, the parts of `voices`
    seconds: Tensor = field(default_factory=lambda: torch.zeros(0))

    @property
    def voices(self) -> Voices:
        """The pooled embeddings, from which `identity` can be made again for other people."""
        return Voices(self.sums, self.seconds)


@dataclass(frozen=True, kw_only=True)
class MonoEvidence(VoiceEvidence):
    """Of one microphone, or of one per person. Each has two positions: a talker, and one who talks over them."""

    talker: Tensor  # (frames, positions): the likeliest voice
    certainty: Tensor  # (frames, positions): the chance that `talker` is the one
    turn_weights: tuple[float, ...]  # of the regression that gives a turn its confidence
    channels: tuple[int, ...] = ()  # the number of each microphone, if each person has one
    given_names: tuple[str, ...] = ()  # for each voice, the name that its channel gives it, or ""


@dataclass(frozen=True, kw_only=True)
class TrackedEvidence(Evidence):
    """Of a meeting file: position p is `tracks.people[p]`."""

    tracks: Tracks


@dataclass(frozen=True, kw_only=True)
class ArrayEvidence(VoiceEvidence, TrackedEvidence):
    """Of arrays that are fused early. Each position has one voice, and a `speech` of -∞ while it is absent."""

    alike: Tensor  # (voices, voices): log-odds that two tracks are one person's


@dataclass(frozen=True, kw_only=True)
class LivePaperEvidence(Evidence):
    """The live paper's votes. `speech` (frames, 1) is the winning speaker's votes less the noise's."""

    leads: Tensor  # (frames, speakers): the winner's mean log-likelihood ratio to the next best; -∞ for the rest


@dataclass(frozen=True, kw_only=True)
class ArrayPaperEvidence(TrackedEvidence):
    """The array paper's scores. `speech` (arrays, frames, positions) is the general model against the noise model."""

    voices: Tensor  # (arrays, frames, positions, speakers): each speaker's model against the general one
    weights: Tensor  # (arrays, frames): the quality of each array
