"""The default method for arrays: who talks is heard from directions, and who they are from their voices."""

import logging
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
from gpuspk.pipelines.array.check import check_geometry
from gpuspk.pipelines.array.loose import gather_loose
from gpuspk.pipelines.array.scan import Scan, Seats
from gpuspk.pipelines.array.seated import SeatedVoices
from gpuspk.pipelines.array.spans import Spans
from gpuspk.pipelines.array.talk import Talk, voice_weights
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import ArrayEvidence, VoiceEvidence
from gpuspk.pipelines.stages import load_diarizer, load_embedder
from gpuspk.pipelines.track.locate import locate
from gpuspk.settings import Settings

log = logging.getLogger(__name__)


class _People(NamedTuple):
    speech: Tensor  # (frames, people)
    voices: Voices
    tracks: Tracks
    samples: int
    spans: Spans
    segmenter: str = BUILTIN


def gather_array(bank: Bank, source: Meeting, speakers: Sequence[Speaker], settings: Settings) -> VoiceEvidence:
    """Per 20 ms and person, the log-odds that they talk (-inf while absent); and per person, whose voice it is.

    If no array's description fits its sound, the evidence is that of a recording instead.
    """
    if settings.online:
        raise UserError(
            f"{source.path}: online=true is for one recording, not for an array, whose names come from each "
            "person's whole track. Leave out online=true, or give one array's audio file as the input."
        )
    embedder = load_embedder(settings)
    known = enrolled_voices(bank, speakers, embedder, settings)
    people, notes = _people(source, settings)
    for note in notes:
        log.warning("%s: %s", source.path, note)
    if people is None:
        loose = gather_loose(bank, source, speakers, settings)
        return replace(loose, notes=(*notes, *loose.notes))
    voices, alike = people.voices, embedder.scoring.match_odds(people.voices, people.voices)
    return ArrayEvidence(
        name=source.name,
        source=None if source.arrays[0].samples else source.path,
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
        notes=(*source.notes, *notes, *people.spans.notes()),
        models={"segmenter": people.segmenter, "embedder": embedder.name},
    )


def _people(meeting: Meeting, settings: Settings) -> tuple[_People | None, tuple[str, ...]]:
    """And what was wrong with the description. It is checked on the first pass, which only a repair makes vain."""
    if meeting.has_positions:
        people, voiced = _tracked(meeting, locate(meeting, settings), settings)
        checked = check_geometry(meeting, people.tracks, people.spans.excerpts, voiced, settings)
        if checked.meeting is meeting:
            return people, checked.notes
    else:
        scan = Scan(meeting, settings)
        checked = check_geometry(meeting, None, scan.excerpts, scan.voiced, settings)
    if checked.meeting is None:
        return None, checked.notes
    if checked.tracks:
        return _tracked(checked.meeting, checked.tracks, settings)[0], checked.notes
    if checked.meeting is not meeting:
        scan = Scan(checked.meeting, settings)
    if not (seats := scan.seats()).directions.numel():
        lost = ("No talk came from any direction, so the channels were heard without their geometry.",)
        return None, checked.notes + (lost if scan.voiced.any() else ())
    return _found(checked.meeting, seats, settings), checked.notes


def _tracked(meeting: Meeting, tracks: Tracks, settings: Settings) -> tuple[_People, Tensor]:
    """And the chunks in which there is speech."""
    spans, count = Spans(meeting, tracks, settings), len(tracks.people)
    talk, pool = Talk(spans), Pool(load_embedder(settings), max(count, 1))
    for span, odds in talk:
        pool.add(span.streams, voice_weights(odds), span.owners)
    return _People(talk.speech(count), pool.voices().at(slice(count)), tracks, talk.samples, spans), talk.voiced()


def _found(meeting: Meeting, seats: Seats, settings: Settings) -> _People:
    spans = Spans(replace(meeting, arrays=(meeting.arrays[seats.array],)), seats.as_tracks(), settings)
    talk, seated = Talk(spans), SeatedVoices(seats, diarizer := load_diarizer(settings))
    for span, odds in talk:
        seated.add(span, odds)
    people = seated.people(talk.speech(seats.directions.shape[1]))
    return _People(*people, talk.samples, spans, diarizer.segmenter.name)
