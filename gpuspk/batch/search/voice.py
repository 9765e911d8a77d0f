"""Find the speakers of a result who sound like a clip, by the embeddings that the output folder keeps."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gpuspk.batch.kept import load_evidence
from gpuspk.batch.records import Place, load_record
from gpuspk.batch.search.columns import Columns, read_turns
from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.errors import UserError, attempt
from gpuspk.io.stamps import code_stamp, file_stamp
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.speaker.scoring import Scoring, Voices
from gpuspk.pipelines.enroll.clips import read_clip
from gpuspk.pipelines.enroll.people import LEAST_SECONDS
from gpuspk.pipelines.enroll.voices import segment_voices, speech_of, speech_segments
from gpuspk.pipelines.evidence import MonoEvidence, TrackedEvidence, VoiceEvidence
from gpuspk.pipelines.naming import contested
from gpuspk.pipelines.stages import EMBEDDERS, load_embedder
from gpuspk.settings import Settings
from gpuspk.settings.voice import VoiceSettings

log = logging.getLogger(__name__)

LEAST_SHARE = 0.25  # of a voice's speech that a speaker must have, so that one who only talked over it is not taken


def find_voice(clip: Path, places: Sequence[Place], settings: Settings) -> dict[Place, dict[str | None, float]]:
    """The results in which the clip's voice talks, with the log-odds of each speaker who has it."""
    query, lacking = _Query(clip, settings), []
    found: dict[Place, dict[str | None, float]] = {}
    for place in places:
        match = query.match(place)
        if not match or isinstance(turns := attempt(read_turns, place) if match[1] else Columns(), UserError):
            lacking.append(place.key)
            continue
        evidence, odds = match
        for voice in sorted(odds, key=odds.__getitem__):
            if speaker := _speaker_of(evidence, voice, turns):
                found.setdefault(place, {})[speaker] = round(odds[voice], 2)
    if lacking:
        problem = (
            f"{len(lacking):,} of {len(places):,} results, such as {lacking[0]}, cannot be searched by voice. "
            "Run `gpuspk identify` on them again, with the default method and not online."
        )
        if len(lacking) == len(places):
            raise UserError(problem)
        log.warning("%s", problem)
    return found


class _Query:
    """Matches the voices that would get the clip's name if it were enrolled, with each result's own embedder."""

    def __init__(self, clip: Path, settings: Settings) -> None:
        self._settings, self._device = settings, resolve_device(settings.device)
        self._speech = speech_of(read_clip(clip), self._device)
        if (seconds := len(self._speech) / RATE) < LEAST_SECONDS:
            raise UserError(f"{clip} has {seconds:.1f} s of speech, too little to search by. Give 5 s or more.")
        self._embedded: dict[VoiceSettings, tuple[Scoring, Voices]] = {}

    def match(self, place: Place) -> tuple[VoiceEvidence, dict[int, float]] | None:
        """A result's evidence, and the log-odds of its voices that match. None if it has none to compare."""
        record = load_record(place)
        if not (record and record.basis and (evidence := load_evidence(place, record))):
            return None
        name, background = evidence.models.get("embedder"), record.basis.get("voice.background")
        changed = record.basis.get("code") != code_stamp() or (
            background and file_stamp(Path(background[0])) != background
        )
        if name not in EMBEDDERS or (name == BUILTIN and changed):  # its mixture may be another
            return None
        scoring, clip = self._clip(VoiceSettings(embedder=name, background=background and background[0]))
        odds = scoring.identity(Voices(*(part.to(self._device) for part in evidence.voices)), clip)
        odds = contested(odds) if isinstance(evidence, MonoEvidence) else odds
        threshold = self._settings.naming.unknown_threshold
        return evidence, {voice: own for voice, own in enumerate(odds[:, 0].tolist()) if own > threshold}

    def _clip(self, voice: VoiceSettings) -> tuple[Scoring, Voices]:
        if voice not in self._embedded:
            embedder = load_embedder(replace(self._settings, method="default", models=BUILTIN, voice=voice))
            parts = segment_voices(embedder, speech_segments(self._speech))
            self._embedded[voice] = embedder.scoring, Voices(*(part.sum(0, keepdim=True) for part in parts))
        return self._embedded[voice]


def _speaker_of(evidence: VoiceEvidence, voice: int, turns: Columns) -> str | None:
    """Who has most of the speech of `voice` in `turns`, which may have been corrected."""
    if isinstance(evidence, TrackedEvidence):
        talks, position = evidence.speech[:, voice] > 0, evidence.tracks.people[voice]
    else:
        assert isinstance(evidence, MonoEvidence)
        talks, position = (evidence.talker[:, 0] == voice) & (evidence.speech[:, 0] > 0), None
    before = torch.nn.functional.pad(talks.cumsum(0), (1, 0))
    times = torch.from_numpy(np.array([turns.starts, turns.ends]))
    starts, ends = before[(times / evidence.step).round().long().clamp(0, len(talks))]
    frames: Counter[str | None] = Counter()
    for speaker, person, count in zip(turns.speakers, turns.people, (ends - starts).tolist(), strict=True):
        if count and person == position:
            frames[speaker] += count
    return next((name for name, count in frames.most_common(1) if count > LEAST_SHARE * before[-1]), None)
