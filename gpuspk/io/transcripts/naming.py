"""Put names on a transcript: a recogniser's JSON, SRT or WebVTT."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuspk.constants import UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.paths import printable, read_text
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.clocks import APART, SampleClock, fit
from gpuspk.io.transcripts.passages import Document, Span
from gpuspk.io.transcripts.recognised import Recognised
from gpuspk.io.transcripts.speakers import Voices, name_passages
from gpuspk.io.transcripts.splitting import split_by_length
from gpuspk.io.transcripts.subtitles import Subtitles

NAMED = ".named"  # between NAME and the suffix of a named transcript


@dataclass(frozen=True)
class Cue:
    """Plain text that one voice said, on a player's clock."""

    start: float
    end: float
    text: str
    speaker: str | None


@dataclass(frozen=True)
class Transcript:
    """A transcript with names."""

    path: Path  # of the original
    cues: tuple[Cue, ...]  # split where the speaker changes
    text: str  # the whole file in its own format
    notes: tuple[str, ...] = ()


def read_document(path: Path, text: str, names: Sequence[str] = (), split: bool = False) -> Document:
    """Raises UserError unless `text` is a transcript. One without a word is."""
    if not text.strip():
        return Recognised(path, "[]") if path.suffix.lower() == ".json" else Subtitles(path, "WEBVTT")
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
        return Recognised(path, text, split)
    return Subtitles(path, text, names, split)


def name_transcript(
    path: Path, timeline: Timeline, copy: Path | None = None, *, shifts: Sequence[Span] = (), split: bool = False
) -> Transcript:
    """Give each segment or cue, and each word that has a time, the name of whoever said it.

    Args:
        copy: is read in place of `path`.
        shifts: the recording's `clock_shifts`. With any, the transcript may be on either of two clocks.
        split: cut cues where the speaker changes.
    """
    text, voices, clock = read_text(copy or path), Voices(timeline.turns), None
    document = read_document(path, text, [*voices.turns], split)
    passages, notes = document.passages, [*document.notes]
    if passages and (other := SampleClock(shifts)).apart > APART:
        counted = Voices(other.from_player(timeline.turns))
        if fit(passages, counted) > fit(passages, voices):
            voices, clock = counted, other
        notes.append(
            f"the recording starts late or has gaps, {other.apart:.1f} s in all. These times fit the speech when they "
            f"count {'only its samples' if clock else 'as a player does'}, and were taken so."
        )
    if passages and (first := min(passage.start for passage in passages)) > timeline.duration:
        raise UserError(
            f"{path} begins at {first:g} s, after {timeline.name} has ended at {timeline.duration:g} s. "
            "Its times must count from the start of this recording."
        )
    names = (split_by_length if split else name_passages)(passages, voices)
    said = [
        (run, "".join(own.pieces[run.pieces])) for own, (_, runs) in zip(passages, names, strict=True) for run in runs
    ]
    spans = [(max(run.start, 0), max(run.end, 0)) for run, _ in said]
    cues = tuple(
        Cue(*span, " ".join(words.split()), run.speaker)
        for span, (run, words) in zip(clock.to_player(spans) if clock else spans, said, strict=True)
        if words.strip()
    )
    notes += [] if cues else ["it is empty, so there is no text to name."]
    named = document.named(names, voices.main) if passages else text
    return Transcript(path, cues, named, tuple(f"{printable(path.name)}: {note}" for note in notes))


def read_labels(path: Path) -> list[Turn]:
    """Who speaks in each cue, by the file's own word. Nobody is `unknown`, and several people are overlap."""
    subtitles = Subtitles(path, read_text(path))
    if not any(voices := subtitles.voices()):
        raise UserError(f"{path} does not name its speakers. Export it with names, as `<v Name>` or `Name: text`.")
    return sorted(
        Turn(cue.start, cue.end, name)
        for cue, own in zip(subtitles.cues, voices, strict=True)
        if cue.end > cue.start
        for name in {" ".join(name.split()) for name in own} - {""} or {UNKNOWN}
    )
