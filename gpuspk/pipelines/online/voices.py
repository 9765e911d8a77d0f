"""What the voices of a meeting in progress are called, by the naming policy of whole recordings.

A *label* is an enrolled person's id, `unknown-N`, or `unknown` for a voice that has said too little to get a number.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from gpuspk.constants import UNKNOWN
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.naming import contested, name_chances, voice_names
from gpuspk.pipelines.online.gallery import Gallery

ESTABLISHED = 3.0  # seconds of speech from which a voice without a name has a number
CAUTION = 0.5  # log-odds beyond the threshold at which an established voice takes a new name, as it has many tries


class Called(NamedTuple):
    label: str = UNKNOWN
    chance: float = 1.0  # that this is right


class VoiceLabels:
    """`called` has every voice that there has been, by its id."""

    def __init__(self, gallery: Gallery, numbers: Iterator[int]) -> None:
        self._gallery, self._unused = gallery, numbers
        self.called = defaultdict[int, Called](Called)
        self.numbered: dict[int, str] = {}  # a voice keeps its `unknown-N` while it has a name, should it lose that
        self.given: dict[int, str] = {}  # the people whom the user has said that voices are

    def merge(self, merged: Mapping[int, int]) -> None:
        for old, heir in merged.items():
            for kept in (self.numbered, self.given):
                if old in kept:
                    kept.setdefault(heir, kept.pop(old))

    def update(self, ids: Sequence[int], voices: Voices) -> list[int]:
        """Name these voices anew. Returns those that are now called otherwise."""
        before = [self.called[voice].label for voice in ids]
        identity, people = self._gallery.identity(voices)
        identity = contested(identity)
        held = torch.tensor([[person == label for person in people] for label in before]).bool().view_as(identity)
        doubt = CAUTION * ~held * (voices.seconds[:, None] > ESTABLISHED)
        speakers = voice_names(identity - doubt, self._gallery.settings.naming.unknown_threshold)
        rows = zip(
            ids, speakers.tolist(), name_chances(identity, speakers).tolist(), voices.seconds.tolist(), strict=True
        )
        for voice, speaker, chance, seconds in rows:
            if voice in self.given:
                self.called[voice] = Called(self.given[voice])
            elif speaker >= 0:
                self.called[voice] = Called(people[speaker], chance)
            else:
                if voice not in self.numbered and seconds >= ESTABLISHED:
                    self.numbered[voice] = f"{UNKNOWN}-{next(self._unused)}"
                self.called[voice] = Called(self.numbered.get(voice, UNKNOWN), chance)
        return [voice for voice, label in zip(ids, before, strict=True) if self.called[voice].label != label]
