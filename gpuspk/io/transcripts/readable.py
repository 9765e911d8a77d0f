"""What people do next with a result: read it, open it in a spreadsheet, play it with subtitles, edit it in Audacity."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.paths import write_text
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.markup import with_prefix, with_voice, without_markup
from gpuspk.io.transcripts.naming import NAMED, Cue
from gpuspk.io.transcripts.passages import UNSPACED
from gpuspk.io.transcripts.timings import clock

ENDINGS = {
    **{name: f"{NAMED}.{name}" for name in ("txt", "md", "srt", "vtt")},
    "csv": ".turns.csv",
    "audacity": ".audacity.txt",
}
WITHOUT_TEXT = ("csv", "audacity")  # these need no transcript
NEW_PARAGRAPH = 10.0  # seconds of silence after which one speaker begins another
MARKDOWN = re.compile(r"[\\`*_\[\]<>&~|#$]")
NO_SPACE = re.compile(rf"[{UNSPACED}。、，？！]{{2}}")


def check_formats(names: str | Iterable[str]) -> list[str]:
    """From `"txt,csv"` or a list. `all` and `none` are what they say."""
    given = {name.strip().lstrip(".").lower() for name in (names.split(",") if isinstance(names, str) else names)}
    if unknown := given - {*ENDINGS, "all", "none", ""}:
        raise UserError(f"--formats: {min(unknown)!r} is not a format. Choose from {', '.join(ENDINGS)}, all or none.")
    return [name for name in ENDINGS if given & {name, "all"}]


def paragraphs(cues: Iterable[Cue]) -> list[Cue]:
    """One for each turn: the cues that a speaker says in a row."""
    groups: list[list[Cue]] = []
    for cue in sorted(cues, key=lambda cue: cue.start):
        if not groups or cue.speaker != groups[-1][-1].speaker or cue.start - groups[-1][-1].end > NEW_PARAGRAPH:
            groups.append([])
        groups[-1].append(cue)
    return [Cue(own[0].start, max(cue.end for cue in own), _joined(own), own[0].speaker) for own in groups]


def write_format(name: str, path: Path, timeline: Timeline, cues: Sequence[Cue] | None) -> None:
    """Write one of `ENDINGS`. `cues` are those of the transcript, if there is one."""
    turns = [Cue(turn.start, turn.end, "", turn.speaker) for turn in timeline.turns]
    if name == "csv":
        rows = ((f"{c.start:.3f}", f"{c.end:.3f}", c.speaker, c.text) for c in (paragraphs(cues) if cues else turns))
        write_table(path, ("start", "end", "speaker", "text"), rows)
    else:
        write_text(path, "".join(WRITERS[name](timeline.name, turns if name == "audacity" else cues or ())))


def _joined(cues: Sequence[Cue]) -> str:
    parts = [cues[0].text]
    for cue in cues[1:]:
        parts += ["" if NO_SPACE.match(parts[-1][-1:] + cue.text[:1]) else " ", cue.text]
    return "".join(parts)


def _text(title: str, cues: Sequence[Cue]) -> Iterable[str]:
    for cue in paragraphs(cues):
        yield f"[{clock(cue.start)[:-4]}] {f'{cue.speaker}: ' if cue.speaker else ''}{cue.text}\n\n"


def _markdown(title: str, cues: Sequence[Cue]) -> Iterable[str]:
    def escaped(text: str) -> str:
        return MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))

    yield f"# {escaped(title)}\n"
    for cue in paragraphs(cues):
        name = f"**{escaped(cue.speaker)}** " if cue.speaker else ""
        yield f"\n{name}({clock(cue.start)[:-4]}): {escaped(cue.text)}\n"


def _srt(title: str, cues: Sequence[Cue]) -> Iterable[str]:
    for number, cue in enumerate(sorted(cues, key=lambda cue: cue.start), 1):
        text = with_prefix(without_markup(cue.text), cue.speaker)
        yield f"{number}\n{clock(cue.start, ',')} --> {clock(cue.end, ',')}\n{text}\n\n"


def _webvtt(title: str, cues: Sequence[Cue]) -> Iterable[str]:
    yield "WEBVTT\n"
    for cue in sorted(cues, key=lambda cue: cue.start):
        text = with_voice(html.escape(cue.text, quote=False), cue.speaker)
        yield f"\n{clock(cue.start)} --> {clock(cue.end)}\n{text}\n"


def _audacity(title: str, turns: Sequence[Cue]) -> Iterable[str]:
    return (f"{turn.start:.6f}\t{turn.end:.6f}\t{turn.speaker}\n" for turn in turns)


WRITERS: dict[str, Callable[[str, Sequence[Cue]], Iterable[str]]] = {
    "txt": _text,
    "md": _markdown,
    "srt": _srt,
    "vtt": _webvtt,
    "audacity": _audacity,
}
