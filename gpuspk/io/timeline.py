"""Who spoke when: what every method returns and every writer takes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuspk.io import timeline_views as views

if TYPE_CHECKING:
    from gpuspk.io.meeting.tracks import Tracks


@dataclass(frozen=True, order=True)
class Turn:
    """One stretch of one voice, in seconds."""

    start: float
    end: float
    speaker: str  # a display name, `unknown` or `unknown-N`
    confidence: float = 1.0  # the chance that `speaker` is right
    person: str | None = None  # the track or seat, where positions are known
    channel: int | None = None  # counted from 0, where each person has their own


@dataclass(frozen=True)
class Timeline:
    """The result for one recording or meeting."""

    name: str
    duration: float
    turns: tuple[Turn, ...]
    source: Path | None = None  # the audio or meeting file
    tracks: "Tracks | None" = None  # where people were, for a meeting file
    notes: tuple[str, ...] = ()  # what the user should know, such as a dropped microphone
    voiceprints: dict[str, list[float]] = field(default_factory=dict)  # per unknown voice, to find it elsewhere
    models: dict[str, str] = field(default_factory=dict)  # the names of the segmenter and the embedder that made it

    def talk_time(self) -> dict[str, float]:
        """Seconds per speaker, the most talkative first."""
        seconds: dict[str, float] = defaultdict(float)
        for turn in self.turns:
            seconds[turn.speaker] += turn.end - turn.start
        return dict(sorted(seconds.items(), key=lambda item: -item[1]))

    def to_annotation(self) -> Any:
        """The turns as a `pyannote.core.Annotation`."""
        return views.annotation(self.turns, self.name)

    def to_dataframe(self) -> Any:
        """The turns as a `pandas.DataFrame`, with a column for each field of `Turn`."""
        return views.table(self.turns, Turn)

    def _repr_svg_(self) -> str:
        """How Jupyter draws it."""
        return views.drawing(self.turns, [*self.talk_time()], self.duration, self.name)

    def _repr_html_(self) -> str:
        """Notebooks prefer this, in which the drawing takes the colours of their theme."""
        return self._repr_svg_()

    def renamed(self, names: Mapping[str, str]) -> "Timeline":
        """The same result, with each old name in `names` replaced by its new one."""
        names = {old: new for old, new in names.items() if old != new}
        turns = (
            Turn(turn.start, turn.end, names[turn.speaker], turn.confidence, turn.person, turn.channel)
            if turn.speaker in names
            else turn
            for turn in self.turns
        )
        return replace(self, turns=tuple(turns))
