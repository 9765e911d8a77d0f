"""The bank on disk: enrolled people, their audio and photos, and a cache of what is derived from them.

    bank.json                         the manifest
    people/ID/CLIP.wav, photo.jpg     exact float samples
    noise/CLIP.wav
    people/ID/entry.json              the manifest's part for this folder, by which it is known if the manifest lacks it
    models/GROUP/KEY.safetensors      see `derived`

A change takes the lock, reads the manifest afresh, writes new files under hidden names, and moves them into place, the
manifest last. So a kill or a full disk leaves the old bank or the new. Only then does it delete what it was asked to
remove. No clip is ever deleted because the manifest lacks it: that manifest may be an older one that was put back.
"""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from gpuspk import limits
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank.derived import Derived, drop_stale
from gpuspk.io.bank.folders import (
    ENTRY,
    NOISE,
    PEOPLE,
    PHOTO,
    Unlisted,
    clip_files,
    delete,
    describe,
    summary,
    tidy,
)
from gpuspk.io.bank.manifest import Clip, Manifest, Speaker, digest, read_manifest, write_manifest
from gpuspk.io.bank.photos import small_photo
from gpuspk.io.names import clean_name, name_key, suggestion
from gpuspk.io.paths import MANIFEST, atomic, is_junk, native, printable

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

LOCK = ".lock"
Stage = Callable[[Path], Path]  # gives the hidden file that will take a path's place when the change is committed


class Bank:
    """A bank as it was when it was opened, reloaded or last changed through this object.

    Args:
        create: make an empty bank if there is none.
        recover: take back in the audio that the manifest lacks, even if there is no manifest. Else it is reported.
    """

    def __init__(self, path: str | PathLike, create: bool = False, *, recover: bool = False) -> None:
        self.path = Path(path)
        self.speakers: tuple[Speaker, ...] = ()
        self.noise: tuple[Clip, ...] = ()
        self._text = b""
        if not (self.path / MANIFEST).exists():
            self._create(create, recover)
        self.reload()
        if recover:
            self._recover()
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
        with self._lock():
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
        self._files = {clip.id: file for folder, own in self._entries().items() for clip, file in _files(folder, own)}
        return before != (self.speakers, self.noise)

    def unlisted(self) -> list[Unlisted]:
        """The clips on disk that the manifest lacks, as after an older one was put back. They are not used."""
        listed = {file for folder, entry in self._entries().items() for _, file in _files(folder, entry)}
        owners = {self._folder(speaker): speaker.name for speaker in self.speakers}
        return [describe(file, owners.get(file.parent)) for file in sorted({*clip_files(self.path)} - listed)]

    @property
    def fingerprint(self) -> str:
        """Changes with any audio, and not with names or photos."""
        return digest(*(speaker.fingerprint for speaker in self.speakers), *(clip.id for clip in self.noise))

    def find(self, name: str) -> Speaker | None:
        """The person of this name, whatever its case, and with `_` or spaces."""
        key = name_key(name)
        return next((speaker for speaker in self.speakers if name_key(speaker.name) == key), None)

    def get(self, name: str) -> Speaker:
        """As `find`, for someone who must be there."""
        if speaker := self.find(name):
            return speaker
        raise UserError(f"{name!r} is not enrolled in {self.path}. {suggestion(name, (s.name for s in self.speakers))}")

    def select(self, attendees: Iterable[str] | None = None) -> tuple[Speaker, ...]:
        """The attendees in the bank's order, or everyone. A name that was split at its commas is put together."""
        if attendees is None:
            return self.speakers
        known = {name_key(speaker.name).replace(",_", ","): speaker for speaker in self.speakers}
        listed = attendees if isinstance(attendees, str) else ",".join(attendees)
        parts = [part.strip() for part in listed.split(",") if part.strip()]
        chosen = set()
        while parts:
            runs = ((count, name_key(",".join(parts[:count]))) for count in range(min(len(parts), 5), 0, -1))
            count, speaker = next(((n, known[key]) for n, key in runs if key in known), None) or (1, self.get(parts[0]))
            chosen.add(speaker.id)
            parts = parts[count:]
        return tuple(speaker for speaker in self.speakers if speaker.id in chosen)

    def check_name(self, name: str, renamed: Speaker | None = None) -> str:
        """The name as it would be kept. It is refused if reserved, or if it differs from another's only in form."""
        name = clean_name(name)
        if (other := self.find(name)) and other != renamed and other.name != name:
            raise UserError(
                f"{name!r} would collide with {other.name!r}, who is in {self.path}. "
                f"Type {other.name!r} for that person, or choose a name that differs by more than case or `_`."
            )
        return name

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

    def add_many(self, people: Iterable[tuple[str, Sequence[tuple["Tensor", str]], Path | bytes | None]]) -> None:
        """`add` for each, as one change: if `people` raises midway, nobody is added. One is held at a time."""
        with self._change() as stage:
            for name, clips, photo in people:
                name, image = self.check_name(name), None if photo is None else small_photo(photo)
                speaker = (self.find(name) or self._new(name, self._free_id(clips[0][0]))) if clips else self.get(name)
                stored = _store(stage, self._folder(speaker), speaker.clips, clips)
                self._put(speaker, clips=stored, photo=Path(PHOTO) if image else speaker.photo)
                if image:
                    stage(self._folder(speaker) / PHOTO).write_bytes(image)

    def add_noise(self, samples: "Tensor", origin: str) -> None:
        """Keep a recording of the room with nobody talking."""
        with self._change() as stage:
            self.noise = _store(stage, self.path / NOISE, self.noise, [(samples, origin)])

    def remove(self, *names: str) -> None:
        """Delete people with their audio, their photo and every model made from them. They may be `unlisted`."""
        folders: set[Path] = set()
        removed: list[Path] = []
        with self._change(removed):
            for name in names:
                unlisted = [] if self.find(name) else self.unlisted()
                own = {lost.file.parent for lost in unlisted if lost.name and name_key(lost.name) == name_key(name)}
                folders |= own or {self._folder(self.get(name))}
            self.speakers = tuple(speaker for speaker in self.speakers if self._folder(speaker) not in folders)
            removed += [*(file for file in clip_files(self.path) if file.parent in folders), *folders]

    def remove_clip(self, *ids: str) -> None:
        """Undo enrolments of a voice or of noise, or delete `unlisted` clips. A person goes with their last clip."""
        removed: list[Path] = []
        with self._change(removed):
            removed += [file for file in {*self._files.values(), *clip_files(self.path)} if file.stem in ids]
            if wrong := sorted(set(ids) - {file.stem for file in removed}):
                raise UserError(f"{self.path} has no clip {wrong[0]!r}. `gpuspk speakers --clips` lists their ids.")
            self.noise = tuple(clip for clip in self.noise if clip.id not in ids)
            for speaker in self.speakers:
                if len(kept := tuple(clip for clip in speaker.clips if clip.id not in ids)) < len(speaker.clips):
                    self._put(speaker, clips=kept)

    def rename(self, old: str, new: str) -> None:
        with self._change():
            speaker = self.get(old)
            if (other := self.find(new)) and other != speaker:
                raise UserError(f"{other.name!r} is already in {self.path}. If the two are one person, use --merge.")
            self._put(speaker, name=self.check_name(new, speaker))

    def merge(self, source: str, target: str) -> None:
        """Move the clips of `source` to `target`, who keeps their name and, if they have one, their photo."""
        removed: list[Path] = []
        with self._change(removed) as stage:
            gone, kept = self.get(source), self.get(target)
            if gone == kept:
                raise UserError(f"{source!r} and {target!r} are the same entry of {self.path}. Name two.")
            removed += [self._files[clip.id] for clip in gone.clips]
            clips = {clip.sound: clip for clip in kept.clips}
            for clip in gone.clips:
                file, home = self._files[clip.id], self._folder(kept) / f"{clips.setdefault(clip.sound, clip).id}.wav"
                if file.exists() and not home.exists():
                    shutil.copyfile(file, stage(home))
            if gone.photo and not kept.photo:
                shutil.copyfile(gone.photo, stage(self._folder(kept) / PHOTO))
            self._put(kept, clips=tuple(clips.values()), photo=kept.photo or gone.photo)
            self._put(gone, clips=())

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
            with suppress(OSError, UserError), self._lock():  # a bank that cannot be written still serves
                unchanged = (self.path / MANIFEST).read_bytes() == self._text
                place.write(tensors, self.speakers if unchanged else read_manifest(self.path / MANIFEST).speakers)
        return tensors

    def _recover(self) -> None:
        """List each unlisted clip under the person in whose folder it lies. One that is listed elsewhere goes there."""
        removed: list[Path] = []
        with self._change(removed) as stage:
            listed = {clip.id: clip.seconds for clip in Manifest(self.speakers, self.noise).clips}
            found = [
                own for own in self.unlisted() if 0 < own.clip.seconds == listed.get(own.clip.id, own.clip.seconds)
            ]
            for own in found:
                person, home = own.file.parent.name, self._files.setdefault(own.clip.id, own.file)
                if home != own.file:  # a merge has moved it
                    shutil.copyfile(own.file, stage(home))
                    removed.append(own.file)
                elif own.name is None:
                    self.noise += (own.clip,)
                else:  # a namesake may be someone else, and a merge is easier than its undoing
                    name = f"{own.name[: limits.NAME_LENGTH - 15]} ({person})" if self.find(own.name) else own.name
                    speaker = next((s for s in self.speakers if s.id == person), None) or self._new(name, person)
                    self._put(speaker, clips=(*speaker.clips, own.clip))
        log.info("Taken back into %s: %s.", self.path, summary(found) or "nothing")

    def _free_id(self, samples: "Tensor") -> str:
        taken = {other.id for other in self.speakers}
        ids = (digest(str(attempt), _bytes(samples)) for attempt in range(len(taken) + 1))
        return next(new for new in ids if new not in taken)

    def _new(self, name: str, person: str) -> Speaker:
        if len(self.speakers) >= limits.PEOPLE:
            raise UserError(f"{self.path} holds the limit of {limits.PEOPLE:,} people. Use a second bank.")
        self.speakers += (Speaker(person, name, ()),)
        return self.speakers[-1]

    def _folder(self, speaker: Speaker) -> Path:
        return self.path / PEOPLE / speaker.id

    def _entries(self) -> dict[Path, Manifest]:
        """The manifest, by folder."""
        entries = {self._folder(speaker): Manifest((speaker,), ()) for speaker in self.speakers}
        return entries | ({self.path / NOISE: Manifest((), self.noise)} if self.noise else {})

    def _put(self, speaker: Speaker, **changes: object) -> None:
        """Change a person's entry. One with no clips is dropped."""
        changed = replace(speaker, **changes)  # type: ignore[arg-type]
        self.speakers = tuple(s for s in (changed if s.id == speaker.id else s for s in self.speakers) if s.clips)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / LOCK, mode=0o666):
                yield
        except OSError as error:
            raise UserError(
                f"{self.path} could not be changed ({error}). Check its permissions and the free space."
            ) from None

    @contextmanager
    def _change(self, removed: Sequence[Path] = ()) -> Iterator[Stage]:
        """Commit what the block does, and then delete the clips and folders that it has put into `removed`."""
        with self._lock():
            self.reload()
            before = self._entries()
            try:
                with ExitStack() as stack:  # moves them into place in reverse order

                    @cache
                    def stage(path: Path) -> Path:
                        return stack.enter_context(atomic(path, durable=True))

                    manifest = stage(self.path / MANIFEST)
                    yield stage
                    write_manifest(manifest, Manifest(self.speakers, self.noise))
                    for folder, entry in self._entries().items():
                        if entry != before.get(folder) or (folder.is_dir() and not (folder / ENTRY).exists()):
                            write_manifest(stage(folder / ENTRY), entry)
                for path in removed:
                    delete(path)
            finally:
                self.reload()
                tidy(self.path)
                drop_stale(self.path, self.speakers)


def _files(folder: Path, entry: Manifest) -> Iterator[tuple[Clip, Path]]:
    return ((clip, folder / f"{clip.id}.wav") for clip in entry.clips)


def _store(stage: Stage, folder: Path, old: Iterable[Clip], new: Iterable[tuple["Tensor", str]]) -> tuple[Clip, ...]:
    from gpuspk.io.audio import write_audio

    clips = {clip.sound: clip for clip in old}
    for samples, origin in new:
        if samples.ndim != 1 or not len(samples) or not samples.isfinite().all():
            raise UserError(f"{origin} cannot be enrolled: give one channel of finite samples, and at least one.")
        clip = Clip(digest(_bytes(samples))[:8] + digest(folder.name)[:4], printable(origin), len(samples) / RATE)
        clip = clips.setdefault(clip.sound, clip)  # and written even so, which mends a damaged file
        write_audio(stage(folder / f"{clip.id}.wav"), samples.float())
    return tuple(clips.values())


def _bytes(samples: "Tensor") -> memoryview:
    return samples.detach().cpu().float().contiguous().numpy().data
