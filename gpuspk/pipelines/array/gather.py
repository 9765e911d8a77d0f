"""The default method for arrays: who talks is heard from directions, and who they are from their voices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.meeting.tracks import Tracks
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.speaker.pool import Pool
from gpuspk.models.speaker.scoring import Voices
from gpuspk.ops.array.spatial import HOP
from gpuspk.pipelines.array.scan import find_seats
from gpuspk.pipelines.array.seated import SeatedVoices
from gpuspk.pipelines.array.spans import Spans
from gpuspk.pipelines.array.talk import Talk, voice_weights
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import ArrayEvidence
from gpuspk.pipelines.stages import load_diarizer, load_embedder
from gpuspk.pipelines.track.locate import locate
from gpuspk.settings import Settings


class _People(NamedTuple):
    speech: Tensor  # (frames, people)
    voices: Voices
    tracks: Tracks
    samples: int
    notes: list[str]
    segmenter: str = BUILTIN


def gather_array(bank: Bank, source: Meeting, speakers: Sequence[Speaker], settings: Settings) -> ArrayEvidence:
    """Per 20 ms and person, the log-odds that they talk (-inf while absent); and per person, whose voice it is."""
    if settings.online:
        raise UserError(
            f"{source.path}: online=true is for one recording, not for a meeting file, whose names come from each "
            "person's whole track. Leave out online=true, or give one array's audio file as the input."
        )
    embedder = load_embedder(settings)
    known = enrolled_voices(bank, speakers, embedder, settings)
    people = _tracked(source, locate(source, settings), settings) if source.has_positions else _found(source, settings)
    voices, alike = people.voices, embedder.scoring.match_odds(people.voices, people.voices)
    return ArrayEvidence(
        name=source.name,
        source=source.path,
        duration=people.samples / RATE,
        step=HOP / RATE,
        speakers=tuple(speaker.name for speaker in speakers),
        speech=people.speech,
        identity=embedder.scoring.identity(voices, known),
        voiceprints=voices.voiceprints,
        sums=voices.sums,
        seconds=voices.seconds,
        alike=alike.fill_(-torch.inf) if people.tracks.origin else alike,
        tracks=people.tracks,
        notes=(*source.notes, *people.notes),
        models={"segmenter": people.segmenter, "embedder": embedder.name},
    )


def _tracked(meeting: Meeting, tracks: Tracks, settings: Settings) -> _People:
    spans, count = Spans(meeting, tracks, settings), len(tracks.people)
    talk, pool = Talk(spans), Pool(load_embedder(settings), max(count, 1))
    for span, odds in talk:
        pool.add(span.streams, voice_weights(odds), span.owners)
    return _People(talk.speech(count), pool.voices().at(slice(count)), tracks, talk.samples, spans.notes())


def _found(meeting: Meeting, settings: Settings) -> _People:
    seats, diarizer = find_seats(meeting, settings), load_diarizer(settings)
    spans = Spans(replace(meeting, arrays=(meeting.arrays[seats.array],)), seats.as_tracks(), settings)
    talk, seated = Talk(spans), SeatedVoices(seats, diarizer)
    for span, odds in talk:
        seated.add(span, odds)
    people = seated.people(talk.speech(seats.directions.shape[1]))
    return _People(*people, talk.samples, spans.notes(), diarizer.segmenter.name)
