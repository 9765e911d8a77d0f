"""Put names on a transcript that another program made: Whisper or WhisperX JSON, SRT or WebVTT."""

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from gpuspk import limits
from gpuspk.constants import UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.labels.frames import seconds_within
from gpuspk.io.paths import read_text, write_text
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.subtitles import VOICE, parse_subtitles, plain, with_prefix, with_voice

SUFFIXES = (".json", ".vtt", ".srt")  # in order of preference: the first is likeliest to have word times
REACHES = (0.0, 0.25, 0.5, 1.0, 2.0)  # seconds around a text in which to look for a voice, the nearest first
PREFIX = re.compile(rf"([^:\n]{{1,{limits.NAME_LENGTH}}}):\s")
Span = tuple[float, float]


@dataclass(frozen=True)
class Cue:
    """Plain text that one voice said."""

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


def find_transcript(recording: Path) -> Path | None:
    """The transcript beside a recording: `NAME.vtt`, `NAME.wav.vtt`, `NAME.en.vtt` or `NAME.transcript.vtt`."""
    for suffix in SUFFIXES:
        for stem in (recording.stem, recording.name, f"{recording.stem}.transcript", f"{recording.stem}.en"):
            for path in (recording.with_name(stem + end) for end in (suffix, suffix.upper()) if len(stem) < 250):
                if path.is_file() and (suffix != ".json" or re.search(rb'"segments"\s*:', path.read_bytes())):
                    return path
    return None


def name_transcript(path: Path, timeline: Timeline, copy: Path | None = None) -> Transcript:
    """Give each segment or cue, and each word that has a time, the name of whoever talks most during it.

    A `copy` is read in place of `path`.
    """
    text = read_text(copy or path)
    whisper = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    cues, named = (_name_whisper if whisper else _name_subtitles)(path, text, timeline.turns)
    if cues and (first := min(cue.start for cue in cues)) > timeline.duration:
        raise UserError(
            f"{path} begins at {first:g} s, after {timeline.name} has ended at {timeline.duration:g} s. "
            "Its times must count from the start of this recording."
        )
    return Transcript(path, tuple(cues), named)


def write_transcript(transcript: Transcript, out_dir: Path, name: str) -> Path:
    """Write `NAME.named.srt`, `.vtt` or `.json`, which is neither the original nor the result, and return its path."""
    path = out_dir / f"{name}.named{transcript.path.suffix.lower()}"
    write_text(path, transcript.text)
    return path


def read_labels(path: Path) -> list[Turn]:
    """Who speaks in each cue: by `<v Name>`, as Teams writes it, or by `Name: `, as Zoom does.

    A cue that names nobody is `unknown`, and one that names several people is overlap.
    """
    subtitles = [cue for cue in parse_subtitles(path, read_text(path).split("\n")) if cue.end > cue.start]
    names = [[*map(html.unescape, VOICE.findall(cue.payload))] for cue in subtitles]
    if not any(names):
        names = [[match[1].strip("[]")] if (match := PREFIX.match(plain(cue.payload))) else [] for cue in subtitles]
        if sum(map(bool, names)) <= len(names) / 2:  # a colon here and there is punctuation
            raise UserError(f"{path} does not name its speakers. Export it with names, as `<v Name>` or `Name: text`.")
    return sorted(
        Turn(cue.start, cue.end, name)
        for cue, own in zip(subtitles, names, strict=True)
        for name in {" ".join(name.split()) for name in own} - {""} or {UNKNOWN}
    )


def _speakers(turns: Sequence[Turn], spans: Sequence[Span], likely: Sequence[str | None] = ()) -> list[str | None]:
    """Who talks most in each span, or else nearest to it. The `likely` name wins ties, and spans with no voice.

    Other ties go to whoever talks least around the span: text that begins and ends with an interjection is its own.
    """
    voices: dict[str, list[Turn]] = {}
    for turn in turns:
        voices.setdefault(turn.speaker, []).append(turn)
    found = np.array(likely or [None] * len(spans), object)
    if not voices or not spans:
        return [*found]
    names, (starts, ends) = np.array([*voices], object), np.array(spans).T
    favoured, unsettled = names[:, None] == found, np.ones(len(spans), bool)
    within = [np.stack([seconds_within(own, starts - by, ends + by) for own in voices.values()]) for by in REACHES]
    quiet_around = 1 - (within[-1] - within[0]) / (2 * REACHES[-1])
    for seconds in within:
        seconds += 1e-4 * (favoured + quiet_around.clip(0) / 2) * (seconds > 0)
        found = np.where(unsettled & seconds.any(0), names[seconds.argmax(0)], found)
        unsettled &= ~seconds.any(0)
    return [*found]


def _name_parts(turns: Sequence[Turn], spans: list[Span], parts: list[list[Span]]) -> tuple[list, list[list]]:
    """The speaker of each span, and of each of its timed parts."""
    speakers = _speakers(turns, spans)
    likely = [speaker for speaker, own in zip(speakers, parts, strict=True) for _ in own]
    names = iter(_speakers(turns, [part for own in parts for part in own], likely))
    return speakers, [[next(names) for _ in own] for own in parts]


def _runs(pieces: list[Cue], gap: str = "") -> list[Cue]:
    """Join neighbours that have one speaker."""
    runs = ([*run] for _, run in groupby(pieces, lambda piece: piece.speaker))
    return [Cue(run[0].start, run[-1].end, gap.join(piece.text for piece in run), run[0].speaker) for run in runs]


def _name_subtitles(path: Path, text: str, turns: Sequence[Turn]) -> tuple[list[Cue], str]:
    lines, cues = text.split("\n"), []
    subtitles = parse_subtitles(path, lines)
    mark = with_voice if text.lstrip().startswith("WEBVTT") or path.suffix.lower() == ".vtt" else with_prefix
    parts = [subtitle.parts() for subtitle in subtitles]
    _, speakers = _name_parts(turns, [(s.start, s.end) for s in subtitles], [[p[:2] for p in own] for own in parts])
    for subtitle, own, names in zip(subtitles, parts, speakers, strict=True):
        runs = _runs([Cue(*part, name) for part, name in zip(own, names, strict=True)])
        if any(names):
            named = (mark(run.text, run.speaker if plain(run.text).strip() else None) for run in runs)
            lines[subtitle.lines] = "".join(named).split("\n")
        cues += [Cue(run.start, run.end, " ".join(plain(run.text).split()), run.speaker) for run in runs]
    return [cue for cue in cues if cue.text], "\n".join(lines)


def _span(entry: dict[str, Any]) -> Span | None:
    """None for a word that WhisperX could not align, such as a number."""
    times = [float("nan" if entry.get(key) is None else entry[key]) for key in ("start", "end")]
    return (times[0], max(times)) if all(abs(time) <= limits.SECONDS for time in times) else None


def _word_spans(words: list[dict[str, Any]], whole: Span) -> list[Span]:
    """A word with no times has those of the word before it, or else of the first that has some."""
    spans = [*map(_span, words)]
    last = next(filter(None, spans), whole)
    return [last := span or last for span in spans]


def _name_whisper(path: Path, text: str, turns: Sequence[Turn]) -> tuple[list[Cue], str]:
    try:
        content = json.loads(text)
        segments = content["segments"]
        spans = [span for segment in segments if (span := _span(segment))]
        words = [segment.get("words") or [] for segment in segments]
        parts = [_word_spans(own, span) for own, span in zip(words, spans, strict=True)]
        texts = [[str(word.get("word", word.get("text", ""))) for word in own] for own in words]
        flat = {key: _word_spans(content[key], (0, 0)) for key in ("word_segments", "words") if content.get(key)}
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}. It is not JSON; export it again.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UserError(
            f"{path} is not a transcript as Whisper writes it. It needs `segments`, each with `start` and `end` "
            "in seconds and `text`."
        ) from None

    speakers, word_speakers = _name_parts(turns, spans, parts)
    every_word, every_name = [word for own in words for word in own], [name for own in word_speakers for name in own]
    entries = [*zip(segments, speakers, strict=True), *zip(every_word, every_name, strict=True)]
    for key, own in flat.items():  # WhisperX lists its words a second time
        entries += zip(content[key], every_name if len(own) == len(every_name) else _speakers(turns, own), strict=True)
    for entry, name in entries:
        if name:
            entry["speaker"] = name
        else:
            entry.pop("speaker", None)

    cues = []
    for index, segment in enumerate(segments):
        said, timed = str(segment.get("text", "")), zip(parts[index], texts[index], word_speakers[index], strict=True)
        gap = "" if "".join(texts[index]).strip() == said.strip() else " "  # Whisper's words carry their own spaces
        runs = _runs([Cue(*part, word, name) for part, word, name in timed], gap)
        cues += runs if len(runs) > 1 else [Cue(*spans[index], said, runs[0].speaker if runs else speakers[index])]
    cues = [Cue(cue.start, cue.end, " ".join(cue.text.split()), cue.speaker) for cue in cues]
    return cues, json.dumps(content, ensure_ascii=False, indent=2 if "\n" in text.strip() else None) + "\n"
