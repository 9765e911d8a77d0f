"""Which result is which input's: results follow a recording that was moved, and no other file takes them over."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any

from gpuspk.batch.changed import set_aside
from gpuspk.batch.findings import FOUND, load_findings, save_findings
from gpuspk.batch.kept import EVIDENCE
from gpuspk.batch.outputs import COPIES
from gpuspk.batch.records import ALWAYS, RECORD, Place, Record, all_records, folder_lock, load_record, save_record
from gpuspk.batch.search.columns import CUES, TURNS
from gpuspk.batch.text import TEXT, WORDS
from gpuspk.errors import UserError
from gpuspk.io.corrections.file import ENDING
from gpuspk.io.inputs import BEAMS, Input
from gpuspk.io.results import is_result, read_timeline
from gpuspk.io.stamps import content_stamp, file_stamp

STATES = (FOUND, EVIDENCE, TEXT, WORDS, TURNS, CUES)


def follow_moves(out: Path, inputs: Sequence[Input]) -> dict[str, str]:
    """Move results to the keys that their inputs have now. Returns, by key, why an input cannot have its key."""
    with folder_lock(out):
        records = {key: record for key, record in all_records(out).items() if not _forget(Place(out, key), record)}
        stamps = {item.key: [*map(file_stamp, _files(item))] for item in inputs}
        settled = {key for key, own in stamps.items() if key in records and records[key].inputs == own}
        loose = [item for item in inputs if item.key not in settled]
        origins = _origins(loose, stamps, {key: r for key, r in records.items() if key not in settled and r.basis})
        refused: dict[str, str] = {}
        while True:
            clear = {*refused, *origins.values()}  # what lies under these keys is the input's own, or about to move
            doubtful = (item for item in loose if item.key not in clear)
            causes = {item.key: _conflict(Place(out, item.key), item, records, origins) for item in doubtful}
            if not any(causes.values()):
                break
            refused |= {key: cause for key, cause in causes.items() if cause}
            origins = {key: origin for key, origin in origins.items() if key not in refused}  # these stay in the way
        for key, origin in origins.items():
            if origin != key and origin in origins:  # another result needs its key
                origins[key] = f"{origin}.{token_hex(4)}"
                records[origins[key]] = _move(Place(out, origin), Place(out, origins[key]), records[origin])
        for item in (item for item in loose if item.key in origins):
            origin = origins[item.key]
            _move(Place(out, origin), Place(out, item.key), records[origin], item)
        return refused


def _files(item: Input) -> list[Path]:
    return [item.path, *item.source.files()]


def _forget(place: Place, record: Record) -> bool:
    """Delete what is kept of an input that has gone, once its results were deleted too. Says whether it had."""
    if Path(record.source).exists() or record.moved or any(place.output(end).exists() for end in (*ALWAYS, ENDING)):
        return False
    for ending in (*STATES, RECORD):
        place.state(ending).unlink(missing_ok=True)
    return True


def _origins(loose: Sequence[Input], stamps: dict[str, list[Any]], records: dict[str, Record]) -> dict[str, str]:
    """For each input that is a recording on record, the key that its results have so far."""
    by_size, content = defaultdict(list), cache(lambda *files: content_stamp(files))
    by_path = {record.inputs[0][0]: key for key, record in records.items()}
    for key, record in records.items():
        by_size[record.inputs[0][1]].append(key)

    def holds(record: Record, files: list[Path]) -> bool:
        with suppress(OSError):
            if record.content:
                return record.content == content(*files)
            return [stamp[1:] for stamp in record.inputs] == [file_stamp(file)[1:] for file in files]
        return False

    @cache
    def has_left(key: str) -> bool:
        return not holds(records[key], [Path(stamp[0]) for stamp in records[key].inputs])

    matches = []
    for item in loose:
        path, size, date = stamps[item.key][0]
        for key in by_size.get(size, ()):
            was, _, then = records[key].inputs[0]
            if (key == item.key or was == path or has_left(key)) and holds(records[key], _files(item)):
                matches.append((False, key != item.key, then != date, Path(was).name != item.path.name, item.key, key))
        if path in by_path:  # it was changed where it lies, as when a meeting file gets another `name`
            matches.append((True, False, False, False, item.key, by_path[path]))
    origins: dict[str, str] = {}
    claimed: set[str] = set()
    for *_, key, origin in sorted(matches):
        if key not in origins and origin not in claimed:
            origins[key] = origin
            claimed.add(origin)
    return origins


def _conflict(place: Place, item: Input, records: dict[str, Record], origins: dict[str, str]) -> str | None:
    """Why `item` may not write under its key: other results lie there, and are not about to move."""
    result, record, path = place.output(".json"), records.get(place.key), item.path.resolve()
    owner = Path(record.inputs[0][0]) if record and record.basis else None
    if not owner and result.is_file() and is_result(result):
        with suppress(UserError):
            owner = read_timeline(result, positions=False).source
    origin = Place(place.out, origins.get(place.key, place.key))
    own = [end for end in (*ALWAYS, ENDING) if place.output(end).exists()]
    own = own if origin == place else [end for end in own if _is_in_the_way(origin.output(end), place.output(end))]
    if own and place.key in origins and ((owner and record) or not records[origin.key].moved):
        return (
            f"{item.path} was moved, but {place.output(own[0])} is in the way of its results, which are "
            f"{origin.output('.*')}. Move it away, or rename the input."
        )
    if not owner or not own or place.key in origins or owner.resolve() == path:
        return None
    # A file in place of one that has gone is its new edition; so is a namesake, where nothing more is known.
    if not owner.exists() and (owner.parent.resolve() == path.parent or (not record and owner.name == path.name)):
        return None
    return (
        f"{item.path} would replace the results of {owner}, which has the same name. "
        f"Rename it, choose another -o folder, or delete {place.output('.*')}."
    )


def _move(old: Place, new: Place, record: Record, item: Input | None = None) -> Record:
    """The record goes last, so that a rerun after a kill finds it and moves what is left."""
    with old.writing(), old.correcting():
        record = load_record(old) or record  # someone may have written it since
        if old != new:
            save_record(old, record := replace(record, moved=True))
            outputs = [ending for ending in (*record.outputs, ENDING, *COPIES) if not ending.startswith(BEAMS + "/")]
            for ending in (ending for ending in outputs if old.output(ending).exists()):
                if _is_in_the_way(old.output(ending), new.output(ending)):
                    set_aside(new.output(ending), "is in the way of results that move")
                _rename(old.output(ending), new.output(ending))
            for ending in (ending for ending in STATES if old.state(ending).exists()):
                _rename(old.state(ending), new.state(ending))
        if item and (relocated := _relocated(new, record, item)) != record:
            save_record(old, record := relocated)
        _rename(old.state(RECORD), new.state(RECORD))
    return record


def _is_in_the_way(source: Path, target: Path) -> bool:
    """Where a file system ignores case, two names can be one file."""
    return target.exists() and not (source.exists() and target.samefile(source))


def _rename(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _relocated(place: Place, record: Record, item: Input) -> Record:
    """`record` and its findings, naming the input's files where they lie now, with the dates that were identified."""
    files = [[str(file.resolve()), *stamp[1:]] for file, stamp in zip(_files(item), record.inputs, strict=False)]
    files += record.inputs[len(files) :]
    if files == record.inputs and not record.moved:
        return record
    basis = (record.basis or {}) | {"input": files}
    with suppress(UserError):
        findings = load_findings(place, record)
        timeline = replace(findings.timeline, source=item.path.absolute())
        save_findings(place, replace(findings, timeline=timeline, basis=(findings.basis or basis) | {"input": files}))
    return replace(record, source=files[0][0], basis=basis, moved=True, shown=None)
