"""The index page and the table of talk times, of all that an output folder holds."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import torch

from gpuspk.batch.plan import Run
from gpuspk.batch.records import Record, all_records, folder_lock, index_mark, unpack
from gpuspk.batch.recurring import group_voices
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.results import read_timeline
from gpuspk.io.stamps import file_stamp
from gpuspk.io.tables import write_table
from gpuspk.report.index import MeetingRow, RecurringVoice, write_index

VOICES_SHOWN = 30
LEAST_SECONDS = 3.0  # a voice that talks less in a meeting cannot be recognised in another


def write_summary(run: Run, always: bool) -> Path | None:
    """Write `index.html` and `talk_time.csv`, and return the page. Unless `always`, one file's results get neither."""
    with folder_lock(run.out):
        records = all_records(run.out)
        if len(records) < 2 and not always and not index_mark(run.out, "index.html").exists():
            return None
        failures = {Path(r.source): r.problem for r in records.values() if r.problem and Path(r.source).exists()}
        rows = {
            key: MeetingRow(report, record.duration, record.talk)
            for key, record in records.items()
            if record.basis and not record.problem and (report := run.out / f"{key}.html").exists()
        }
        write_table(
            _own_name(run.out, "talk_time", ".csv", {}),
            ("meeting", "speaker", "seconds", "meeting_seconds"),
            ((key, *talk, round(row.duration, 3)) for key, row in rows.items() for talk in row.talk.items()),
        )
        page = _own_name(run.out, "index", ".html", records)
        return write_index(page, run.bank, [*rows.values()], failures, _recurring(run, records, rows))


def _own_name(out: Path, stem: str, suffix: str, reports: Mapping[str, Record]) -> Path:
    """`index.html`; or `index-2.html` and so on, where that is a report or a file of the user's."""
    for name in (stem if number == 1 else f"{stem}-{number}" for number in count(1)):
        path, mark = out / (name + suffix), index_mark(out, name + suffix)
        if name not in reports and (mark.exists() or not path.exists()):
            break
    mark.touch()
    return path


def _recurring(run: Run, records: Mapping[str, Record], rows: Mapping[str, MeetingRow]) -> list[RecurringVoice]:
    voices = [
        (key, label, unpack(text))
        for key, row in rows.items()
        for label, text in records[key].voiceprints.items()
        if row.talk.get(label, 0) >= LEAST_SECONDS
    ]
    if len({key for key, _, _ in voices}) < 2:
        return []
    [(width, _)] = Counter(len(values) for _, _, values in voices).most_common(1)  # other settings, other widths
    keys, labels, prints = zip(*(voice for voice in voices if len(voice[2]) == width), strict=True)
    numbers = {key: number for number, key in enumerate(rows)}
    device = "cpu" if run.settings.executor.address else resolve_device(run.settings.device)
    groups = group_voices(
        torch.from_numpy(np.stack(prints)).to(device, torch.float32),
        torch.tensor([numbers[key] for key in keys], device=device),
        torch.tensor([rows[key].talk[label] for key, label in zip(keys, labels, strict=True)], device=device),
    )
    found = []
    for group in groups[:VOICES_SHOWN]:
        for first in (voice for voice in group if _is_intact(records[keys[voice]])):
            with suppress(UserError):  # its result has gone
                timeline = read_timeline(run.out / f"{keys[first]}.json", positions=False)
                order = [first, *(voice for voice in group if voice != first)]
                found.append(RecurringVoice([(rows[keys[voice]], labels[voice]) for voice in order], timeline))
                break
    return found


def _is_intact(record: Record) -> bool:
    """Whether the input's files are still those that were identified, and so can be played and enrolled from."""
    assert record.basis
    return all(file_stamp(Path(stamp[0])) == stamp for stamp in record.basis["input"])
