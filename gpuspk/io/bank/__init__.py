"""The bank on disk: enrolled people, their audio and photos, and a cache of what is derived from them.

bank.json                         the manifest
people/ID/CLIP.wav, photo.jpg     exact float samples
noise/CLIP.wav
people/ID/entry.json              the manifest's part for this folder, by which it is known if the manifest lacks it
models/GROUP/KEY.safetensors      see `derived`
"""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank.change import Change, Sounds, locked
from gpuspk.io.bank.derived import Derived, drop_stale
from gpuspk.io.bank.folders import PHOTO, clip_files, summary, tidy
from gpuspk.io.bank.listing import Listing
from gpuspk.io.bank.manifest import Clip, Manifest, Speaker, digest, read_manifest, write_manifest
from gpuspk.io.bank.recovery import take_back
from gpuspk.io.paths import MANIFEST, atomic, is_junk, native

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)


class Bank(Listing):
    """A bank as it was when it was opened, reloaded or last changed through this object.

    Args:
        create: make an empty bank if there is none.
        recover: take back in the audio that the manifest lacks, even if there is no manifest. Else it is reported.
    """

    def __init__(self, path: str | PathLike, create: bool = False, *, recover: bool = False) -> None:
        super().__init__(Path(path))
        self._text = b""
        if not (self.path / MANIFEST).exists():
            self._create(create, recover)
        self.reload()
        if recover:
            with self._change() as change:
                found = take_back(change)
            log.info("Taken back into %s: %s.", self.path, summary(found) or "nothing")
        if unlisted := self.unlisted():
            log.warning(
                "%s lacks audio that lies in the bank, and which is not used: %s. "
                "`gpuspk speakers %s --recover` takes it back in; --clips lists it, and --remove-clip deletes it.",
                self.path / MANIFEST,
                summary(unlisted),
                shlex.quote(str(self.path)),
            )

    def _create(self, asked: bool, recover: bool) -> None:
        used = self.path.is_file() or any(not is_junk(entry) for entry in self.path.glob("*"))
        lost = any(clip_files(self.path))
        if used and not (lost and recover) and not (self.path / MANIFEST).exists():  # another may have made it just now
            raise UserError(
                f"{self.path} has lost its {MANIFEST}. `gpuspk speakers BANK --recover` makes it anew from the audio."
                if lost
                else f"{self.path} is not a bank: it has no {MANIFEST}. The bank comes before other arguments, "
                "and a new one needs a new or empty folder."
            )
        if not (asked or lost):
            raise UserError(
                f"There is no bank at {self.path}. `gpuspk enroll` or `gpuspk speakers --create` makes one."
            )
        with locked(self.path):
            if not (self.path / MANIFEST).exists():
                with atomic(self.path / MANIFEST, durable=True) as temporary:
                    write_manifest(temporary, Manifest((), ()))

    def reload(self) -> bool:
        """See what other processes have changed, and say whether there is anything."""
        before, self._text = (self.speakers, self.noise), (self.path / MANIFEST).read_bytes()
        manifest = read_manifest(self.path / MANIFEST)
        photos = {s.id: file for s in manifest.speakers if (file := self._folder(s) / PHOTO).exists()}
        self.speakers = tuple(replace(speaker, photo=photos.get(speaker.id)) for speaker in manifest.speakers)
        self.noise = manifest.noise
        self._files = self._clip_paths()
        return before != (self.speakers, self.noise)

    @property
    def fingerprint(self) -> str:
        """Changes with any audio, and not with names or photos."""
        return digest(*(speaker.fingerprint for speaker in self.speakers), *(clip.id for clip in self.noise))

    def audio(self, clip: Clip) -> "Tensor":
        """A clip's samples (n,), exactly as they were added."""
        import soundfile
        import torch

        with suppress(soundfile.SoundFileError, KeyError):
            samples, _ = soundfile.read(native(self._files[clip.id]), dtype="float32")
            if samples.shape == (round(clip.seconds * RATE),):
                return torch.from_numpy(samples)
        raise UserError(
            f"{self.path}: the clip from {clip.origin} is missing or damaged. "
            f"Remove it with `gpuspk speakers --remove-clip {clip.id}`, and enrol it again."
        )

    def add(self, name: str, clips: Iterable[tuple["Tensor", str]], photo: Path | bytes | None = None) -> Speaker:
        """Enrol (samples, origin) pairs, or add to someone who is there. A clip that they have is not added again."""
        self.add_many([(name, list(clips), photo)])
        return self.get(name)

    def add_many(self, people: Iterable[tuple[str, Sounds, Path | bytes | None]]) -> None:
        """`add` for each, as one change: if `people` raises midway, nobody is added. One is held at a time."""
        with self._change() as change:
            for person in people:
                change.add(*person)

    def add_noise(self, samples: "Tensor", origin: str) -> None:
        """Keep a recording of the room with nobody talking."""
        with self._change() as change:
            change.add_noise([(samples, origin)])

    def remove(self, *names: str) -> None:
        """Delete people with their audio, their photo and every model made from them. They may be `unlisted`."""
        with self._change() as change:
            change.remove(names)

    def remove_clip(self, *ids: str) -> None:
        """Undo enrolments of a voice or of noise, or delete `unlisted` clips. A person goes with their last clip."""
        with self._change() as change:
            change.remove_clips(ids)

    def rename(self, old: str, new: str) -> None:
        with self._change() as change:
            change.rename(old, new)

    def merge(self, source: str, target: str) -> None:
        """Move the clips of `source` to `target`, who keeps their name and, if they have one, their photo."""
        with self._change() as change:
            change.merge(source, target)

    def derived(
        self, key: str, speakers: Sequence[Speaker], build: Callable[[], dict[str, "Tensor"]]
    ) -> dict[str, "Tensor"]:
        """What `build` makes from these people's clips, as CPU tensors: kept until the audio of one of them changes.

        `key` must tell apart everything else that `build` uses, such as settings and the ids of noise clips.
        """
        from gpuspk.io.tensor_file import on_cpu

        place = Derived(self.path, key, speakers)
        if (tensors := place.read()) is None:
            tensors = on_cpu(build())
            with suppress(OSError, UserError), locked(self.path):  # a bank that cannot be written still serves
                unchanged = (self.path / MANIFEST).read_bytes() == self._text
                place.write(tensors, self.speakers if unchanged else read_manifest(self.path / MANIFEST).speakers)
        return tensors

    @contextmanager
    def _change(self) -> Iterator[Change]:
        with locked(self.path):
            self.reload()
            try:
                with (change := Change(self)).committed():
                    yield change
            finally:
                self.reload()
                tidy(self.path)
                drop_stale(self.path, self.speakers)
