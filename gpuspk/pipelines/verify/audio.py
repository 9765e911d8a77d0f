"""The audio that the names in a list of trials stand for."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.arguments import Sounds, sound_list
from gpuspk.io.corpora import kaldi
from gpuspk.io.paths import files_under, is_audio
from gpuspk.io.sources import Source, resolve_source
from gpuspk.pipelines.utterances import Utterance
from gpuspk.settings.channels import ChannelSettings

_SUFFIXES = (".wav", ".flac", ".sph", ".opus", ".m4a", ".mp3")  # tried for a name that has none


class _Place:
    """A folder of audio, a Kaldi data directory, or a script file."""

    def __init__(self, path: Path) -> None:
        self.folder, self._script = (path, path / kaldi.WAVS) if path.is_dir() else (path.parent, path)

    @cached_property
    def listed(self) -> dict[str, list[kaldi.Segment]]:
        """Each utterance under its key, and under its speaker's where `spk2utt` or `utt2spk` gives one."""
        if not self._script.is_file():
            return {}
        segments = {segment.key: [segment] for segment in kaldi.read_utterances(self._script)}
        speakers: dict[str, list[kaldi.Segment]] = defaultdict(list)
        for where, speaker, key in self._speakers():
            if key not in segments:
                raise UserError(f"{where}: there is no utterance {key} for {self._script}. Add it, or remove it here.")
            speakers[speaker] += segments[key]
        return speakers | segments

    def _speakers(self) -> Iterator[tuple[str, str, str]]:
        if (table := self.folder / "spk2utt").is_file():
            yield from ((where, speaker, key) for where, (speaker, *keys) in kaldi.fields(table) for key in keys)
        elif (table := self.folder / "utt2spk").is_file():
            yield from ((where, words[-1], words[0]) for where, words in kaldi.fields(table))


def find_audio(
    names: Sequence[str], places: Sequence[Path] | Mapping[str, Sounds], channels: ChannelSettings
) -> tuple[list[Utterance], list[int]]:
    """The utterances, and for each the place of its name in `names`."""

    @cache
    def source(path: Path, channel: int | None) -> Source:
        return resolve_source(path, channels if channel is None else replace(channels, keep=(channel,)))

    def given(name: str) -> list[Utterance]:
        assert isinstance(places, Mapping)
        return [Utterance(name, resolve_source(sound, channels)) for sound in sound_list(places.get(name, ()))]

    def stored(name: str) -> list[Utterance]:
        return [Utterance(key, source(path, channel), *span) for key, path, *span, channel in _segments(name, roots)]

    roots = [] if isinstance(places, Mapping) else [*map(_Place, places)]
    found = [*map(given if isinstance(places, Mapping) else stored, names)]
    if lacking := [name for name, own in zip(names, found, strict=True) if not own]:
        others = f" and {len(lacking) - 1:,} more of {len(names):,} names" * (len(lacking) > 1)
        where = " or ".join(dict.fromkeys(str(root.folder.absolute()) for root in roots)) or "`audio`"
        remedy = " Give the folder that the paths count from, or the wav.scp, with --audio." * bool(roots)
        raise UserError(f"There is no audio for {lacking[0][:200]}{others} in {where}.{remedy}")
    return [utterance for own in found for utterance in own], [place for place, own in enumerate(found) for _ in own]


def _segments(name: str, places: Sequence[_Place]) -> list[kaldi.Segment]:
    """A file of that name, a key of a `wav.scp`, a file with a suffix added, or all the audio in a folder."""

    def files(*endings: str) -> Iterator[Path]:
        return (place.folder / (spelling + ending) for place in places for ending in endings for spelling in spellings)

    spellings = dict.fromkeys([name, name.replace("\\", "/")])
    if file := next(filter(os.path.isfile, files("")), None):
        return [kaldi.Segment(str(file), file)]
    if listed := [own for place in places if (own := place.listed.get(name))]:
        if any(own != listed[0] for own in listed):
            raise UserError(f"{name} stands for other audio in each wav.scp that was given. Give each its own key.")
        return listed[0]
    if file := next(filter(os.path.isfile, files(*_SUFFIXES)), None):
        return [kaldi.Segment(str(file), file)]
    folder = next(filter(os.path.isdir, files("")), None)
    return [kaldi.Segment(str(file), file) for file in (files_under(folder) if folder else ()) if is_audio(file)]
