"""Do jobs and write their outputs: in this process, or on a Ray worker."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

import torch

from gpuspk.batch.causes import NO_SPACE, explain
from gpuspk.batch.fallback import is_protected, refusal
from gpuspk.batch.plan import ALWAYS, Job, Run, check_nothing_is_overwritten
from gpuspk.batch.records import Record, pack, save_record
from gpuspk.errors import UserError
from gpuspk.io.inputs import BEAMS, Input
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.results import read_timeline, table_endings, write_results
from gpuspk.io.sources import Source
from gpuspk.io.timeline import Timeline
from gpuspk.io.transcripts.naming import Transcript, name_transcript, write_transcript
from gpuspk.models.pretrained import uses_pretrained
from gpuspk.pipelines.array_beams import write_beams
from gpuspk.pipelines.identify import identify_many
from gpuspk.report.page import write_report
from gpuspk.settings import Settings, Sizes

log = logging.getLogger(__name__)

SMALLEST_BLOCK = 0.5  # seconds
NAMED = ".named"  # between NAME and the suffix of a named transcript


def work(
    run: Run, jobs: Sequence[Job], progress: Callable[[float], None] | None = None
) -> Iterator[tuple[Job, Record]]:
    """Each job with its new record, which has a `problem` if it failed. Only a full disk stops the rest."""
    fresh = []
    for job in jobs:
        try:
            saved = None if job.identify else _saved_timeline(run, job)
        except UserError:
            basis = job.basis | {"models": run.models}
            saved, job = None, replace(job, identify=True, reason="its .json file is damaged", basis=basis)
        if saved:
            yield job, _publish(run, job, saved)
        else:
            fresh.append(job)
    for job, result in zip(fresh, _identify(run, [job.source for job in fresh], progress), strict=True):
        yield job, _publish(run, job, result) if isinstance(result, Timeline) else fail(run, job.item, job.old, result)


def work_share(run: Run, jobs: Sequence[Job]) -> list[tuple[Job, Record]]:
    """`work`, for a `map`. A worker that lacks the run's models stops the run, which is no input's fault."""
    uses_pretrained(run.settled)
    return list(work(run, jobs))


def fail(run: Run, item: Input, record: Record, error: Exception) -> Record:
    """Remember why `item` failed."""
    if isinstance(error, OSError) and error.errno in NO_SPACE:
        raise error
    if not isinstance(error, UserError | OSError | MemoryError | torch.OutOfMemoryError):
        log.error("This is a fault of gpuspk, met in %s:", item.path, exc_info=error)
    record = replace(record, source=str(item.path.resolve()), problem=explain(error))
    with suppress(OSError):
        save_record(run.out, item.key, record)
    return record


def _identify(
    run: Run, sources: list[Source], progress: Callable[[float], None] | None
) -> Iterator[Timeline | Exception]:
    """`identify_many`, going on with smaller blocks when memory runs out, and with the next file after an error."""
    left, settings, alone = deque(sources), run.settled, False
    while left:
        group = [left[0]] if alone else [*left]
        try:
            for result in identify_many(run.bank, group, settings, run.attendees, progress):
                left.popleft()
                yield result
            alone = False
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError | MemoryError) and (smaller := _halved(settings)):
                settings = smaller
                log.warning("Memory ran out at %s. Going on with %s.", left[0].path, settings.sizes)
            elif len(group) > 1:
                alone = True  # files are batched, so the cause may lie in a later one
            else:
                left.popleft()
                settings, alone = run.settled, False
                yield error


def _halved(settings: Settings) -> Settings | None:
    sizes = Sizes(*(max(seconds / 2, min(seconds, SMALLEST_BLOCK)) for seconds in astuple(settings.sizes)))
    return None if sizes == settings.sizes else replace(settings, sizes=sizes)


def _saved_timeline(run: Run, job: Job) -> Timeline:
    names = {name: run.people[person][0] for person, (name, _) in job.old.people.items()}
    return read_timeline(run.output(job.item, ".json")).renamed(names)


def _publish(run: Run, job: Job, timeline: Timeline) -> Record:
    """Write the outputs between two records, so that a kill at any point leaves the input unfinished or whole."""
    item, folder, problem = job.item, run.out / job.item.folder, None
    record, tables = job.old, table_endings(timeline)
    try:
        if job.identify and is_protected(run, item, job.old):  # its JSON is damaged, or another run wrote it meanwhile
            raise refusal(run, item, job.reason)
        check_nothing_is_overwritten(run, item, job.old, tables)
        record = Record(job.basis["input"][0][0], [*dict.fromkeys(ALWAYS + job.old.outputs + tables)])
        save_record(run.out, item.key, record)
        written = write_results(timeline, folder, run.settings)
        try:
            transcript = _name_transcript(run, job, timeline)
        except UserError as error:  # the turns are worth keeping
            transcript, problem = None, str(error)
        if transcript:
            written.append(write_transcript(transcript, folder, item.name))
        written.append(write_report(timeline, run.bank, folder, transcript))
        if job.identify and job.beams and isinstance(job.source, Meeting):
            (beams := run.output(item, BEAMS)).mkdir(exist_ok=True)
            written += [beams, *write_beams(job.source, timeline, beams, run.settled)]
        packed = {voice: pack(values) for voice, values in timeline.voiceprints.items()}
        record = replace(
            record,
            outputs=_settle(run, job, [path.relative_to(folder).as_posix()[len(item.name) :] for path in written]),
            talk=(talk := {name: round(seconds, 3) for name, seconds in timeline.talk_time().items()}),
            people={person: shown for person, shown in run.people.items() if shown[0] in talk},
            voiceprints=packed if job.identify else job.old.voiceprints,
            transcript=job.transcript,
            duration=timeline.duration,
            basis=job.basis,
            problem=problem,
        )
        save_record(run.out, item.key, record)
        return record
    except Exception as error:
        return fail(run, item, record, error)


def _name_transcript(run: Run, job: Job, timeline: Timeline) -> Transcript | None:
    if not job.transcript:
        return None
    path = Path(job.transcript[0])
    if path == run.output(job.item, NAMED + path.suffix.lower()).resolve():
        raise UserError(f"{path} would be overwritten by its named copy. Give the original transcript.")
    return name_transcript(path, timeline)


def _settle(run: Run, job: Job, written: list[str]) -> list[str]:
    """The outputs from now on. Stale tables and beams are deleted, and a named transcript that another replaces."""
    left = [ending for ending in job.old.outputs if ending not in written]
    of_turns = [ending for ending in left if ending.endswith(".csv") or ending.startswith(BEAMS)]
    stale, kept = (of_turns, []) if job.identify else ([], of_turns)
    if any(ending.startswith(NAMED) for ending in written):
        stale += [ending for ending in left if ending.startswith(NAMED)]
    for path in (run.output(job.item, ending) for ending in stale):
        if path.is_file() and path.resolve() not in map(Path.resolve, job.source.files()):
            path.unlink()
    return written + kept
