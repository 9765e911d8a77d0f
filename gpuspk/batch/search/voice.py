"""Find the speakers of a result who sound like a clip, by the embeddings that the output folder keeps."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuspk.batch.kept import has_current_embeddings, load_evidence
from gpuspk.batch.records import Place, load_record
from gpuspk.batch.search.columns import Columns, read_turns
from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.errors import UserError, attempt
from gpuspk.io.arguments import Sound
from gpuspk.io.stamps import file_stamp
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.speaker.scoring import Scoring, Voices
from gpuspk.pipelines.enroll.clips import called, read_clip
from gpuspk.pipelines.enroll.people import LEAST_SECONDS
from gpuspk.pipelines.enroll.voices import segment_voices, speech_of, speech_segments
from gpuspk.pipelines.evidence import MonoEvidence, TrackedEvidence, VoiceEvidence
from gpuspk.pipelines.naming import contested
from gpuspk.pipelines.stages import load_embedder
from gpuspk.settings import Settings
from gpuspk.settings.voice import VoiceSettings

log = logging.getLogger(__name__)

LEAST_SHARE = 0.25  # of a voice's speech that a speaker must have, so that one who only talked over it is not taken


def find_voice(
    clip: Sound, places: Sequence[Place], settings: Settings
) -> Iterator[tuple[Place, Columns, dict[Any, float]]]:
    """The results in which the clip's voice talks, their turns, and the log-odds of each speaker who has that voice."""
    query, lacking = _Query(clip, settings), []
    for place in places:
        match = query.match(place)
        if not match or isinstance(turns := attempt(read_turns, place) if match[1] else Columns(), UserError):
            lacking.append(place.key)
            continue
        evidence, odds = match
        speakers = ((_speaker_of(evidence, voice, turns), odds[voice]) for voice in sorted(odds, key=odds.__getitem__))
        if found := {speaker: round(own, 2) for speaker, own in speakers if speaker}:
            yield place, turns, found
    if lacking:
        problem = (
            f"{len(lacking):,} of {len(places):,} results, such as {lacking[0]}, cannot be searched by voice. "
            "Run `gpuspk identify` on them again, with the default method and not online."
        )
        if len(lacking) == len(places):
            raise UserError(problem)
        log.warning("%s", problem)


class _Query:
    """Matches the voices that would get the clip's name if it were enrolled, with each result's own embedder."""

    def __init__(self, clip: Sound, settings: Settings) -> None:
        self._settings, self._device = settings, resolve_device(settings.device)
        self._speech = speech_of(read_clip(clip), self._device)
        if (seconds := len(self._speech) / RATE) < LEAST_SECONDS:
            raise UserError(f"{called(clip)} has {seconds:.1f} s of speech, too little to search by. Give 5 s or more.")
        self._embedded: dict[VoiceSettings, tuple[Scoring, Voices]] = {}

    def match(self, place: Place) -> tuple[VoiceEvidence, dict[int, float]] | None:
        """A result's evidence, and the log-odds of its voices that match. None if it has none to compare."""
        record = load_record(place)
        if not (record and has_current_embeddings(record) and (evidence := load_evidence(place, record))):
            return None
        background = (record.basis or {}).get("voice.background")
        if background and file_stamp(Path(background[0])) != background:  # it was trained again, or has gone
            return None
        chosen = VoiceSettings(embedder=record.models["embedder"], background=background and background[0])
        scoring, clip = self._clip(chosen)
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
        talks, position = evidence.speech.numpy()[:, voice] > 0, evidence.tracks.people[voice]
    else:
        assert isinstance(evidence, MonoEvidence)
        talks, position = (evidence.talker.numpy()[:, 0] == voice) & (evidence.speech.numpy()[:, 0] > 0), None
    middles = (np.flatnonzero(talks) + 0.5) * evidence.step
    counts = middles.searchsorted(turns.ends) - middles.searchsorted(turns.starts)
    frames: Counter[str | None] = Counter()
    for turn in np.flatnonzero(counts).tolist():
        frames[turns.speakers[turn]] += int(counts[turn]) * (turns.people[turn] == position)
    return next((name for name, count in frames.most_common(1) if count > LEAST_SHARE * len(middles)), None)
