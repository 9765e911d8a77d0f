"""The default method for meeting files: who talks is heard from directions, and who they are from their voices."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.meeting.load import Meeting
from gpuspk.models.array.activity import Activity
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.segmentation.vad import CHUNK, SpeechDetector
from gpuspk.models.speaker.pool import Pool
from gpuspk.ops.array.spatial import HOP
from gpuspk.pipelines.array.spans import Spans
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import ArrayEvidence
from gpuspk.pipelines.stages import load_embedder
from gpuspk.pipelines.track.locate import locate
from gpuspk.settings import Settings

VOICED_REACH = 16  # of the speech detector's chunks on either side, within which a beam must sound like speech
VOICED_ALLOWANCE = 1.0  # log-odds added to those of the detector, which may veto talk but never make it
OVERLAPPED = 0.2  # what a frame tells of a voice while another person talks too


def gather_array(bank: Bank, source: Meeting, speakers: Sequence[Speaker], settings: Settings) -> ArrayEvidence:
    """Per 20 ms and person, the log-odds that they talk (-inf while absent); and per person, whose voice it is."""
    if settings.online:
        raise UserError(
            f"{source.path}: online=true is for one recording, not for a meeting file, whose names come from each "
            "person's whole track. Leave out online=true, or give one array's audio file as the input."
        )
    embedder = load_embedder(settings)
    known = enrolled_voices(bank, speakers, embedder, settings)
    tracks = locate(source, settings)
    spans, pool = Spans(source, tracks, settings), Pool(embedder, max(len(tracks.people), 1))
    activity, detector = Activity(spans.slots + 1, spans.device), SpeechDetector(spans.device, spans.slots)
    pieces, voiced, samples = [], [], 0
    for span in spans:
        odds = activity.push(span.features.cues, span.features.present)[:-1]  # the last is the source where nobody is
        new = span.features.present.shape[1]
        pool.add(span.streams, voice_weights(odds[:, -new:]), span.owners)
        voiced.append(detector.push(span.streams))
        pieces.append((samples // HOP + new - odds.shape[1], span.owners, odds))
        samples += span.samples

    frames, people = -(-samples // HOP), len(tracks.people)
    speech = torch.full((frames, max(people, 1)), -torch.inf, device=spans.device)
    if pieces:
        veto = max_pool1d(torch.cat(voiced, 1), 2 * VOICED_REACH + 1, 1, VOICED_REACH) + VOICED_ALLOWANCE
        veto = veto[:, (torch.arange(frames, device=spans.device) * HOP // CHUNK).clamp_max(veto.shape[1] - 1)]
    for first, owners, odds in pieces:
        rows = slice(first, first + odds.shape[1])
        odds = odds[:, : frames - first].minimum(veto[:, rows]).T
        speech[rows].fill_(-torch.inf).scatter_reduce_(1, owners.expand_as(odds), odds, "amax")
    voices = pool.voices().at(slice(people))
    return ArrayEvidence(
        name=source.name,
        source=source.path,
        duration=samples / RATE,
        step=HOP / RATE,
        speakers=tuple(speaker.name for speaker in speakers),
        speech=speech[:, :people],
        identity=embedder.scoring.identity(voices, known),
        voiceprints=voices.voiceprints,
        sums=voices.sums,
        seconds=voices.seconds,
        alike=embedder.scoring.match_odds(voices, voices),
        tracks=tracks,
        notes=(*source.notes, *spans.notes()),
        models={"segmenter": BUILTIN, "embedder": embedder.name},
    )


def voice_weights(odds: Tensor) -> Tensor:
    """How much each frame of (people, frames) log-odds tells of its person's voice. Doubtful frames tell nothing."""
    talks = odds.sigmoid()
    others = (talks.sum(0) - talks).clamp(0, 1)
    return (2 * talks - 1).relu() * (1 - (1 - OVERLAPPED) * others)
