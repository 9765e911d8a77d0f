"""Turns in the forms that other tools take: pyannote's annotation, a table and a drawing."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from html import escape
from typing import Any

from gpuspk.io.names import is_unknown

WIDTH, MARGIN, ROW = 760, 150, 22  # pixels: of the time axis, of the names, and of each speaker
LETTERS = 20  # of a name that are shown
STEPS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400)  # seconds between ticks


def annotation(turns: Iterable[Any], uri: str) -> Any:
    from pyannote.core import Annotation, Segment

    records = ((Segment(turn.start, turn.end), track, turn.speaker) for track, turn in enumerate(turns))
    return Annotation.from_records((record for record in records if record[0]), uri, "speaker")


def table(turns: Iterable[Any], kind: type) -> Any:
    """A row for each turn, and a column for each field of the dataclass `kind`."""
    from pandas import DataFrame

    return DataFrame([*map(vars, turns)], columns=[field.name for field in fields(kind)])


def drawing(turns: Iterable[Any], speakers: Sequence[str], duration: float, title: str) -> str:
    """SVG with a row for each speaker. Its text takes the colour of the page's."""
    duration, bottom = max(duration, 1), ROW * len(speakers)
    bars: dict[str, list[str]] = {speaker: [] for speaker in speakers}
    for turn in turns:
        start, length = (WIDTH * seconds / duration for seconds in (turn.start, turn.end - turn.start))
        bars[turn.speaker].append(f"M{start:.1f} 0h{max(length, 0.5):.1f}")
    step = next((step for step in STEPS if duration <= 8 * step), duration / 8)
    parts = [
        f'<g transform="translate({WIDTH * tick * step / duration:.1f})">'
        f'<path d="M0 0V{bottom + 4}" stroke="currentColor" opacity=".2"/>'
        f'<text y="{bottom + 18}" text-anchor="middle">{_clock(tick * step)}</text></g>'
        for tick in range(int(duration / step) + 1)
    ]
    for row, (speaker, own) in enumerate(bars.items()):
        colour = "#999" if is_unknown(speaker) else f"hsl({(210 + 137.5 * row) % 360:.0f},60%,50%)"
        shown = speaker if len(speaker) <= LETTERS else speaker[: LETTERS - 1] + "…"
        parts.append(
            f'<g transform="translate(0 {ROW * (row + 0.5)})"><title>{escape(speaker)}</title>'
            f'<text x="-8" y="4" text-anchor="end">{escape(shown)}</text>'
            f'<path d="{"".join(own)}" stroke="{colour}" stroke-width="{ROW - 6}"/></g>'
        )
    width, height = MARGIN + WIDTH + 30, bottom + 24
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{-MARGIN} 0 {width} {height}" width="{width}" role="img" '
        'style="max-width:100%" font-family="sans-serif" font-size="12" fill="currentColor">'
        f"<title>{escape(title)}</title>{''.join(parts)}</svg>"
    )


def _clock(seconds: float) -> str:
    hours, minutes = divmod(int(seconds // 60), 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{'0' * (seconds % 60 < 10)}{seconds % 60:g}"
