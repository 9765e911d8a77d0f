"""The files that `identify` writes for one input, and the way back from its JSON."""

import json
import math
from dataclasses import is_dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpuspk.constants import FRAME
from gpuspk.errors import UserError
from gpuspk.io.labels.frames import frame_middles, frame_positions, write_frames
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.paths import read_text, write_text
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.settings import Settings

FORMAT, VERSION = "gpuspk", 1
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, default=lambda value: vars(value) if is_dataclass(value) else str(value)
)
FRAMES, TRACKS = ".frames.csv", ".tracks.csv"


def is_result(path: Path) -> bool:
    """Whether a JSON file is one that gpuspk wrote, by its opening."""
    with path.open("rb") as file:
        return f'"format":"{FORMAT}"'.encode() in b"".join(file.read(100).split())


def check_result_path(path: Path) -> None:
    """Refuse to write `NAME.json` over another program's file, such as Whisper's transcript of NAME."""
    if path.is_file() and not is_result(path):
        try:
            json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            return  # the remains of a result
        raise UserError(f"{path} is not a result of gpuspk, and would be overwritten. Choose another output folder.")


def table_endings(timeline: Timeline) -> list[str]:
    """What follows NAME in the names of the tables that `write_results` writes."""
    return [] if timeline.tracks is None else [FRAMES, TRACKS] if timeline.tracks.tracked else [FRAMES]


def write_results(timeline: Timeline, out_dir: str | PathLike, settings: Settings | dict[str, Any]) -> list[Path]:
    """Write each file atomically, the JSON last, and return their paths. Voiceprints stay out: results get shared."""
    rttm, frames, tracks, result = (Path(out_dir, timeline.name + end) for end in (".rttm", FRAMES, TRACKS, ".json"))
    check_result_path(result)
    timeline = as_written(timeline)
    write_rttm(rttm, timeline.name, timeline.turns)
    written = [rttm]
    if timeline.tracks is not None:
        from gpuspk.io.meeting.tracks import write_tracks

        write_frames(frames, timeline, timeline.tracks)
        written.append(frames)
        if timeline.tracks.tracked:
            write_tracks(tracks, timeline.tracks)
            written.append(tracks)
    write_text(result, one_entry_a_line(_content(timeline, settings)))
    return [*written, result]


def as_written(timeline: Timeline) -> Timeline:
    """With its turns in order and to the millisecond, as the files hold them."""
    turns, numbers = timeline.turns, [(turn.start, turn.end, turn.confidence) for turn in timeline.turns]
    rounded = np.array(numbers, float).round(3).tolist()
    if rounded != [*map(list, numbers)] or {*map(type, chain(*numbers))} != {float}:
        rows = zip(turns, rounded, strict=True)
        turns = tuple(Turn(start, end, t.speaker, sure, t.person, t.channel) for t, (start, end, sure) in rows)
    return replace(timeline, turns=tuple(sorted(turns, key=_order)))


def _order(turn: Turn) -> tuple[float, float, str, str]:
    return turn.start, turn.end, turn.person or "", turn.speaker


def _entry(turn: Turn) -> dict[str, Any]:
    """Only turns that have a channel name one."""
    entry = vars(turn).copy()
    if turn.channel is None:
        del entry["channel"]
    return entry


def _content(timeline: Timeline, settings: Settings | dict[str, Any]) -> dict[str, Any]:
    positions, turns, more = None, [*map(_entry, timeline.turns)], {}
    if timeline.tracks is not None:
        paths = zip(
            timeline.tracks.people,
            frame_positions(timeline.tracks, timeline.duration).swapaxes(0, 1).tolist(),
            strict=True,
        )
        positions = {person: [None if math.isnan(point[0]) else point for point in path] for person, path in paths}
        if timeline.tracks.origin:
            more, middles = {"origin": timeline.tracks.origin}, [(turn.start + turn.end) / 2 for turn in timeline.turns]
            bearings = timeline.tracks.bearings([turn.person for turn in timeline.turns], middles)
            turns = [turn | {"direction": bearing} for turn, bearing in zip(turns, bearings, strict=True)]
    return {
        "format": FORMAT,
        "version": VERSION,
        "name": timeline.name,
        "source": timeline.source and str(timeline.source.absolute()),
        "duration": float(timeline.duration),
        "models": timeline.models,
        "notes": [*timeline.notes],
        "talk_time": {name: round(seconds, 3) for name, seconds in timeline.talk_time().items()},
        "turns": turns,
        "settings": settings,
        "positions": positions,
    } | more


def one_entry_a_line(content: dict[str, Any]) -> str:
    """JSON that people can read and diff, without a line for every number."""

    def dump(value: Any, depth: int) -> str:
        value = vars(value) if is_dataclass(value) else value
        if depth == 1 and isinstance(value, list) and value and isinstance(value[0], dict):
            # One call for thousands of turns. JSON's strings hold no bare quote, so this matches only between entries.
            key = _ENCODER.encode(next(iter(value[0])))
            return "[\n    " + _ENCODER.encode(value)[1:-1].replace(f"}}, {{{key}: ", f"}},\n    {{{key}: ") + "\n  ]"
        if not (depth < 2 and value and isinstance(value, dict | list)):
            return _ENCODER.encode(value)
        if isinstance(value, dict):
            ends, entries = "{}", [f"{dump(key, 2)}: {dump(item, depth + 1)}" for key, item in value.items()]
        else:
            ends, entries = "[]", [dump(item, depth + 1) for item in value]
        indent = "\n" + "  " * depth
        return ends[0] + ",".join(f"{indent}  {entry}" for entry in entries) + indent + ends[1]

    return dump(content, 0) + "\n"


def read_timeline(path: str | PathLike, positions: bool = True) -> Timeline:
    """The timeline in `NAME.json`. Its positions, which need torch, are those of the frames' middles."""
    return read_result(Path(path), positions)[0]


def read_result(path: Path, positions: bool = True) -> tuple[Timeline, dict[str, Any]]:
    """`read_timeline`, and the settings that made it."""
    text = read_text(path)
    try:
        content = json.loads(text)
        if content["format"] == FORMAT and content["version"] <= VERSION:
            return _timeline(content, positions), dict(content.get("settings", {}))
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise UserError(f"{path} is not a result of gpuspk, or it is damaged. Run `gpuspk identify` again.") from None
    raise UserError(f"{path} was written by another program or a newer version of gpuspk. Upgrade gpuspk.")


def _timeline(content: dict[str, Any], positions: bool) -> Timeline:
    duration, tracks = float(content["duration"]), None
    if positions and (paths := content["positions"]) is not None:
        import torch

        from gpuspk.io.meeting.tracks import Tracks

        middles = torch.from_numpy(frame_middles(duration))
        grid = torch.tensor([[point or (math.nan, math.nan) for point in own] for own in paths.values()])
        if grid.numel() != len(paths) * len(middles) * 2:
            raise ValueError("one position per person and frame is expected")
        tracks = Tracks.from_grid(middles, [*paths], grid.view(len(paths), len(middles), 2).transpose(0, 1))
        if origin := content.get("origin"):
            tracks = replace(tracks, margin=FRAME, origin=(float(origin[0]), float(origin[1])))
    turns = tuple(
        Turn(
            float(t["start"]), float(t["end"]), str(t["speaker"]), float(t["confidence"]), t["person"], t.get("channel")
        )
        for t in content["turns"]
    )
    source = content["source"] and Path(content["source"])
    models = {stage: str(name) for stage, name in content.get("models", {}).items()}
    return Timeline(content["name"], duration, turns, source, tracks, tuple(content["notes"]), models=models)
