"""The report of one meeting, `NAME.html`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gpuspk.constants import FRAME, UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.names import is_unknown
from gpuspk.io.paths import write_text
from gpuspk.io.sources import Recording, Source, resolve_source
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript
from gpuspk.report.links import link, relative_url, without_folders
from gpuspk.report.listening import playable
from gpuspk.report.render import render, span, speakers
from gpuspk.report.unknown import VoiceCard, clean_sample, enroll_words

PLAN_METRES, BEARING_METRES = 0.1, 0.01  # positions on the floor plan are rounded to this; and those of directions


def write_report(
    timeline: Timeline, bank: GivenBank, out_dir: Path, transcript: Transcript | None = None, index: Path | None = None
) -> Path:
    """Write `NAME.html` into `out_dir`, where `NAME.rttm` is expected too, and return its path.

    `index` is the archive's page, to link back to.
    """
    bank = open_bank(bank)
    target, source = Path(out_dir) / f"{timeline.name}.html", source_of(timeline.source)
    recording = source and link(playable(source, target), target)
    voices = [
        replace(card, words=enroll_words(card.label, source.path, bank, target, target))
        for card in voice_cards(timeline)
        if source and source.path.exists()
    ]
    page = render_report(
        timeline,
        who_said_what(timeline, bank, transcript) | {"room": room(timeline), "recording": recording},
        voices=voices,
        links=[*filter(None, [recording]), *(own for card in voices for own in card.links)],
        index=index and relative_url(index, target),
    )
    write_text(target, page)
    return target


def render_report(timeline: Timeline, data: dict[str, Any], template: str = "report.html", **values: Any) -> str:
    notes = [*map(without_folders, timeline.notes)]
    return render(template, title=timeline.name, notes=notes, data=data, **values)


def source_of(path: Path | None) -> Source | None:
    """What a result was made from. A meeting file that has gone, or can no longer be read, leaves its path."""
    if not path:
        return None
    try:
        return resolve_source(path)
    except UserError:
        return Recording(path)


def who_said_what(timeline: Timeline, bank: Bank, transcript: Transcript | None) -> dict[str, Any]:
    """The part of a report's data that a correction can change."""
    cues = transcript and [(cue.start, cue.end, cue.speaker, cue.text) for cue in transcript.cues]
    return who_talked(timeline, bank) | {"cues": cues}


def who_talked(timeline: Timeline, bank: Bank) -> dict[str, Any]:
    return {
        "duration": timeline.duration,
        "speakers": speakers(timeline.talk_time(), bank),
        "turns": [
            (round(turn.start, 3), round(turn.end, 3), turn.speaker, round(turn.confidence, 3), turn.person)
            for turn in sorted(timeline.turns, key=lambda turn: turn.start)
        ],
    }


def voice_cards(timeline: Timeline) -> list[VoiceCard]:
    return [
        VoiceCard(voice, voice, f"talks for {span(seconds)}", *clean_sample(timeline, voice))
        for voice, seconds in timeline.talk_time().items()
        if is_unknown(voice) and voice != UNKNOWN  # a plain `unknown` may be several people
    ]


def room(timeline: Timeline) -> dict[str, Any] | None:
    """What the floor plan shows, if there is one."""
    if timeline.tracks and (origin := timeline.tracks.origin):
        return {"arrays": [], "origin": origin, "people": _moves(timeline.tracks, timeline.duration, BEARING_METRES)}
    if not (timeline.tracks and isinstance(meeting := source_of(timeline.source), Meeting)):
        return None
    arrays = [
        {"name": array.name, "microphones": array.microphones[:, :2].double().round(decimals=3).tolist()}
        for array in meeting.arrays
    ]
    return {"arrays": arrays, "people": _moves(timeline.tracks, timeline.duration, PLAN_METRES)}


def _moves(tracks: Tracks, duration: float, grain: float) -> list[dict[str, Any]]:
    """Per person, the rows (time, x, y) at which their place changes; (time, None, None) when they leave."""
    moves: list[list[tuple[float, float | None, float | None]]] = [[] for _ in tracks.people]
    for times in torch.arange(0, max(duration, FRAME), FRAME).split(4096):
        steps = (tracks.at(times + FRAME / 2)[..., :2] / grain).round().nan_to_num(torch.inf)
        changed = torch.cat([torch.ones(1, len(moves), dtype=torch.bool), (steps[1:] != steps[:-1]).any(2)])
        step, person = changed.nonzero(as_tuple=True)
        places = (steps[changed].double() * grain).round(decimals=2).tolist()
        for who, time, (x, y) in zip(person.tolist(), times[step].tolist(), places, strict=True):
            moves[who].append((time, None, None) if x == torch.inf else (time, x, y))
    return [{"label": label, "moves": own} for label, own in zip(tracks.people, moves, strict=True)]
