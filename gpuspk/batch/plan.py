"""Decide what each input needs: nothing, its outputs written again, its voices named again, or its audio read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gpuspk.batch.kept import evidence_stamp
from gpuspk.batch.outputs import beams_are_current, missing_outputs
from gpuspk.batch.publish import shown_people, why_outdated
from gpuspk.batch.records import ALWAYS, Place, Record, index_mark
from gpuspk.batch.transcripts import Texts
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.inputs import BEAMS, Input
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.results import TRACKS, check_result_path, is_result
from gpuspk.io.sources import Source
from gpuspk.io.stamps import code_stamp, file_stamp, settings_stamp, settings_tree
from gpuspk.models.pretrained import BUILTIN, model_names, wanted_models
from gpuspk.settings import DECISION_SIDE, EVIDENCE_SIDE, Settings

CHANGES = {
    "input": "the input changed",
    "bank": "the bank's voices changed",
    "attendees": "the attendees changed",
    "version": "gpuspk was updated",
    "code": "gpuspk was updated",
    "models": "other models made it",
}


@dataclass(frozen=True)
class Run:
    """What all inputs of one call share."""

    bank: Bank
    out: Path
    settings: Settings  # as given
    settled: Settings  # to identify with: `models=auto` is decided once, for every input and every worker
    attendees: Sequence[str] | None = None
    texts: Texts = field(default_factory=Texts)
    beams: bool = False
    force: bool = False

    @cached_property
    def models(self) -> dict[str, str]:
        return model_names(self.settled)

    @cached_property
    def fell_back(self) -> bool:
        """Whether the built-in models stand in for pretrained ones that were wanted."""
        return self.settled.models == BUILTIN and bool(wanted_models(self.settings))

    @cached_property
    def basis(self) -> dict[str, Any]:
        """The part of `Record.basis` that all inputs share. Device and sizes move scores by rounding only."""
        settings = settings_stamp(self.settings, EVIDENCE_SIDE + DECISION_SIDE)
        del settings["models"]  # what counts is which were used
        return {"bank": self.bank.fingerprint, "version": version("gpuspk"), "code": code_stamp(), **settings}

    @cached_property
    def people(self) -> dict[str, list[Any]]:
        return shown_people(self.bank)

    @cached_property
    def tree(self) -> dict[str, Any]:
        """The settings, as results hold them."""
        return settings_tree(self.settings)

    def place(self, item: Input) -> Place:
        return Place(self.out, item.key)

    def output(self, item: Input, ending: str) -> Path:
        return self.out / (item.key + ending)


@dataclass(frozen=True)
class Job:
    """An input that is not up to date."""

    item: Input
    source: Source
    reason: str
    identify: bool  # False: its findings are right as they are
    old: Record
    basis: dict[str, Any]
    transcript: list[Any] | None  # the stamp of its transcript
    beams: bool  # asked for, or written before and still there
    kept: bool = False  # its evidence holds, so identifying it reads no audio
    recipe: dict[str, Any] | None = None  # how to transcribe it, if that is due

    @property
    def listens(self) -> bool:
        return self.identify and not self.kept

    @property
    def passes(self) -> int:
        """How often its audio is read."""
        return self.listens + bool(self.recipe)

    @property
    def size(self) -> int:
        """Bytes to read, as a measure of the work."""
        return 10_000 + self.passes * sum(size for _, size, _ in self.basis["input"])


def plan(run: Run, item: Input, old: Record, models: dict[str, str]) -> Job | None:
    """The job for `item`, or None if it is up to date with `models`. Raises UserError if it cannot be done."""
    source = item.readable()
    check_nothing_is_overwritten(run, item, old, ALWAYS)
    named = source.attendees if run.attendees is None else run.attendees
    basis = {
        "input": [file_stamp(path) for path in (source.path, *source.files())],
        "attendees": named and sorted(speaker.id for speaker in run.bank.select(named)),
        **run.basis,
        "models": models,
    }
    place, transcript = run.place(item), run.texts.transcript(item, old)
    recipe = None if transcript else run.texts.recipe(place, old, basis, run.force)
    beams = isinstance(source, Meeting) and (run.beams or (BEAMS in old.outputs and run.output(item, BEAMS).is_dir()))

    def job(reason: str, identify: bool = True) -> Job:
        kept = not run.force and old.evidence == evidence_stamp(basis)
        return Job(item, source, reason, identify, old, basis, transcript, beams, kept, recipe)

    if old.basis is None:
        return job("it was left unfinished" if old.outputs else "it failed before" if old.problem else "it is new")
    if run.force:
        return job("--force was given")
    if changed := [key for key in basis if basis[key] != old.basis.get(key)]:
        causes = dict.fromkeys(CHANGES.get(key, f"the setting {key} changed") for key in changed)
        return job(", ".join([*causes][:3]))
    outdated = why_outdated(place, old, run.people)
    if outdated and (lost := {".json", TRACKS}.intersection(missing_outputs(place, old))):
        return job(f"its {min(lost)} file is missing")
    if outdated:
        return job(outdated, identify=False)
    if beams and not beams_are_current(place, old):
        return job("its beamformed audio is missing or stale", identify=False)
    if transcript != old.transcript:
        return job("its transcript changed", identify=False)
    if recipe:
        return job("its text is stale" if old.transcribed else "it has no transcript", identify=False)
    if run.texts.layout(old) != Texts().layout(old):
        return job("other formats or cues were asked for", identify=False)
    return job("it failed before", identify=False) if old.failure else None


def check_nothing_is_overwritten(run: Run, item: Input, old: Record, endings: Sequence[str]) -> None:
    """Files that are not on record are the user's own (labels, tracks, a transcript), or those of an API call."""
    if not old.outputs:
        check_result_path(result := run.output(item, ".json"))
        if result.is_file() and is_result(result):
            return
    for ending in (ending for ending in endings if ending not in (*old.outputs, ".json")):
        path = run.output(item, ending)
        if path.is_file() and path.stat().st_size and not index_mark(run.out, item.key + ending).exists():
            raise UserError(
                f"{path} is not a result of `identify`, and would be overwritten. Choose another -o folder."
            )
