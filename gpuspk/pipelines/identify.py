"""Who spoke when: choose the method for an input, gather its evidence and decide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from os import PathLike
from pathlib import Path
from types import ModuleType

from gpuspk.errors import UserError
from gpuspk.io.arguments import Paths, path_list
from gpuspk.io.bank import Bank
from gpuspk.io.paths import is_meeting
from gpuspk.io.timeline import Timeline
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.mono.gather import gather_many
from gpuspk.settings import DEFAULTS, Settings

_METHODS = {  # by method, and by whether there are arrays
    ("default", False): "mono.decide",
    ("default", True): "array.gather",
    ("paper", False): "papers.live",
    ("paper", True): "papers.array",
}

Names = Sequence[str] | None
Progress = Callable[[float], object]


def identify(bank: Bank, path: str | PathLike, settings: Settings = DEFAULTS, attendees: Names = None) -> Timeline:
    """Who spoke when in an audio file or a meeting file."""
    return _only(identify_many(bank, [path], settings, attendees))


def identify_many(
    bank: Bank,
    paths: Paths,
    settings: Settings = DEFAULTS,
    attendees: Names = None,
    progress: Progress | None = None,
) -> Iterator[Timeline | UserError]:
    """`identify` of each path in turn, or what is wrong with it. `progress` is told the seconds of audio done."""
    tell: Progress = progress or (lambda seconds: None)
    for plain, run in groupby(path_list(paths), lambda path: settings.method == "default" and not is_meeting(path)):
        if plain and not settings.online:
            for found in gather_many(bank, run, bank.select(attendees), settings, tell):
                yield found if isinstance(found, UserError) else decide(found, settings)
            continue
        for path in run:
            try:
                if plain:
                    from gpuspk.pipelines.online import listen

                    timeline = _noted(listen(bank, path, settings, attendees))
                else:
                    timeline = decide(gather(bank, path, settings, attendees), settings)
            except UserError as error:
                yield error
            else:
                tell(timeline.duration)
                yield timeline


def gather(bank: Bank, path: str | PathLike, settings: Settings = DEFAULTS, attendees: Names = None) -> Evidence:
    """The costly half of `identify`."""
    path = Path(path)
    if is_meeting(path):
        from gpuspk.io.meeting.load import load_meeting

        meeting = load_meeting(path)
        speakers = bank.select(meeting.attendees if attendees is None else attendees)
        return _method(settings, True).gather(bank, meeting, speakers, settings)
    if settings.method == "paper":
        return _method(settings, False).gather(bank, path, bank.select(attendees), settings)
    if settings.online:
        raise UserError(
            "online=true keeps no evidence to sweep. Sweep without it: its `naming` settings hold for both."
        )
    return _only(gather_many(bank, [path], bank.select(attendees), settings))


def decide(evidence: Evidence, settings: Settings = DEFAULTS) -> Timeline:
    """The cheap half of `identify`."""
    timeline = _method(settings, evidence.tracks is not None).decide(evidence, settings)
    return _noted(replace(timeline, models=evidence.models))


def _method(settings: Settings, arrays: bool) -> ModuleType:
    return import_module(f"gpuspk.pipelines.{_METHODS[settings.method, arrays]}")


def _noted(timeline: Timeline) -> Timeline:
    return timeline if timeline.turns else replace(timeline, notes=(*timeline.notes, "No speech was found."))


def _only[Result](results: Iterable[Result | UserError]) -> Result:
    (result,) = results
    if isinstance(result, UserError):
        raise result
    return result
