"""The report of one meeting, `NAME.html`."""

from pathlib import Path
from typing import Any

import torch

from gpuspk.constants import FRAME, UNKNOWN
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.io.names import is_unknown
from gpuspk.io.sources import resolve_source
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript
from gpuspk.report.listening import recording
from gpuspk.report.render import render, span, speakers
from gpuspk.report.unknown import voice_card

PLAN_METRES = 0.1  # positions on the floor plan are rounded to this


def write_report(timeline: Timeline, bank: Bank, out_dir: Path, transcript: Transcript | None = None) -> Path:
    """Write `NAME.html` into `out_dir`, where `NAME.rttm` is expected too, and return its path."""
    target, talk = Path(out_dir) / f"{timeline.name}.html", timeline.talk_time()
    source, tracks = timeline.source and resolve_source(timeline.source), timeline.tracks
    data = {
        "duration": timeline.duration,
        "speakers": speakers(talk, bank),
        "turns": [
            (round(turn.start, 3), round(turn.end, 3), turn.speaker, round(turn.confidence, 3), turn.person)
            for turn in sorted(timeline.turns, key=lambda turn: turn.start)
        ],
        "cues": transcript and [(cue.start, cue.end, cue.speaker, cue.text) for cue in transcript.cues],
        "recording": source and recording(source, target, target),
        "room": _room(source, tracks, timeline.duration) if tracks and isinstance(source, Meeting) else None,
    }
    voices = [
        voice_card(timeline, voice, source.path, bank, target, voice, f"talks for {span(seconds)}")
        for voice, seconds in talk.items()
        if source and is_unknown(voice) and voice != UNKNOWN  # a plain `unknown` may be several people
    ]
    return render("report.html", target, title=timeline.name, notes=timeline.notes, voices=voices, data=data)


def _room(meeting: Meeting, tracks: Tracks, duration: float) -> dict[str, Any]:
    arrays = [
        {"name": array.name, "microphones": array.microphones[:, :2].double().round(decimals=3).tolist()}
        for array in meeting.arrays
    ]
    return {"arrays": arrays, "people": _moves(tracks, duration)}


def _moves(tracks: Tracks, duration: float) -> list[dict[str, Any]]:
    """Per person, the rows (time, x, y) at which their place changes; (time, None, None) when they leave."""
    moves: list[list[tuple[float, float | None, float | None]]] = [[] for _ in tracks.people]
    for times in torch.arange(0, max(duration, FRAME), FRAME).split(4096):
        steps = (tracks.at(times + FRAME / 2)[..., :2] / PLAN_METRES).round().nan_to_num(torch.inf)
        changed = torch.cat([torch.ones(1, len(moves), dtype=torch.bool), (steps[1:] != steps[:-1]).any(2)])
        step, person = changed.nonzero(as_tuple=True)
        places = (steps[changed].double() * PLAN_METRES).round(decimals=2).tolist()
        for who, time, (x, y) in zip(person.tolist(), times[step].tolist(), places, strict=True):
            moves[who].append((time, None, None) if x == torch.inf else (time, x, y))
    return [{"label": label, "moves": own} for label, own in zip(tracks.people, moves, strict=True)]
