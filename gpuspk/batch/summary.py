"""The index page and the table of talk times, of all that an output folder holds."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from gpuspk.batch.changed import is_changed, seal, set_aside
from gpuspk.batch.kept import has_current_embeddings
from gpuspk.batch.records import (
    INDEX_NAME,
    PRIVATE,
    STATE,
    Record,
    all_records,
    folder_lock,
    index_mark,
    index_name,
    unpack,
    write_private,
)
from gpuspk.batch.recurring import group_voices
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.results import read_timeline
from gpuspk.io.stamps import file_stamp
from gpuspk.io.tables import write_table
from gpuspk.pipelines.stages import load_scoring
from gpuspk.report.index import MeetingRow, RecurringVoice, write_index

VOICES_SHOWN = 30
LEAST_SECONDS = 3.0  # a voice that talks less in a meeting cannot be recognised in another


class Voice(NamedTuple):
    """An unknown voice in one meeting."""

    key: str
    label: str
    seconds: float
    embedding: np.ndarray


def reserve_index(out: Path, keys: Collection[str], always: bool = False) -> Path | None:
    """Choose the index's name, for the reports under `keys` to link to. Unless `always`, one result gets no index."""
    if len(keys) < 2 and not always and not index_name(out) and not index_mark(out, "index.html").exists():
        return None
    if (page := _own_name(out, "index", ".html", keys)).name != index_name(out):
        write_private(out / STATE / INDEX_NAME, page.name.encode())
    return page


def write_summary(bank: Bank, out: Path, device: str = "cpu", always: bool = False) -> Path | None:
    """Write `index.html` and `talk_time.csv`, and return the page. Unless `always`, one file's results get neither."""
    with folder_lock(out):
        records = all_records(out)
        if not (page := reserve_index(out, records, always)):
            return None
        failures = {Path(r.source): r.failure for r in records.values() if r.failure and Path(r.source).exists()}
        rows = {
            key: MeetingRow(report, record.duration, record.talk)
            for key, record in records.items()
            if record.basis and (report := out / f"{key}.html").exists()
        }
        voices = _recurring(out, resolve_device(device), records, rows)
        with _sealed(table := _own_name(out, "talk_time", ".csv", ())):
            write_table(
                table,
                ("meeting", "speaker", "seconds", "meeting_seconds"),
                ((key, *talk, round(row.duration, 3)) for key, row in rows.items() for talk in row.talk.items()),
            )
        with _sealed(page):
            return write_index(page, bank, [*rows.values()], failures, voices)


def _own_name(out: Path, stem: str, suffix: str, reports: Collection[str]) -> Path:
    """`index.html`; or `index-2.html` and so on, where that is a report or a file of the user's."""
    for name in (stem if number == 1 else f"{stem}-{number}" for number in count(1)):
        path = out / (name + suffix)
        if name not in reports and (index_mark(out, path.name).exists() or not path.exists()):
            break
    return path


@contextmanager
def _sealed(path: Path) -> Iterator[None]:
    """Around the writing of a file of the folder's. One that someone changed is set aside first."""
    mark = index_mark(path.parent, path.name)
    with suppress(FileNotFoundError, ValueError):  # a kill leaves no seal
        if is_changed(path, json.loads(mark.read_bytes())):
            set_aside(path)
    mark.touch(PRIVATE)
    mark.write_bytes(b"")
    yield
    mark.write_text(json.dumps(seal(path)))


def _recurring(
    out: Path, device: torch.device, records: Mapping[str, Record], rows: Mapping[str, MeetingRow]
) -> list[RecurringVoice]:
    spaces: dict[tuple[str, str, int], list[Voice]] = defaultdict(list)  # within one, embeddings can be compared
    for key, row in rows.items():
        basis, embedder = records[key].basis or {}, records[key].models.get("embedder", "")
        if not has_current_embeddings(records[key]):
            continue
        for label, text in records[key].voiceprints.items():
            if (seconds := row.talk.get(label, 0)) >= LEAST_SECONDS:
                voice = Voice(key, label, seconds, unpack(text))
                spaces[embedder, str(basis.get("voice.background")), len(voice.embedding)].append(voice)
    groups = [group for (embedder, *_), voices in spaces.items() for group in _groups(device, embedder, voices)]
    found = []
    for group in sorted(groups, key=lambda group: -sum(voice.seconds for voice in group))[:VOICES_SHOWN]:
        for first in (voice for voice in group if _is_intact(records[voice.key])):
            with suppress(UserError):  # its result has gone
                timeline = read_timeline(out / f"{first.key}.json", positions=False)
                order = [first, *(voice for voice in group if voice is not first)]
                found.append(RecurringVoice([(rows[voice.key], voice.label) for voice in order], timeline))
                break
    return found


def _groups(device: torch.device, embedder: str, voices: Sequence[Voice]) -> list[list[Voice]]:
    """The recurring ones among `voices`, whose embeddings are all by the model named `embedder`."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(voice.key for voice in voices))}
    if len(numbers) < 2:
        return []
    groups = group_voices(
        torch.from_numpy(np.stack([voice.embedding for voice in voices])).to(device, torch.float32),
        torch.tensor([numbers[voice.key] for voice in voices], device=device),
        torch.tensor([voice.seconds for voice in voices], device=device),
        load_scoring(embedder, device),
    )
    return [[voices[index] for index in group] for group in groups]


def _is_intact(record: Record) -> bool:
    """Whether the input's files are still those that were identified, and so can be played and enrolled from."""
    return all(file_stamp(Path(stamp[0])) == stamp for stamp in record.inputs)
