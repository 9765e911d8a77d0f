"""A change to a bank, which is made whole or not at all.

It takes the lock, reads the manifest afresh, writes new files under hidden names, and moves them into place, the
manifest last. So a kill or a full disk leaves the old bank or the new. Only then does it delete what it was asked to
remove. No clip is ever deleted because the manifest lacks it: that manifest may be an older one that was put back.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from gpuspk import limits
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank.folders import ENTRY, NOISE, PHOTO, clip_files, delete
from gpuspk.io.bank.listing import Listing
from gpuspk.io.bank.manifest import Clip, Manifest, Speaker, digest, write_manifest
from gpuspk.io.bank.photos import small_photo
from gpuspk.io.names import name_key
from gpuspk.io.paths import MANIFEST, atomic, printable

if TYPE_CHECKING:
    from torch import Tensor

LOCK = ".lock"
Sounds = Sequence[tuple["Tensor", str]]  # (samples, origin)


@contextmanager
def locked(bank: Path) -> Iterator[None]:
    try:
        bank.mkdir(parents=True, exist_ok=True)
        with FileLock(bank / LOCK, mode=0o666):
            yield
    except OSError as error:
        raise UserError(f"{bank} could not be changed ({error}). Check its permissions and the free space.") from None


class Change(Listing):
    """Edit it within `committed`, under the lock. `Bank` says what each edit means."""

    def __init__(self, bank: Listing) -> None:
        super().__init__(bank.path, bank.speakers, bank.noise)
        self.files = self._clip_paths()  # as they were
        self.removed: list[Path] = []
        self._staged: dict[Path, Path] = {}
        self._moves = ExitStack()  # made in reverse order

    @contextmanager
    def committed(self) -> Iterator[None]:
        before = self._entries()
        with self._moves:
            manifest = self.stage(self.path / MANIFEST)
            yield
            write_manifest(manifest, Manifest(self.speakers, self.noise))
            for folder, entry in self._entries().items():
                if entry != before.get(folder) or (folder.is_dir() and not (folder / ENTRY).exists()):
                    write_manifest(self.stage(folder / ENTRY), entry)
        for path in self.removed:
            delete(path)

    def stage(self, path: Path) -> Path:
        """The hidden file that will take the place of `path`."""
        if path not in self._staged:
            self._staged[path] = self._moves.enter_context(atomic(path, durable=True))
        return self._staged[path]

    def new(self, name: str, person: str) -> Speaker:
        if len(self.speakers) >= limits.PEOPLE:
            raise UserError(f"{self.path} holds the limit of {limits.PEOPLE:,} people. Use a second bank.")
        self.speakers += (Speaker(person, name, ()),)
        return self.speakers[-1]

    def put(self, speaker: Speaker, **changes: object) -> None:
        """Change a person's entry. One with no clips is dropped."""
        changed = replace(speaker, **changes)  # type: ignore[arg-type]
        self.speakers = tuple(s for s in (changed if s.id == speaker.id else s for s in self.speakers) if s.clips)

    def add(self, name: str, clips: Sounds, photo: Path | bytes | None) -> None:
        name, image = self.check_name(name), None if photo is None else small_photo(photo)
        speaker = (self.find(name) or self.new(name, self._free_id(clips[0][0]))) if clips else self.get(name)
        stored = self._store(self._folder(speaker), speaker.clips, clips)
        self.put(speaker, clips=stored, photo=Path(PHOTO) if image else speaker.photo)
        if image:
            self.stage(self._folder(speaker) / PHOTO).write_bytes(image)

    def add_noise(self, clips: Sounds) -> None:
        self.noise = self._store(self.path / NOISE, self.noise, clips)

    def remove(self, names: Iterable[str]) -> None:
        folders: set[Path] = set()
        for name in names:
            unlisted = [] if self.find(name) else self.unlisted()
            own = {lost.file.parent for lost in unlisted if lost.name and name_key(lost.name) == name_key(name)}
            folders |= own or {self._folder(self.get(name))}
        self.speakers = tuple(speaker for speaker in self.speakers if self._folder(speaker) not in folders)
        self.removed += [*(file for file in clip_files(self.path) if file.parent in folders), *folders]

    def remove_clips(self, ids: Sequence[str]) -> None:
        self.removed += [file for file in {*self.files.values(), *clip_files(self.path)} if file.stem in ids]
        if wrong := sorted(set(ids) - {file.stem for file in self.removed}):
            raise UserError(f"{self.path} has no clip {wrong[0]!r}. `gpuspk speakers --clips` lists their ids.")
        self.noise = tuple(clip for clip in self.noise if clip.id not in ids)
        for speaker in self.speakers:
            if len(kept := tuple(clip for clip in speaker.clips if clip.id not in ids)) < len(speaker.clips):
                self.put(speaker, clips=kept)

    def rename(self, old: str, new: str) -> None:
        speaker = self.get(old)
        if (other := self.find(new)) and other != speaker:
            raise UserError(f"{other.name!r} is already in {self.path}. If the two are one person, use --merge.")
        self.put(speaker, name=self.check_name(new, speaker))

    def merge(self, source: str, target: str) -> None:
        gone, kept = self.get(source), self.get(target)
        if gone == kept:
            raise UserError(f"{source!r} and {target!r} are the same entry of {self.path}. Name two.")
        self.removed += [self.files[clip.id] for clip in gone.clips]
        clips = {clip.sound: clip for clip in kept.clips}
        for clip in gone.clips:
            file, home = self.files[clip.id], self._folder(kept) / clips.setdefault(clip.sound, clip).file
            if file.exists() and not home.exists():
                shutil.copyfile(file, self.stage(home))
        if gone.photo and not kept.photo:
            shutil.copyfile(gone.photo, self.stage(self._folder(kept) / PHOTO))
        self.put(kept, clips=tuple(clips.values()), photo=kept.photo or gone.photo)
        self.put(gone, clips=())

    def _free_id(self, samples: "Tensor") -> str:
        taken = {other.id for other in self.speakers}
        ids = (digest(str(attempt), _bytes(samples)) for attempt in range(len(taken) + 1))
        return next(new for new in ids if new not in taken)

    def _store(self, folder: Path, old: Iterable[Clip], new: Sounds) -> tuple[Clip, ...]:
        from gpuspk.io.audio import write_audio

        clips = {clip.sound: clip for clip in old}
        for samples, origin in new:
            if samples.ndim != 1 or not len(samples) or not samples.isfinite().all():
                raise UserError(f"{origin} cannot be enrolled: give one channel of finite samples, and at least one.")
            clip = Clip(digest(_bytes(samples))[:8] + digest(folder.name)[:4], printable(origin), len(samples) / RATE)
            clip = clips.setdefault(clip.sound, clip)  # and written even so, which mends a damaged file
            write_audio(self.stage(folder / clip.file), samples.float())
        return tuple(clips.values())


def _bytes(samples: "Tensor") -> memoryview:
    return samples.detach().cpu().float().contiguous().numpy().data
