"""Who is in a bank, and where their files lie."""

from collections.abc import Iterable
from pathlib import Path

from gpuspk.errors import UserError
from gpuspk.io.bank.folders import NOISE, PEOPLE, Unlisted, clip_files, describe
from gpuspk.io.bank.manifest import Clip, Manifest, Speaker
from gpuspk.io.names import clean_name, name_key, suggestion


class Listing:
    """A bank as it is, or as a change will leave it."""

    def __init__(self, path: Path, speakers: tuple[Speaker, ...] = (), noise: tuple[Clip, ...] = ()) -> None:
        self.path, self.speakers, self.noise = path, speakers, noise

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

    def unlisted(self) -> list[Unlisted]:
        """The clips on disk that the manifest lacks, as after an older one was put back. They are not used."""
        owners = {self._folder(speaker): speaker.name for speaker in self.speakers}
        listed = {folder / clip.file for folder, entry in self._entries().items() for clip in entry.clips}
        return [describe(file, owners.get(file.parent)) for file in sorted({*clip_files(self.path)} - listed)]

    def _folder(self, speaker: Speaker) -> Path:
        return self.path / PEOPLE / speaker.id

    def _entries(self) -> dict[Path, Manifest]:
        """The manifest, by folder."""
        entries = {self._folder(speaker): Manifest((speaker,), ()) for speaker in self.speakers}
        return entries | ({self.path / NOISE: Manifest((), self.noise)} if self.noise else {})

    def _clip_paths(self) -> dict[str, Path]:
        """By the clips' ids."""
        return {clip.id: folder / clip.file for folder, entry in self._entries().items() for clip in entry.clips}
