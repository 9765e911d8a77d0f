"""One result in an output folder, to read and to correct."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from gpuspk.batch.findings import Findings, enrolled, follow_bank, load_findings, save_findings
from gpuspk.batch.publish import publish
from gpuspk.batch.records import Place, Record, load_record, make_private
from gpuspk.batch.summary import write_summary
from gpuspk.constants import UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.corrections import making
from gpuspk.io.corrections.edits import Correction
from gpuspk.io.corrections.file import ENDING, Corrections, read_corrections, write_corrections
from gpuspk.io.names import clean_name, is_unknown, name_key
from gpuspk.io.timeline import Timeline
from gpuspk.pipelines.numbering import number_of


class Result:
    """`key` is the result's place in `out` without a suffix, such as `2024/monday`.

    It holds no state: each call reads the files, so any number of threads and processes can correct one result.
    A correction is on the disk when its call returns. The other files follow with `refresh`.
    """

    def __init__(self, bank: GivenBank, out: str | PathLike, key: str) -> None:
        self.bank, self.place = open_bank(bank), Place(Path(out), key)
        if Path(key).is_absolute() or ".." in Path(key).parts or not self.place.output(".json").is_file():
            raise UserError(f"{out} holds no result {key!r}. Give its path within that folder, without a suffix.")

    def timeline(self) -> Timeline:
        """With all corrections, and without tracks."""
        findings, corrections = self._read()
        return findings.corrected(corrections)

    def corrections(self) -> tuple[Correction, ...]:
        """The oldest first."""
        return self._read()[1].corrections

    def rename(self, start: float, end: float, name: str, speaker: str | None = None) -> Correction:
        """Give `name` the speech of a stretch, or only that of `speaker` in it. `unknown` makes a new unknown voice."""
        return self._add(lambda seen, called: making.renaming(seen, start, end, called(name), speaker))

    def rename_voice(self, voice: str, name: str) -> Correction:
        """Give `name` every turn of `voice`, in this result only."""
        return self._add(lambda seen, called: making.renaming_voice(seen, voice, called(name)))

    def join(self, voice: str, into: str) -> Correction:
        """Make two voices one, which is called `into`."""
        return self._add(lambda seen, _: making.renaming_voice(seen, voice, making.turns_of(seen, into)[0].speaker))

    def not_speech(self, start: float, end: float, speaker: str | None = None) -> Correction:
        """Take a stretch from everyone, or only from `speaker`."""
        return self._add(lambda seen, _: making.silencing(seen, start, end, speaker))

    def move_boundary(self, speaker: str, time: float, to: float) -> Correction:
        """Move the start or the end of a turn of `speaker` from `time`. A turn that meets it there follows."""
        return self._add(lambda seen, _: making.moving(seen, speaker, time, to))

    def undo(self, correction: str | None = None) -> Correction:
        """Take back the correction with this id, or else the latest, and return it. All others stay."""
        with self.place.correcting():
            kept = self._read(keep=True)[1]
            undone = next((own for own in reversed(kept.corrections) if correction in (None, own.id)), None)
            if not undone:
                raise UserError(f"{self.place.key} has no such correction to undo. It may be undone already.")
            left = tuple(own for own in kept.corrections if own is not undone)
            write_corrections(self.place.output(ENDING), replace(kept, corrections=left))
        return undone

    def refresh(self, index: bool = True) -> None:
        """Bring all its outputs up to date, without audio; with `index`, the folder's index and talk times too."""
        make_private(self.place.out)
        publish(self.place, self.bank)
        if index:
            write_summary(self.bank, self.place.out)

    def _read(self, keep: bool = False) -> tuple[Findings, Corrections]:
        """With `keep`, the numbers that removed people get are saved, since a correction will rest on them."""
        stored = load_findings(self.place, load_record(self.place) or Record(""))
        findings, corrections = follow_bank(self.bank, stored, read_corrections(self.place.output(ENDING)))
        if keep and findings is not stored:
            save_findings(self.place, findings)
        return findings, corrections

    def _add(self, make: Callable[[Timeline, Callable[[str], str]], Correction]) -> Correction:
        with self.place.correcting():
            findings, kept = self._read(keep=True)
            seen = findings.corrected(kept)

            def called(name: str) -> str:
                if name_key(name) == UNKNOWN:
                    return findings.numbers.new()
                if is_unknown(name):
                    return making.turns_of(seen, name)[0].speaker
                known = (*(speaker.name for speaker in self.bank.speakers), *seen.talk_time())
                return next((own for own in known if name_key(own) == name_key(name)), None) or clean_name(name)

            correction = make(seen, called)
            names = Corrections((correction,)).names
            numbered = max([kept.numbered, *map(number_of, names)])
            people = kept.people | enrolled(self.bank, names)
            write_corrections(self.place.output(ENDING), Corrections((*kept.corrections, correction), people, numbered))
        return correction
