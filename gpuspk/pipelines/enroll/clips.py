"""Find each person's audio: in recordings of them alone, or in labelled recordings of meetings."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.arguments import Sound
from gpuspk.io.audio import open_audio
from gpuspk.io.audio.memory import NAME
from gpuspk.io.bank import Bank
from gpuspk.io.enrolment import find_enrolments, find_photo
from gpuspk.io.labels.references import Reference, file_id, load_references, match_references
from gpuspk.io.names import is_unknown, name_key, suggestion
from gpuspk.io.paths import find_files, is_audio, is_meeting
from gpuspk.io.sources import Source, resolve_source
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import read_labels

log = logging.getLogger(__name__)

LONGEST_MINUTES = 60  # of a recording that is enrolled whole
LABELLED_SECONDS = 180.0  # the most that is taken of one person from one labelled recording
MARGIN = 0.1  # seconds that solo speech keeps from anyone else's
BLOCK = 10.0  # seconds
CAPTIONS = (".vtt", ".srt")


class NewClip(NamedTuple):
    """Audio of one person. It is read when needed, so that a large folder fits in memory."""

    name: str
    origin: str
    read: Callable[[], Tensor]
    photo: Path | bytes | None = None


def called(sound: Sound) -> Path:
    """For messages, and as the origin of a clip."""
    return sound if isinstance(sound, Path) else NAME


def read_clip(sound: Sound) -> Tensor:
    """A whole recording (samples)."""
    if is_meeting(path := called(sound)):
        raise UserError(f"{path} is a meeting file. To enrol from it, give its labels with --rttm.")
    blocks = []
    for block in (audio := open_audio(sound)).mono_blocks(60):
        blocks.append(block)
        if max(audio.seconds / 60, len(blocks)) > LONGEST_MINUTES:
            raise UserError(
                f"{path} is over {LONGEST_MINUTES} minutes long. Cut a part, or give its labels with --rttm."
            )
    if not blocks:
        raise UserError(f"{path} holds no audio. Record it again, or leave it out.")
    return torch.cat(blocks)


def plain_clips(paths: Sequence[Sound], name: str | None) -> list[NewClip]:
    """Each file, and each file or subfolder of a folder, is one person, unless `name` says that all are."""
    clips = []
    for path in paths:
        if not isinstance(path, Path):
            if name is None:
                raise UserError("Samples have no file name to be called by. Give `name`, or a dict of names and audio.")
            clips.append(NewClip(name, str(NAME), partial(read_clip, path)))
            continue
        found = [(e.name, e.audio, e.photo) for e in find_enrolments(path)] if path.is_dir() else []
        for own, files, photo in found or [(path.stem, (path,), None)]:
            photo = find_photo(path) if name is not None or not found else photo
            person = own if name is None else name
            clips += [NewClip(person, str(file), partial(read_clip, file), photo) for file in files]
    return clips


def labelled_clips(
    bank: Bank, paths: Sequence[Sound], labels: Path, voice: str | None, name: str | None
) -> list[NewClip]:
    """The solo speech of every named speaker, or only of `voice`, who is then called `name`."""
    if name is not None and voice is None:
        raise UserError("With --rttm the labels give the names. To enrol one label under --name, pick it with --voice.")
    if voice and name is None and is_unknown(voice):
        raise UserError(f"Say who {voice} is with --name.")
    recordings = _recordings(paths)
    if voice and is_unknown(voice) and len(recordings) > 1:
        raise UserError(f"{voice} is another person in each recording. Give one recording at a time.")
    clips, seen = [], set()
    for source, turns in _labelled(recordings, labels, asked={*map(called, paths)}):
        seen |= (speakers := {turn.speaker for turn in turns})
        wanted = [s for s in sorted(speakers) if (name_key(s) == name_key(voice) if voice else not is_unknown(s))]
        for label, samples in zip(wanted, _cut(source, [solo_spans(turns, label) for label in wanted]), strict=True):
            person = name if name is not None else known.name if (known := bank.find(label)) else label
            if len(samples):
                clips.append(NewClip(person, f"{source.path} ({label})", samples.contiguous))
    if not clips:
        hint = suggestion(voice, seen) if voice else "Name an unknown voice with --voice and --name."
        raise UserError(f"{labels} has no solo speech of {voice or 'a named speaker'} within the audio. {hint}")
    return clips


def voice_clip(timeline: Timeline, voice: str, name: str) -> NewClip:
    """The solo speech of one voice of a result."""
    if not timeline.source or not timeline.source.exists():
        raise UserError(f"{voice} cannot be enrolled: the recording of {timeline.name} has gone. Use another meeting.")
    (samples,) = _cut(resolve_source(timeline.source), [solo_spans(timeline.turns, voice)])
    if not len(samples):
        raise UserError(f"{voice} never talks alone in {timeline.name}, and cannot be enrolled. Use another meeting.")
    return NewClip(name, f"{timeline.source} ({voice})", samples.contiguous)


def solo_spans(turns: Sequence[Turn], speaker: str) -> list[tuple[float, float]]:
    """Where `speaker` alone talks, in order of time: the longest stretches, up to `LABELLED_SECONDS`."""
    edges = []
    for turn in turns:
        own, margin = (1, 0.0) if turn.speaker == speaker else (0, MARGIN)
        edges += [(turn.start - margin, own, 1), (turn.end + margin, own, -1)]
    edges.sort()
    spans, talking = [], [0, 0]
    for (time, own, change), (until, *_) in pairwise(edges):
        talking[own] += change
        if talking[1] and not talking[0] and until > time:
            spans.append((time, until))
    kept, left = [], LABELLED_SECONDS
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        if left > 0:
            kept.append((start, min(end, start + left)))
        left -= end - start
    return sorted(kept)


def _recordings(sounds: Sequence[Sound]) -> list[tuple[Source, str]]:
    """Each recording among `sounds` or in their trees, with the key by which its labels are found."""
    if len(paths := [sound for sound in sounds if isinstance(sound, Path)]) < len(sounds):
        if len(sounds) > 1:
            raise UserError("Samples have no file id by which to find their labels. Give one recording at a time.")
        return [(resolve_source(sounds[0]), "")]
    found = ((file, resolve_source(file.path)) for file in find_files(paths, is_audio))
    recordings = {file.path: (source, file.key(source.name)) for file, source in found}
    if not recordings:
        raise UserError("There is no recording for --rttm to label. After the bank, give some or a folder of them.")
    firsts: dict[str, Path] = {}
    for path, (_, key) in recordings.items():
        if not (first := firsts.setdefault(key, path)).parent.samefile(path.parent):
            raise UserError(
                f"{first} and {path} have one file id, so their labels cannot be told apart. "
                "Give a folder that holds both, with labels in the same subfolders, or one at a time."
            )
    return [*recordings.values()]


def _labelled(
    recordings: Sequence[tuple[Source, str]], labels: Path, asked: set[Path]
) -> Iterator[tuple[Source, Sequence[Turn]]]:
    """Each recording with its turns. One that was `asked` for by name must have some."""
    files = [*find_files([labels], lambda path: path.suffix.lower() in (*CAPTIONS, ".rttm"))]
    captioned = [file for file in files if file.path.suffix.lower() in CAPTIONS]
    if captioned and captioned[0].named and len(recordings) == 1:  # Teams and Zoom name it unlike its recording
        yield recordings[0][0], read_labels(labels)
        return
    names = {file: file_id(file.path.stem.removesuffix(".transcript")) for file in captioned}
    captions = {file.key(name): Reference(name, file.path, ()) for file, name in names.items()}
    references = {} if captioned and captioned == files else load_references(labels, with_uem=False)
    if not recordings[0][1]:  # samples, which take the labels of whatever one recording there is
        if len(references) != 1 or captions:
            raise UserError(f"Samples have no file id, so {labels} must be the labels of one recording.")
        recordings = [(recordings[0][0], next(iter(references)))]
    keys = [key for _, key in recordings]
    matched = match_references(captions, keys) | match_references(references, keys)
    for source, key in recordings:
        if found := matched.get(key):
            yield source, read_labels(found.path) if found.path.suffix.lower() in CAPTIONS else found.turns
        elif source.path in asked or not matched:
            hint = suggestion(key, [*references, *captions])
            raise UserError(f"{labels} has no labels for the file id {key!r} of {source.path}. {hint}")
        else:
            log.warning("%s is left out, having no labels in %s.", source.path, labels)


def _cut(source: Source, spans: Sequence[Sequence[tuple[float, float]]]) -> list[Tensor]:
    """For each list of spans, their audio joined, in one pass over the recording."""
    parts, first = [[torch.zeros(0)] for _ in spans], 0
    last = max((end for own in spans for _, end in own), default=0) * RATE
    for block in source.mono_blocks(BLOCK):
        for own, kept in zip(spans, parts, strict=True):
            cuts = ((max(round(start * RATE) - first, 0), round(end * RATE) - first) for start, end in own)
            kept += [block[start:end].clone() for start, end in cuts if start < min(end, len(block))]
        if (first := first + len(block)) >= last:
            break
    return [torch.cat(kept) for kept in parts]
