"""Labelled recordings with their segmentation and embeddings, on which numbers are fitted and figures measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk import Bank, Settings, Turn, enroll
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.labels.references import load_reference
from gpuspk.io.names import is_unknown
from gpuspk.models.diarization.diarizer import Diarization, Diarizer
from gpuspk.models.diarization.discriminant import whitened_spectra
from gpuspk.models.diarization.segments import Segments, cut_segments
from gpuspk.models.segmentation.segmenter import STEP, Segmentation
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.enroll.voices import enrolled_voices
from gpuspk.pipelines.evidence import MonoEvidence
from gpuspk.pipelines.naming import contested
from gpuspk.pipelines.stages import load_embedder

CLIP = 30 * RATE // STEP  # frames


@dataclass
class Labelled:
    path: Path
    names: list[str]
    talking: Tensor  # (frames, people)
    segmentation: Segmentation
    spectra: Tensor
    segments: Segments
    embeddings: Tensor

    @cached_property
    def held(self) -> Tensor:
        """(segments, people): the seconds for which each person talks in each segment."""
        rows = [self.talking[frames].sum(0) * (STEP / RATE) for frames in self.segments.frames]
        return torch.stack(rows) if rows else torch.zeros(0, len(self.names))

    def diarized(self, diarizer: Diarizer) -> Diarization:
        return diarizer.diarize(self.segmentation, self.spectra, self.segments, self.embeddings, whole=True)


class Enrolment(NamedTuple):
    names: list[str]
    voices: Voices


def enrolment(paths: Sequence[Path], settings: Settings) -> Enrolment:
    """Of recordings that each hold one person."""
    with TemporaryDirectory() as folder:
        enroll(bank := Bank(Path(folder), create=True), paths, settings=settings)
        voices = enrolled_voices(bank, bank.speakers, load_embedder(settings), settings)
        return Enrolment([speaker.name for speaker in bank.speakers], voices)


def recordings(root: Path) -> list[Path]:
    """Those of one microphone, in a folder from make_meetings.py or make_scenes.py."""
    return [path for path in sorted([*root.glob("*.wav"), *root.glob("mono/*.wav")]) if path.stem != "noise"]


def who_talks(turns: Sequence[Turn], frames: int) -> tuple[list[str], Tensor]:
    """The people, and whether each talks (frames, people)."""
    names, middles = sorted({turn.speaker for turn in turns}), (torch.arange(frames) + 0.5) * STEP / RATE
    talking = torch.zeros(frames, len(names), dtype=torch.bool)
    for turn in turns:
        talking[:, names.index(turn.speaker)] |= (middles >= turn.start) & (middles < turn.end)
    return names, talking


def is_right(turn: Turn, names: Sequence[str], talking: Tensor, enrolled: Sequence[str]) -> bool:
    """Whether its speaker talks for most of a turn. Any stranger will do for an unknown voice."""
    meant = [name not in enrolled if is_unknown(turn.speaker) else name == turn.speaker for name in names]
    frames = who_talks([turn], len(talking))[1][:, 0]
    return bool(talking[frames][:, meant].any(1).float().mean() > 0.5)


def evidence_of(recording: Labelled, known: Enrolment, diarizer: Diarizer) -> MonoEvidence:
    found = recording.diarized(diarizer)
    return MonoEvidence(
        name=recording.path.stem,
        source=recording.path,
        duration=len(found.speech) * STEP / RATE,
        step=STEP / RATE,
        speakers=tuple(known.names),
        speech=found.speech,
        talker=found.talkers,
        certainty=found.certainty,
        identity=contested(diarizer.embedder.scoring.identity(found.voices, known.voices)),
        voiceprints=found.voices.voiceprints,
        turn_weights=diarizer.segmenter.calibration.turn,
    )


def label(path: Path, truth: Path | None, diarizer: Diarizer, frames: slice = slice(None)) -> Labelled:
    """Of a whole recording, or of some `frames` that are cut out of it. With no `truth`, it is all one person's."""
    wave = read_audio(path)
    wave = pad(wave, (0, -len(wave) % STEP))
    turns = load_reference(truth, path.stem).turns if truth else [Turn(0, len(wave) / RATE, path.stem)]
    names, talking = who_talks(turns, len(wave) // STEP)
    wave, talking = wave.view(-1, STEP)[frames].flatten(), talking[frames]
    (segmentation,) = diarizer.segmenter([wave])
    (embedded,) = diarizer.embed([wave], [cut_segments(segmentation)])
    return Labelled(path, names, talking, segmentation, whitened_spectra(wave, segmentation), *embedded)


def clips(whole: Labelled, truth: Path, diarizer: Diarizer, every: int = 1) -> list[Labelled]:
    """Each 30 s that hold a segment, or one in `every`, as if recorded by themselves."""
    starts = range(0, len(whole.talking) - CLIP + 1, every * CLIP)
    cut = (label(whole.path, truth, diarizer, slice(start, start + CLIP)) for start in starts)
    return [clip for clip in cut if len(clip.embeddings)]
