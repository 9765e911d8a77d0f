"""The bank on disk: enrolled people, their audio and photos, and a cache of what is derived from them.

    bank.json                         the manifest
    people/ID/CLIP.wav, photo.jpg     exact float samples
    noise/CLIP.wav
    models/GROUP/KEY.safetensors      GROUP changes with the audio of the people whom the models came from

A change takes the lock, reads the manifest afresh, writes new files, replaces the manifest, and deletes what that
no longer names. So a kill leaves the old bank or the new, and the next change clears what was left over.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from gpuspk import limits
from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank.manifest import Clip, Manifest, Speaker, digest, read_manifest, write_manifest
from gpuspk.io.bank.photos import small_photo
from gpuspk.io.names import clean_name, name_key, suggestion
from gpuspk.io.paths import MANIFEST, atomic, is_junk, printable, write_text

if TYPE_CHECKING:
    from torch import Tensor

LOCK, PHOTO, MEMBERS = ".lock", "photo.jpg", "members.txt"
HEX = "[0-9a-f]" * 12  # an id, as a glob


class Bank:
    """A bank as it was when it was opened, reloaded or last changed through this object."""

    def __init__(self, path: str | PathLike, create: bool = False) -> None:
        self.path = Path(path)
        self.speakers: tuple[Speaker, ...] = ()
        self.noise: tuple[Clip, ...] = ()
        self._text = b""
        if not (self.path / MANIFEST).exists():
            self._create(create)
        self.reload()

    def _create(self, asked: bool) -> None:
        used = self.path.is_file() or any(not is_junk(entry) for entry in self.path.glob("*"))
        if used and not (self.path / MANIFEST).exists():  # another process may have made it just now
            raise UserError(
                f"{self.path} is not a bank: it has no {MANIFEST}. The bank comes before other arguments, "
                "and a new one needs a new or empty folder."
            )
        if not asked:
            raise UserError(
                f"There is no bank at {self.path}. `gpuspk enroll` or `gpuspk speakers --create` makes one."
            )
        with self._lock():
            if not (self.path / MANIFEST).exists():
                write_manifest(self.path / MANIFEST, Manifest((), ()))

    def reload(self) -> bool:
        """See what other processes have changed, and say whether there is anything."""
        before, self._text = (self.speakers, self.noise), (self.path / MANIFEST).read_bytes()
        manifest = read_manifest(self.path / MANIFEST)
        photos = {s.id: file for s in manifest.speakers if s.photo and (file := self._folder(s) / PHOTO).exists()}
        self.speakers = tuple(replace(speaker, photo=photos.get(speaker.id)) for speaker in manifest.speakers)
        self.noise = manifest.noise
        self._files = {clip.id: folder / f"{clip.id}.wav" for folder, clips in self._holdings() for clip in clips}
        return before != (self.speakers, self.noise)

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
            samples, _ = soundfile.read(bytes(self._files[clip.id]), dtype="float32")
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
        with self._change():
            images: dict[Path, bytes] = {}
            for name, clips, photo in people:
                name, image = self.check_name(name), None if photo is None else small_photo(photo)
                speaker = (self.find(name) or self._new(name, clips[0][0])) if clips else self.get(name)
                stored = self._store(self._folder(speaker), speaker.clips, clips)
                self._put(speaker, clips=stored, photo=Path(PHOTO) if image else speaker.photo)
                images |= {self._folder(speaker) / PHOTO: image} if image else {}
            for path, image in images.items():  # last, since one may replace an older photo
                with atomic(path, durable=True) as temporary:
                    temporary.write_bytes(image)

    def add_noise(self, samples: "Tensor", origin: str) -> None:
        """Keep a recording of the room with nobody talking."""
        with self._change():
            self.noise = self._store(self.path / "noise", self.noise, [(samples, origin)])

    def remove(self, *names: str) -> None:
        """Delete people with their audio, their photo and every model made from them."""
        with self._change():
            for speaker in [*map(self.get, names)]:
                self._put(speaker, clips=())

    def remove_clip(self, *ids: str) -> None:
        """Undo enrolments of a voice or of noise. A person goes with their last clip."""
        with self._change():
            if wrong := [clip_id for clip_id in ids if clip_id not in self._files]:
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
        with self._change():
            gone, kept = self.get(source), self.get(target)
            if gone == kept:
                raise UserError(f"{source!r} and {target!r} are the same entry of {self.path}. Name two.")
            moved = tuple(clip for clip in gone.clips if all(clip.sound != own.sound for own in kept.clips))
            for file in [self._files[clip.id] for clip in moved] + [gone.photo] * (not kept.photo):
                if file:
                    with atomic(self._folder(kept) / file.name, durable=True) as temporary:
                        shutil.copyfile(file, temporary)
            self._put(kept, clips=kept.clips + moved, photo=kept.photo or gone.photo)
            self._put(gone, clips=())

    def derived(
        self, key: str, speakers: Sequence[Speaker], build: Callable[[], dict[str, "Tensor"]]
    ) -> dict[str, "Tensor"]:
        """What `build` makes from these people's clips, as CPU tensors: kept until the audio of one of them changes.

        `key` must tell apart everything else that `build` uses, such as settings and the ids of noise clips.
        """
        from gpuspk.io.tensor_file import on_cpu, read_tensors, write_tensors

        members = [speaker.fingerprint for speaker in speakers]
        folder = self.path / "models" / (members[0] if len(members) == 1 else digest(*members))
        file = folder / f"{digest(key)}.safetensors"
        if (tensors := read_tensors(file)) is None:
            tensors = on_cpu(build())
            with suppress(OSError, UserError), self._lock():  # a bank that cannot be written still serves
                latest = self if (self.path / MANIFEST).read_bytes() == self._text else Bank(self.path)
                ids = {speaker.id for speaker in speakers}
                if {speaker.fingerprint for speaker in latest.speakers if speaker.id in ids}.issuperset(members):
                    if len(members) != 1:
                        write_text(folder / MEMBERS, "\n".join(members))
                    write_tensors(file, tensors)
        return tensors

    def _new(self, name: str, samples: "Tensor") -> Speaker:
        if len(self.speakers) >= limits.PEOPLE:
            raise UserError(f"{self.path} holds the limit of {limits.PEOPLE:,} people. Use a second bank.")
        taken = {other.id for other in self.speakers}
        ids = (digest(str(attempt), _bytes(samples)) for attempt in range(len(taken) + 1))
        speaker = Speaker(next(new for new in ids if new not in taken), name, ())
        self.speakers += (speaker,)
        _delete(self._folder(speaker))
        return speaker

    def _folder(self, speaker: Speaker) -> Path:
        return self.path / "people" / speaker.id

    def _holdings(self) -> list[tuple[Path, tuple[Clip, ...]]]:
        return [(self.path / "noise", self.noise), *((self._folder(s), s.clips) for s in self.speakers)]

    def _put(self, speaker: Speaker, **changes: object) -> None:
        """Change a person's entry. One with no clips is dropped."""
        changed = replace(speaker, **changes)  # type: ignore[arg-type]
        self.speakers = tuple(s for s in (changed if s.id == speaker.id else s for s in self.speakers) if s.clips)

    def _store(self, folder: Path, old: tuple[Clip, ...], new: Iterable[tuple["Tensor", str]]) -> tuple[Clip, ...]:
        from gpuspk.io.audio import write_audio

        clips = {clip.sound: clip for clip in old}
        for samples, origin in new:
            if samples.ndim != 1 or not len(samples) or not samples.isfinite().all():
                raise UserError(f"{origin} cannot be enrolled: give one channel of finite samples, and at least one.")
            clip = Clip(digest(_bytes(samples))[:8] + digest(folder.name)[:4], printable(origin), len(samples) / RATE)
            clip = clips.setdefault(clip.sound, clip)  # and written even so, which mends a damaged file
            write_audio(folder / f"{clip.id}.wav", samples.float(), durable=True)
        return tuple(clips.values())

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
    def _change(self) -> Iterator[None]:
        with self._lock():
            self.reload()
            try:
                yield
                write_manifest(self.path / MANIFEST, Manifest(self.speakers, self.noise))
            finally:
                self.reload()
                self._sweep()

    def _sweep(self) -> None:
        """Delete what the manifest does not account for."""
        folders = {folder: {f"{clip.id}.wav" for clip in clips} for folder, clips in self._holdings()}
        current = {speaker.fingerprint for speaker in self.speakers}
        stale = [*self.path.glob(".partial-*"), *(set(self.path.glob(f"people/{HEX}")) - set(folders))]
        stale += [self._folder(speaker) / PHOTO for speaker in self.speakers if not speaker.photo]
        for folder, kept in folders.items():
            stale += [file for file in _own_files(folder) if file.name not in kept]
        for folder in self.path.glob(f"models/{HEX}"):
            if folder.name not in current:
                members = folder / MEMBERS
                if not members.exists() or not current.issuperset(members.read_text(errors="replace").split()):
                    stale.append(folder)
        for path in stale:
            _delete(path)


def _own_files(folder: Path) -> Iterator[Path]:
    """Clips and half-written files, but nothing that someone else has put there."""
    return (file for file in folder.glob("*") if file.match(f"{HEX}.wav") or file.name.startswith(".partial-"))


def _bytes(samples: "Tensor") -> memoryview:
    return samples.detach().cpu().float().contiguous().numpy().data


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
