"""What the models found in one input, before any correction. It is kept in `.gpuspk/KEY.found`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpuspk.batch.records import Place, Record, pack, write_private
from gpuspk.io.bank import Bank
from gpuspk.io.corrections.edits import Replay
from gpuspk.io.corrections.file import Corrections
from gpuspk.io.names import is_unknown
from gpuspk.io.results import as_written, read_result
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.pipelines.numbering import Numbers, heirs, number_of, spans_by_voice

FOUND = ".found"
People = dict[str, tuple[str, ...]]  # by the name in a result, the ids of a person and of their clips
_replay = Replay()


@dataclass(frozen=True)
class Findings:
    """The outputs are made from this, the corrections and the bank."""

    timeline: Timeline  # to the millisecond; tracks and voiceprints are not stored
    settings: dict[str, Any]
    basis: dict[str, Any] | None = None  # as in `Record`
    voiceprints: dict[str, str] = field(default_factory=dict)
    people: People = field(default_factory=dict)
    numbers: Numbers = field(default_factory=Numbers)

    def corrected(self, corrections: Corrections) -> Timeline:
        """Turns that were given to an unknown voice go along when that voice gets a name."""
        names = self.numbers.named_since(self.timeline.turns, corrections.names)
        return _replay(self.timeline, corrections.renamed(names).corrections)

    def renamed(self, names: Mapping[str, str]) -> Findings:
        if all(old == new for old, new in names.items()):
            return self
        voiceprints, people = (_rekeyed(own, names) for own in (self.voiceprints, self.people))
        return replace(self, timeline=self.timeline.renamed(names), voiceprints=voiceprints, people=people)


def _rekeyed(entries: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in entries.items()}


def save_findings(place: Place, findings: Findings) -> None:
    timeline = findings.timeline
    turns = [(t.start, t.end, t.speaker, t.confidence, t.person, t.channel) for t in timeline.turns]
    plain = [timeline.duration, turns, timeline.source and str(timeline.source), timeline.notes, timeline.models]
    content = vars(findings) | {"timeline": plain, "numbers": vars(findings.numbers)}
    write_private(place.state(FOUND), json.dumps(content).encode())


def load_findings(place: Place, record: Record) -> Findings:
    """Where none are kept, `NAME.json` stands in. Raises UserError if that is of no use either."""
    try:
        content = json.loads(place.state(FOUND).read_bytes())
        duration, rows, source, notes, models = content["timeline"]
        turns = tuple(Turn(*row) for row in rows)
        timeline = Timeline(place.name, duration, turns, source and Path(source), None, tuple(notes), models=models)
        people = {name: tuple(ids) for name, ids in content["people"].items()}
        return Findings(**content | {"timeline": timeline, "people": people, "numbers": Numbers(**content["numbers"])})
    except OSError, ValueError, TypeError, LookupError, AttributeError:
        timeline, settings = read_result(place.output(".json"), positions=False)
    voices = {voice: spans for voice, spans in spans_by_voice(timeline.turns).items() if number_of(voice)}
    numbers = Numbers(voices, max(map(number_of, voices), default=0))
    people = {name: (person,) for person, (name, _) in record.people.items()}
    return Findings(replace(timeline, name=place.name), settings, record.basis, record.voiceprints, people, numbers)


def new_findings(
    bank: Bank, timeline: Timeline, settings: dict[str, Any], basis: dict[str, Any], numbers: Numbers
) -> Findings:
    """Of a method's timeline, whose unknown voices get the `numbers` that they had before."""
    timeline, talk = as_written(timeline), timeline.talk_time()
    voiceprints = {voice: pack(values) for voice, values in timeline.voiceprints.items()}
    timeline = replace(timeline, source=timeline.source and timeline.source.absolute())
    labels = numbers.assign(timeline.turns, sorted(filter(number_of, talk), key=number_of))
    return Findings(timeline, settings, basis, voiceprints, enrolled(bank, talk), numbers).renamed(labels)


def enrolled(bank: Bank, names: Iterable[str]) -> People:
    """Those of `names` who are in the bank. A clip's id finds someone who was merged into another entry."""
    wanted = set(names)
    return {s.name: (s.id, *(clip.id for clip in s.clips)) for s in bank.speakers if s.name in wanted}


def current_names(bank: Bank, people: People) -> dict[str, str | None]:
    """What the bank calls each of `people` now, where that differs; None for someone who was removed."""
    known = {clip.id: s.name for s in bank.speakers for clip in s.clips} | {s.id: s.name for s in bank.speakers}
    names, accounted = {}, {ids[0] for ids in people.values() if ids}
    for name, ids in people.items():
        now = next((known[own] for own in ids if own in known), None)
        if not now and (namesake := bank.find(name)) and namesake.id not in accounted:
            now = namesake.name  # removed and enrolled again
        if now != name and (now or not is_unknown(name)):
            names[name] = now
    return names


def follow_bank(
    bank: Bank, findings: Findings, corrections: Corrections, earlier: Findings | None = None
) -> tuple[Findings, Corrections]:
    """Both, with people called as the bank calls them now. Whoever was removed becomes an unknown voice.

    Their ids stay, so that their name comes back if they do. `earlier` are the findings that these replace.
    """
    before, numbers = earlier or findings, findings.numbers
    numbers.highest = max(numbers.highest, corrections.numbered)
    if now := current_names(bank, findings.people):
        unknown = numbers.assign(findings.timeline.turns, [name for name in now if not now[name]])
        findings = findings.renamed({name: new for name, new in now.items() if new} | unknown)
    if now := current_names(bank, corrections.people):
        removed = {name: own for name, own in spans_by_voice(before.timeline.turns).items() if not now.get(name, name)}
        unknown = {name: heir for name, heir in heirs(removed, findings.timeline.turns).items() if number_of(heir)}
        corrections = corrections.renamed({n: new or unknown.get(n) or numbers.new() for n, new in now.items()})
        corrections = replace(corrections, numbered=numbers.highest)
    typed = corrections.names.difference(corrections.people)
    corrections = corrections.renamed({n: s.name for n in typed if (s := bank.find(n)) and s.name != n})
    names = corrections.names
    people = {name: ids for name, ids in corrections.people.items() if name in names} | enrolled(bank, names)
    return findings, corrections if people == corrections.people else replace(corrections, people=people)
