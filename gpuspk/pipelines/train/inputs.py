"""What `train` was given, as parts that can each be turned into frames by any process."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.arguments import Sound, Sounds, sound_list, without_specifier
from gpuspk.io.audio import open_audio
from gpuspk.io.corpora import htk, kaldi
from gpuspk.io.paths import file_size, files_under, is_audio
from gpuspk.io.source_stamp import source_stamp
from gpuspk.io.sources import Recording, resolve_source
from gpuspk.io.stamps import file_stamp
from gpuspk.memory import shrunk_sizes
from gpuspk.models.gmm.em import check_values
from gpuspk.models.segmentation.vad import CLEAR_SPEECH, HOP
from gpuspk.models.speaker.frames import vad_frames
from gpuspk.settings import Settings
from gpuspk.settings.voice import FEATURES

_TOGETHER = 10_000  # entries of a script file in one part
_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi


@dataclass(frozen=True, eq=False)
class Speech:
    """A recording, or the stretches of it that `segments` lists."""

    sound: Sound
    spans: tuple[tuple[float, float], ...] = ((0.0, math.inf),)
    channel: int | None = None

    def __str__(self) -> str:
        return str(self.sound) if isinstance(self.sound, Path) else "The audio"

    def stamp(self) -> object:
        source = Recording(self.sound) if isinstance(self.sound, Path) else resolve_source(self.sound)
        return source_stamp(source), self.spans, self.channel, FEATURES

    def frames(self, dims: int, settings: Settings) -> Iterator[Tensor]:
        """Those of its speech, as the default method hears them."""
        audio = open_audio(self.sound, None if self.channel is None else [self.channel])
        if late := [start for start, _ in self.spans if start > audio.seconds + _OVERSHOOT]:
            raise UserError(f"{self} lasts {audio.seconds:.1f} s, but a segment starts at {late[0]:g}. Give seconds.")
        device, first = resolve_device(settings.device), 0
        starts, ends = (side.sort().values * (RATE / HOP) for side in torch.tensor(self.spans, dtype=torch.float64).T)
        seconds = shrunk_sizes(settings).sizes.block_seconds
        blocks = (upload(block, device) for block in ahead(audio.mono_blocks(seconds)))
        for frames, odds in vad_frames(blocks, FEATURES, device):
            middles = torch.arange(first, first := first + len(frames), dtype=torch.float64) + 0.5
            within = torch.searchsorted(starts, middles) > torch.searchsorted(ends, middles)
            yield frames[(odds > CLEAR_SPEECH) & within.to(device)]
            if first > ends[-1]:
                return


@dataclass(frozen=True, eq=False)
class Table:
    """A Kaldi archive, or some lines of a script file."""

    path: Path
    entries: tuple[kaldi.Entry, ...] = ()

    def __str__(self) -> str:
        return str(self.path)

    def stamp(self) -> object:
        files = sorted({entry.path for entry in self.entries}) or [self.path]
        return [*map(file_stamp, files)], self.entries

    def matrices(self) -> Iterator[tuple[str, np.ndarray]]:
        found = kaldi.read_matrices(self.entries) if self.entries else kaldi.read_archive(self.path)
        return ((key, matrix) for key, matrix in found if matrix.size)

    def frames(self, dims: int, settings: Settings) -> Iterator[Tensor]:
        for key, matrix in self.matrices():
            if matrix.shape[1] != dims:
                raise UserError(f"{self}: {key} has {matrix.shape[1]} features per frame, not {dims}. All must agree.")
            try:
                check_values([frames := torch.from_numpy(matrix)])
            except UserError as error:
                raise UserError(f"{self}, {key}: {error}") from None
            yield frames


Part = Speech | Table | Path  # the last is a `.npy` or an HTK file, which is read where it lies


def corpus_parts(inputs: Sounds) -> list[Part]:
    """What `inputs` name or hold, each once: all audio, or all features."""
    given: dict[object, Sound] = {}
    for sound in sound_list(inputs):
        if isinstance(sound, Path):
            for file in _files(without_specifier(sound)):
                given.setdefault(file.resolve(), file)
        else:
            given[len(given)] = sound
    parts = [part for sound in given.values() for part in _parts(sound)]
    kinds = {isinstance(part, Speech): part for part in parts}
    if len(kinds) != 1:
        mixed = f"{kinds[False]} holds features, but {kinds[True]} does not. " if kinds else ""
        raise UserError(f"{mixed}Give either audio or features.")
    return parts


def _files(path: Path) -> list[Path]:
    """A file itself; a Kaldi data directory's script; a folder's audio and `.npy`, or else its other features."""
    if not path.is_dir():
        return [path]
    if scripts := [path / name for name in (kaldi.WAVS, kaldi.FEATURES) if (path / name).is_file()]:
        if len(scripts) > 1:
            raise UserError(f"{path} lists both audio and features. Name either {scripts[0]} or {scripts[1]}.")
        return scripts
    files = files_under(path)
    found = [file for file in files if is_audio(file) or file.suffix.lower() == ".npy"]
    if found := found or [file for file in files if file.suffix.lower() in {*htk.SUFFIXES, ".ark"}]:
        return found
    raise UserError(f"{path} holds no audio and no .npy, .ark or HTK files. Check the path.")


def _parts(sound: Sound) -> list[Part]:
    if not isinstance(sound, Path):
        return [Speech(sound)]
    file_size(sound)
    if sound.suffix.lower() != ".scp":
        return [_part(sound)]
    entries = kaldi.read_script(sound)
    if sound.name == kaldi.WAVS or is_audio(entries[0].path):
        spans = defaultdict(list)
        for segment in kaldi.read_utterances(sound):
            spans[segment.path, segment.channel].append((segment.start, segment.end))
        return [Speech(path, tuple(own), channel) for (path, channel), own in spans.items()]
    if entries[0].offset is None and isinstance(_part(entries[0].path), Path):
        return [entry.path for entry in entries]
    return [Table(sound, some) for some in batched(entries, _TOGETHER)]


def _part(path: Path) -> Part:
    if is_audio(path):
        return Speech(path)
    if path.suffix.lower() in {*htk.SUFFIXES, ".npy"} or htk.is_htk(path):
        return path
    return Table(path) if kaldi.is_archive(path) else Speech(path)
