"""The seam between the costly half of a method and the cheap half that a sweep repeats."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from gpuspk.io.meeting.tracks import Tracks


@dataclass(frozen=True)
class Evidence:
    """Per frame and position: how likely speech is, where it comes from and whose voice it is like.

    One microphone is one array, whose positions are the first and, by the default method, the second talker.
    A method that fuses its arrays early keeps one array.
    """

    name: str
    source: Path
    duration: float  # seconds
    step: float  # seconds per frame; frame i spans i * step to (i + 1) * step
    speakers: tuple[str, ...]  # display names of the enrolled people under consideration
    speech: Tensor  # (arrays, frames, positions): log-odds of speech against noise
    voices: Tensor | None = None  # (arrays, frames, positions, voices): log-likelihood ratios
    talker: Tensor | None = None  # (frames, positions): in place of `voices`, where there may be many, the likeliest
    certainty: Tensor | None = None  # (frames, positions): the chance that `talker` talks
    identity: Tensor | None = None  # (voices, speakers): pooled log-odds against a stranger; None: voices are speakers
    voiceprints: Tensor | None = None  # (voices, dimensions), unit length
    alike: Tensor | None = None  # (voices, voices): log-odds that two tracks are one person's
    turn_weights: tuple[float, ...] = ()  # of the regression that gives a turn its confidence
    weights: Tensor | None = None  # (arrays, frames): the quality of each array
    tracks: Tracks | None = None  # position p is `tracks.people[p]`
    notes: tuple[str, ...] = ()
    models: dict[str, str] = field(default_factory=dict)  # the names of the segmenter and the embedder
