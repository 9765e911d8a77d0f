"""The built-in segmenter: Silero's VAD, and a small network that hears overlap."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from gpuspk.models.calibration import SegmenterCalibration, load_calibration
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.segmentation.frames import FrameNetwork
from gpuspk.models.segmentation.levelling import (
    amplified,
    faint_gains,
    frame_levels,
    heeding,
    is_faint,
    near_faint_talker,
)
from gpuspk.models.segmentation.segmenter import STEP, Segmentation, over_windows
from gpuspk.models.segmentation.vad import HOP, speech_odds
from gpuspk.models.tdnn import relative_banks, shipped
from gpuspk.ops.filters import band_pass

RUMBLE = 80.0  # Hz; no voice lies below
WINDOW, MARGIN = 400, 20  # frames that the network decides at once, and that it also hears on each side
BATCH = {"cpu": 2, "cuda": 256}  # windows


class BuiltinSegmenter:
    name = BUILTIN

    def __init__(self, device: torch.device) -> None:
        self.calibration = load_calibration(SegmenterCalibration, self.name)
        self._network = shipped(FrameNetwork(), "segmenter", device)

    def __call__(self, waves: Sequence[Tensor]) -> list[Segmentation]:
        return [segmentation for segmentation, *_ in self.with_levelled(waves)]

    def with_levelled(self, waves: Sequence[Tensor]) -> list[tuple[Segmentation, Tensor, Tensor]]:
        """Each segmentation, its wave without rumble and with any faint talker raised, and that talker's log-odds."""
        filtered = [band_pass(wave, RUMBLE) for wave in waves]
        levels = [*map(frame_levels, filtered)]
        gains = [*map(faint_gains, levels)]
        raised = [*map(amplified, filtered, gains)]
        odds = speech_odds(pad_sequence(raised, batch_first=True)).unflatten(1, (-1, STEP // HOP)).mean(2)
        outputs = over_windows(self._frames, [*map(_windows, raised)], BATCH)
        results = []
        for wave, level, gain, voiced, output in zip(filtered, levels, gains, odds, outputs, strict=True):
            speech, overlap = output.flatten(0, 1)[: len(gain)].split(1, 1)
            speech = torch.cat([voiced[: len(gain), None], speech], 1)
            near = near_faint_talker(gain, speech.mean(1))
            faint = speech[:, 1].where(near & is_faint(level), -torch.inf)
            results.append((Segmentation(heeding(speech, faint), overlap), amplified(wave, gain * near), faint))
        return results

    def _frames(self, windows: Tensor) -> Tensor:
        return self._network(relative_banks(windows))[0][:, MARGIN:-MARGIN]


def _windows(wave: Tensor) -> Tensor:
    margin, hop = MARGIN * STEP, WINDOW * STEP
    return pad(wave, (margin, margin + -len(wave) % hop)).unfold(0, hop + 2 * margin, hop)
