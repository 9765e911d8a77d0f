"""A bank's cache of what is made from its people's audio: `models/GROUP/KEY.safetensors`.

GROUP changes with the audio of the people whom the models came from. A group of several lists them in `members.txt`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpuspk.io.bank.folders import HEX, delete
from gpuspk.io.bank.manifest import Speaker, digest
from gpuspk.io.paths import write_text

if TYPE_CHECKING:
    from torch import Tensor

MODELS, MEMBERS = "models", "members.txt"


@dataclass(frozen=True)
class Derived:
    """The place of what is made from these people under this key."""

    bank: Path
    key: str
    speakers: Sequence[Speaker]

    def read(self) -> dict[str, "Tensor"] | None:
        from gpuspk.io.tensor_file import read_tensors

        return read_tensors(self._file)

    def write(self, tensors: dict[str, "Tensor"], enrolled: Sequence[Speaker]) -> None:
        """Nothing is kept if one of its people is no longer `enrolled` with the same audio. Hold the bank's lock."""
        from gpuspk.io.tensor_file import write_tensors

        ids, members = {speaker.id for speaker in self.speakers}, self._members
        if {speaker.fingerprint for speaker in enrolled if speaker.id in ids}.issuperset(members):
            if len(members) != 1:
                write_text(self._file.with_name(MEMBERS), "\n".join(members))
            write_tensors(self._file, tensors)

    @property
    def _members(self) -> list[str]:
        return [speaker.fingerprint for speaker in self.speakers]

    @property
    def _file(self) -> Path:
        members = self._members
        group = members[0] if len(members) == 1 else digest(*members)
        return self.bank / MODELS / group / f"{digest(self.key)}.safetensors"


def drop_stale(bank: Path, enrolled: Sequence[Speaker]) -> None:
    """Delete all that was made from audio which the bank no longer has."""
    current = {speaker.fingerprint for speaker in enrolled}
    for folder in [*bank.glob(f"{MODELS}/{HEX}")]:
        if folder.name not in current:
            members = folder / MEMBERS
            if not members.exists() or not current.issuperset(members.read_text(errors="replace").split()):
                delete(folder)
