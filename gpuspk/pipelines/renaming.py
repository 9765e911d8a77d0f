"""Name the voices of kept evidence again, after the bank, the attendees or a naming setting changed."""

from collections.abc import Sequence
from dataclasses import replace

from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.timeline import Timeline
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import MonoEvidence, VoiceEvidence
from gpuspk.pipelines.identify import decide
from gpuspk.pipelines.naming import with_priors
from gpuspk.pipelines.stages import load_embedder
from gpuspk.settings import Settings


class Namer:
    """`settings` choose the embedder that made the evidence, and the device that it is on."""

    def __init__(self, bank: Bank, settings: Settings) -> None:
        self._bank, self._settings, self._embedder = bank, settings, load_embedder(settings)
        self._known: dict[tuple[str, ...], Voices] = {}  # by the ids of the people under consideration

    def __call__(self, evidence: VoiceEvidence, speakers: Sequence[Speaker]) -> Timeline:
        """What `identify` would give for its audio."""
        if (ids := tuple(speaker.id for speaker in speakers)) not in self._known:
            self._known[ids] = enrolled_voices(self._bank, speakers, self._embedder, self._settings)
        identity = self._embedder.scoring.identity(evidence.voices, self._known[ids])
        evidence = replace(evidence, identity=identity, speakers=tuple(speaker.name for speaker in speakers))
        return decide(with_priors(evidence) if isinstance(evidence, MonoEvidence) else evidence, self._settings)
