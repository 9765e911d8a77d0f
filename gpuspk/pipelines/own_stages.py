"""A caller's own embedder or segmenter, as a stage of every pipeline in this process."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, normalize

from gpuspk.constants import RATE
from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.io.audio import read_audio
from gpuspk.io.meeting.simulated import VOICES
from gpuspk.models.calibration import EmbedderCalibration, SegmenterCalibration, load_calibration
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.segmentation.segmenter import STEP, Segmentation
from gpuspk.models.speaker.scoring import FEW, Scoring
from gpuspk.pipelines.stages import EMBEDDERS, SEGMENTERS
from gpuspk.settings import DEFAULTS, Settings

Stage = Callable[[Sequence[Tensor]], Any]

SLOPE = 12.0  # log-odds over the cosines from the threshold to 1
SETTLED, LEAST = 1.5, 2.0  # seconds; see `EmbedderCalibration`
NEARER = 0.2  # the share of the way from the threshold to 1 at which two voices of a recording are merged
SUREST = 20.0  # log-odds


def with_stages(
    settings: Settings = DEFAULTS, embedder: Stage | None = None, segmenter: Stage | None = None, threshold: float = 0.5
) -> Settings:
    """`settings`, with your own stages in place of those that `models` chooses.

    Each is handed a list of tensors (samples) at 16 kHz, on the device. Call this again after changing one.

    Args:
        embedder: gives a vector for each, as a tensor or an array. Each wave is a few seconds of one speaker.
        segmenter: gives for each the log-odds of speech (frames), or of speech and of overlap (frames, 2), at any
            frame rate.
        threshold: the cosine above which two long recordings are one person's, unless the embedder has a `scoring`.
    """
    device, voice = resolve_device(settings.device), settings.voice
    # Banks and output folders keep work under a stage's name, so the name tells what it makes of a sample of speech.
    speech = read_audio(VOICES / "Cori" / "talk.opus")[: 4 * RATE].to(device)
    if embedder is not None:
        own = _Embedder(embedder, speech, threshold)
        EMBEDDERS[own.name], voice = own, replace(voice, embedder=own.name, background=None)
    if segmenter is not None:
        other = _Segmenter(segmenter, speech)
        SEGMENTERS[other.name], voice = other, replace(voice, segmenter=other.name)
    return replace(settings, voice=voice)


class _Embedder:
    def __init__(self, stage: Stage, speech: Tensor, threshold: float) -> None:
        if not -1 < threshold < 1:
            raise UserError(f"threshold={threshold} is a cosine, and must lie between -1 and 1.")
        slope = SLOPE / (1 - threshold)
        # One recording's voice is nearer to itself than to another day's, and short stretches are further apart.
        match = slope, 0, -slope * threshold, math.log(FEW)
        merge = slope, -slope * (threshold + NEARER * (1 - threshold)), 0
        rough = Scoring(EmbedderCalibration(SETTLED, match, merge, LEAST))
        self.scoring, self._stage = getattr(stage, "scoring", rough), stage
        sample = self(speech.chunk(2))
        self._none = sample[:0]
        self.name = self.key = _name(stage, sample, self.scoring.calibration)

    @torch.no_grad()
    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        if not len(waves):
            return self._none
        found = self._stage([*waves])
        rows = torch.stack([*map(torch.as_tensor, found)]) if isinstance(found, list) else torch.as_tensor(found)
        if rows.ndim != 2 or len(rows) != len(waves) or not rows.isfinite().all():
            raise UserError(f"The embedder must give {len(waves)} finite rows, but gave the shape {tuple(rows.shape)}.")
        return normalize(rows.detach().to(waves[0].device, torch.float32))


class _Segmenter:
    def __init__(self, stage: Stage, speech: Tensor) -> None:
        rough = replace(load_calibration(SegmenterCalibration, BUILTIN), speech=(1, 0), overlap=(1, 0, 0))
        self.calibration, self._stage = getattr(stage, "calibration", rough), stage
        self.name = _name(stage, torch.cat(self([speech])[0][:2], 1), self.calibration)

    @torch.no_grad()
    def __call__(self, waves: Sequence[Tensor]) -> list[Segmentation]:
        if len(found := [*self._stage([*waves])]) != len(waves):
            raise UserError(f"The segmenter must give {len(waves)} results, one for each wave, but gave {len(found)}.")
        return [*map(_segmentation, found, waves)]


def _segmentation(found: Any, wave: Tensor) -> Segmentation:
    if isinstance(found, Segmentation):
        return found
    odds = torch.as_tensor(found).detach()
    if not odds.is_floating_point():
        odds = odds.float().logit(0.01)  # decisions
    odds = (odds[:, None] if odds.ndim == 1 else odds).to(wave.device, torch.float32).clamp(-SUREST, SUREST)
    if odds.ndim != 2 or not len(odds) or odds.shape[1] not in (1, 2) or odds.isnan().any():
        raise UserError(f"The segmenter must give (frames) or (frames, 2) with no NaN, but gave {tuple(odds.shape)}.")
    speech, *overlap = adaptive_avg_pool1d(odds.T, len(wave) // STEP).T.split(1, 1)
    return Segmentation(speech, overlap[0] if overlap else torch.full_like(speech, -SUREST))


def _name(stage: Stage, sample: Tensor, calibration: object) -> str:
    digest = hashlib.sha256(sample.cpu().numpy().tobytes() + repr(calibration).encode()).hexdigest()[:8]
    return f"{getattr(stage, 'name', None) or getattr(stage, '__name__', type(stage).__name__)}-{digest}"
