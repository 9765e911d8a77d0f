"""Identify one recording or a whole archive, doing only what is missing or stale."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from os import PathLike
from pathlib import Path

from gpuspk.batch.executor import executor
from gpuspk.batch.fallback import REMEDY, plan_with_fallback
from gpuspk.batch.moves import follow_moves
from gpuspk.batch.plan import Job, Run
from gpuspk.batch.records import Record, all_keys, load_record, running
from gpuspk.batch.refresh import refresh_results
from gpuspk.batch.summary import reserve_index, write_summary
from gpuspk.batch.transcripts import Texts, load_whisper
from gpuspk.batch.worker import fail, work, work_share
from gpuspk.errors import UserError
from gpuspk.io.arguments import Paths, path_list
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.inputs import Input, find_inputs, take_shard
from gpuspk.io.meeting.devices import find_device
from gpuspk.io.sources import Recording
from gpuspk.io.transcripts.finding import SUFFIXES
from gpuspk.io.transcripts.readable import WITHOUT_TEXT, check_formats
from gpuspk.models.pretrained import settled
from gpuspk.models.recognition.whisper import check_installed
from gpuspk.pipelines.stages import check_stages
from gpuspk.report.render import counted, span
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

FEW = 10  # up to this many jobs get a line each
LONG_BYTES = 20_000_000  # the progress within a larger input is shown, and it is a worker's share by itself
RESULT_SUFFIXES = (".rttm", ".json", ".html", ".csv", ".flac", ".txt", ".md", ".srt", ".vtt", ".edited")
SHARE_JOBS, LEAST_SHARES = 64, 64  # small files go to workers in groups, if there are enough to keep all busy


@dataclass
class Outcome:
    """What one call of `identify_archive` did."""

    done: dict[Path, str] = field(default_factory=dict)  # with the reason why each was due
    current: list[Path] = field(default_factory=list)  # up to date already
    kept: dict[Path, str] = field(default_factory=dict)  # why each is stale; it waits for the pretrained models
    failures: dict[Path, str] = field(default_factory=dict)  # with the cause
    seconds: float = 0.0  # of audio that was identified
    index: Path | None = None  # the index page, unless the folder holds one file's results only
    passed_over: dict[str, int] = field(default_factory=dict)  # files in folders that were of no use, by extension


def identify_archive(
    bank: GivenBank,
    paths: Paths,
    out: str | PathLike,
    settings: Settings | None = None,
    attendees: Sequence[str] | None = None,
    *,
    transcript: str | PathLike | None = None,
    transcribe: bool = False,
    formats: str | Sequence[str] | None = None,
    split_cues: bool | None = None,
    beams: bool = False,
    shard: str | None = None,
    force: bool = False,
    progress: Callable[..., None] = lambda *_: None,
) -> Outcome:
    """Write the results of recordings, meeting files and folders of them under `out`, as `gpuspk identify` does.

    A bad input is listed in the outcome, and the rest go on. `progress(amount, note, total)` counts bytes.
    Where `formats` or `split_cues` is None, each result stays as it was made.
    """
    given, transcript = path_list(paths), Path(transcript) if transcript else None
    bank, settings = open_bank(bank), settings or Settings()
    bank.select(attendees)
    check_stages(settings.voice)  # a mistake here would else count against every input
    if settings.channels.array:
        find_device(settings.channels.array)
    if transcribe:
        check_installed()
    chosen = None if formats is None else check_formats(formats)
    texts = Texts(transcript, settings.transcribe if transcribe else None, chosen, split_cues)
    passed: list[Path] = []
    inputs = find_inputs(given, settings.channels, passed)
    if transcript and not transcript.is_dir() and len(inputs) > 1:
        raise UserError(
            f"--transcript {transcript} is one file, but there are {len(inputs)} inputs. "
            "Give a folder of transcripts named like the recordings, or lay each beside its recording."
        )
    if beams and all(isinstance(item.source, Recording) for item in inputs):
        raise UserError("--beams needs --array or a meeting file, to know the microphones. Give one, or drop it.")
    run = Run(bank, Path(out), settings, settled(settings), attendees, texts, beams, force)
    outcome = Outcome()
    with running(run.out), ExitStack() as stack:
        stack.callback(load_whisper.cache_clear)
        share = inputs if shard is None else take_shard(inputs, shard)
        refused = follow_moves(run.out, inputs)
        keys = {item.key for item in inputs}
        reserve_index(run.out, keys.union(all_keys(run.out)), always=any(path.is_dir() for path in given))
        outcome.failures = {item.path: refused[item.key] for item in share if item.key in refused}
        jobs = _plan_all(run, [item for item in share if item.key not in refused], outcome)
        outcome.passed_over = _passed_over(run, passed, shard)
        if transcribe and settings.executor.backend == "local" and any(job.recipe for job in jobs):
            load_whisper(settings.transcribe.model, settings.transcribe.language, settings.device)  # or fail at once
        meter = _Meter(jobs, progress)
        for job, record in _work_all(run, jobs, meter):
            outcome.seconds += meter.finish(job, record)
            if record.failure:
                outcome.failures[job.item.path] = record.failure
                continue
            outcome.done[job.item.path] = job.reason
            if len(jobs) <= FEW:
                talk = ", ".join(f"{name} {span(seconds)}" for name, seconds in record.talk.items())
                log.info("%s: %s", run.output(job.item, ".html"), talk or "nobody talks")
        if outcome.seconds:
            log.info("Identified %s", meter.note(outcome.seconds))
        left = {item.key for item in share if item.path in outcome.kept or item.path in outcome.failures}
        refresh_results(bank, run.out, but=keys - left)
        device = "cpu" if settings.executor.address else settings.device
        outcome.index = write_summary(bank, run.out, device)
    return outcome


def _plan_all(run: Run, inputs: Sequence[Input], outcome: Outcome) -> list[Job]:
    """The jobs, those that need no audio first. Says why each is due."""
    jobs = []
    for item in inputs:
        old = load_record(run.place(item)) or Record("")
        try:
            match plan_with_fallback(run, item, old):
                case Job() as job:
                    jobs.append(job)
                case str(reason):
                    outcome.kept[item.path] = reason
                case None:
                    outcome.current.append(item.path)
        except (UserError, OSError) as error:
            outcome.failures[item.path] = str(fail(run, item, error).problem)
    if run.texts.given and jobs and not any(job.transcript for job in jobs):
        log.warning("%s holds no transcript that is named like one of the inputs.", run.texts.given)
    run.texts.warn_of_unread()
    textless = sum(not (job.transcript or job.recipe or job.old.transcribed) for job in jobs)
    if textless and (lacking := [name for name in run.texts.formats or () if name not in WITHOUT_TEXT]):
        log.warning(
            "%s without a transcript, and so without %s. Lay one beside each, or add --transcribe.",
            counted(textless, "input"),
            ", ".join(lacking),
        )
    if outcome.current:
        log.info("Up to date in %s: %s", run.out, counted(len(outcome.current), "input"))
    if kept := outcome.kept:
        causes = Counter((path if len(kept) <= FEW else "", reason) for path, reason in kept.items())
        log.warning(
            "These results are due, but are left as they are, since the pretrained models made them:\n%s%s",
            "".join(f"  {path or counted(count, 'input')}: {reason}\n" for (path, reason), count in causes.items()),
            REMEDY,
        )
    lines = Counter((_action(job), job.item.path if len(jobs) <= FEW else "", job.reason) for job in jobs)
    for (action, path, reason), count in lines.items():
        log.info("%s %s: %s", action, path or counted(count, "input"), reason)
    return sorted(jobs, key=lambda job: (job.listens, job.passes))


def _passed_over(run: Run, files: Sequence[Path], shard: str | None) -> dict[str, int]:
    """Count them and say so. Transcripts that were looked at, those of other shards, and results are none."""
    is_output = cache(lambda folder: folder.resolve().is_relative_to(run.out.resolve()))
    counts = Counter(
        path.suffix.lower() or "without extension"
        for path in files
        if not (path in run.texts.taken or (shard and path.suffix.lower() in SUFFIXES))
        and not (path.suffix in RESULT_SUFFIXES and is_output(path.parent))
    )
    if counts:
        log.info("Passed over in folders: %s", ", ".join(f"{n:,} {suffix}" for suffix, n in counts.most_common()))
    return dict(counts)


def _action(job: Job) -> str:
    if job.recipe:
        return "Identifying and transcribing" if job.listens else "Transcribing"
    return "Identifying" if job.listens else "Naming the voices of" if job.identify else "Rewriting the results of"


def _work_all(run: Run, jobs: list[Job], meter: _Meter) -> Iterator[tuple[Job, Record]]:
    if run.settings.executor.backend == "local":
        yield from work(run, jobs, meter.hear)  # one stream, so that batches and progress are as fine as can be
    elif jobs:
        with executor(run.settings) as mapper:
            for results in mapper(partial(work_share, run), _shares(jobs)):
                yield from results


def _shares(jobs: list[Job]) -> Iterator[list[Job]]:
    """The longest first, so that no worker starts one when the others are about to finish."""
    most, share = min(SHARE_JOBS, 1 + len(jobs) // LEAST_SHARES), []
    for job in sorted(jobs, key=lambda job: -job.size):
        share.append(job)
        if len(share) == most or sum(job.size for job in share) > LONG_BYTES:
            yield share
            share = []
    if share:
        yield share


class _Meter:
    """Progress in bytes, which are known before any file is opened, and throughput in seconds of audio."""

    def __init__(self, jobs: Sequence[Job], progress: Callable[..., None]) -> None:
        self.left = {job.item.key: job for job in jobs}
        self.progress = progress
        self.count, self.total = len(jobs), sum(job.size for job in jobs)
        self.start = time.monotonic()
        self.seconds = 0.0  # of finished jobs
        self.heard = self.shown = self.length = 0.0  # of the current one: seconds read, bytes shown, seconds in all

    def note(self, seconds: float) -> str:
        return f"{span(seconds)} of audio at {seconds / max(time.monotonic() - self.start, 1e-3):,.0f}x real time"

    def hear(self, seconds: float) -> None:
        job = next(iter(self.left.values()), None)
        if job and (job.size > LONG_BYTES or job.recipe):
            self.length = self.length or max(1, job.source.seconds)
            self.heard = min(self.heard + seconds / max(job.passes, 1), self.length)
            self._show(job.size * self.heard / self.length)

    def finish(self, job: Job, record: Record) -> float:
        """Count a job, and return the seconds of audio that it identified."""
        seconds = record.duration if job.passes and record.basis == job.basis else 0.0
        del self.left[job.item.key]
        self.seconds, self.heard, self.length = self.seconds + seconds, 0.0, 0.0
        self._show(job.size)
        self.shown = 0.0
        return seconds

    def _show(self, size: float) -> None:
        note = f"{self.count - len(self.left):,} of {self.count:,}, {self.note(self.seconds + self.heard)}"
        self.progress(size - self.shown, note, self.total)
        self.shown = size
