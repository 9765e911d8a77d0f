"""Do jobs and write their outputs: in this process, or on a Ray worker."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gpuspk.batch.causes import NO_SPACE, explain
from gpuspk.batch.fallback import is_protected, refusal
from gpuspk.batch.kept import EVIDENCE, evidence_stamp, load_evidence, save_evidence
from gpuspk.batch.outputs import FindingsLost
from gpuspk.batch.plan import Job, Run, check_nothing_is_overwritten
from gpuspk.batch.publish import Decided, publish
from gpuspk.batch.records import Record, load_record, save_record
from gpuspk.batch.sound import envelope
from gpuspk.batch.transcripts import transcribed
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.audio.decoders import clock_shifts
from gpuspk.io.inputs import Input
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.paths import is_meeting
from gpuspk.io.results import table_endings
from gpuspk.io.sources import Source
from gpuspk.io.stamps import content_stamp
from gpuspk.io.timeline import Timeline
from gpuspk.memory import check_context, is_out_of_memory
from gpuspk.models.pretrained import uses_pretrained
from gpuspk.pipelines.array_beams import write_beams
from gpuspk.pipelines.evidence import Evidence, VoiceEvidence
from gpuspk.pipelines.identify import identify_many
from gpuspk.pipelines.renaming import Namer

log = logging.getLogger(__name__)


def work(
    run: Run, jobs: Sequence[Job], progress: Callable[[float], None] | None = None
) -> Iterator[tuple[Job, Record]]:
    """Each job with its new record, which may have a `failure`. Only a full disk or a lost GPU stops the rest."""
    fresh, namer = [], cache(partial(Namer, run.bank, run.settled))
    for job in jobs:
        try:
            job, record = _without_audio(run, job, namer)
        except Exception as error:
            record = fail(run, job.item, error)
        if record:
            yield job, _with_words(run, job, record, progress)
        else:
            fresh.append(replace(job, kept=False))
    evidence: deque[Evidence] = deque(maxlen=1)
    for job, result in zip(
        fresh, _identify(run, [job.source for job in fresh], progress, evidence.append), strict=True
    ):
        own = evidence.pop() if evidence else None
        try:
            record = _heard(run, job, result, own) if isinstance(result, Timeline) else fail(run, job.item, result)
        except Exception as error:
            record = fail(run, job.item, error)
        yield job, _with_words(run, job, record, progress)


def work_share(run: Run, jobs: Sequence[Job]) -> list[tuple[Job, Record]]:
    """`work`, for a `map`. A worker that lacks the run's models stops the run, which is no input's fault."""
    resolve_device(run.settled.device)
    uses_pretrained(run.settled)
    return list(work(run, jobs))


def fail(run: Run, item: Input, error: Exception) -> Record:
    """Remember why `item` failed."""
    check_context(error)
    if isinstance(error, OSError) and error.errno in NO_SPACE:
        raise error
    if not (isinstance(error, UserError | OSError) or is_out_of_memory(error)):
        log.error("This is a fault of gpuspk, met in %s:", item.path, exc_info=error)
    place, failed = run.place(item), Record(str(item.path.resolve()), problem=explain(error))
    with suppress(OSError), place.writing():
        save_record(place, replace(load_record(place) or failed, source=failed.source, problem=failed.problem))
    return failed


def _identify(
    run: Run, sources: list[Source], progress: Callable[[float], None] | None, keep: Callable[[Evidence], None]
) -> Iterator[Timeline | Exception]:
    """`identify_many`, going on with the next file after an error."""
    left, alone = deque(sources), False
    while left:
        group = [left[0]] if alone else [*left]
        try:
            for result in identify_many(run.bank, group, run.settled, run.attendees, progress, keep):
                left.popleft()
                yield result
            alone = False
        except Exception as error:
            check_context(error)
            alone = len(group) > 1  # files are batched, so the cause may lie in a later one
            if not alone:
                left.popleft()
                yield error


def _without_audio(run: Run, job: Job, namer: Callable[[], Namer]) -> tuple[Job, Record | None]:
    """The job as it turned out, and its record if what is kept was enough."""
    if not job.identify:
        try:
            return job, _publish(run, job)
        except FindingsLost:
            basis = job.basis | {"models": run.models}
            kept = job.old.evidence == evidence_stamp(basis)
            job = replace(job, identify=True, reason="its .json file is damaged", basis=basis, kept=kept)
    if job.kept and (evidence := load_evidence(run.place(job.item), job.old, resolve_device(run.settled.device))):
        speakers = run.bank.select(job.source.attendees if run.attendees is None else run.attendees)
        timeline = namer()(replace(evidence, source=job.source.path), speakers)
        _check(run, job, timeline)
        return job, _publish(run, job, Decided(timeline, run.tree, job.basis))
    return job, None


def _heard(run: Run, job: Job, timeline: Timeline, evidence: Evidence | None) -> Record:
    _check(run, job, timeline)
    place, stamp = run.place(job.item), None
    if isinstance(evidence, VoiceEvidence):
        save_evidence(place, evidence, stamp := evidence_stamp(job.basis))
    else:
        place.state(EVIDENCE).unlink(missing_ok=True)
    content = content_stamp([job.source.path, *job.source.files()])
    new = Decided(timeline, run.tree, job.basis, heard=True)
    shifts = [] if is_meeting(job.source.path) else clock_shifts(job.source.path)
    return _publish(run, job, new, evidence=stamp, content=content, sound=envelope(job.source), shifts=shifts)


def _with_words(run: Run, job: Job, record: Record, progress: Callable[[float], None] | None) -> Record:
    """Whisper comes after the other outputs, so that a failure or a kill during it costs only the text."""
    if not job.recipe or record.problem:
        return record
    try:
        made = transcribed(run.place(job.item), record, job.source, job.recipe, run.settings, progress)
        return _publish(run, job, transcribed=made)
    except Exception as error:
        return fail(run, job.item, error)


def _check(run: Run, job: Job, timeline: Timeline) -> None:
    if is_protected(run, job.item, job.old):  # its JSON is damaged, or another run wrote it meanwhile
        raise refusal(run, job.item, job.reason)
    check_nothing_is_overwritten(run, job.item, job.old, table_endings(timeline))


def _publish(run: Run, job: Job, new: Decided | None = None, **changes: Any) -> Record:
    source = job.source
    beamer = partial(write_beams, source, settings=run.settled) if job.beams and isinstance(source, Meeting) else None
    changes |= {"source": job.basis["input"][0][0], "transcript": job.transcript, "problem": None}
    return publish(run.place(job.item), run.bank, new, beamer, **changes, **run.texts.layout(job.old))
