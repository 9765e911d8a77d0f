"""The built-in segmenter: Silero's VAD, and a small network that hears overlap."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from gpuspk.models.calibration import SegmenterCalibration, load_calibration
from gpuspk.models.pretrained import BUILTIN
from gpuspk.models.segmentation.frames import FrameNetwork
from gpuspk.models.segmentation.levelling import amplified, faint_gains, near_faint_talker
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
        return [segmentation for segmentation, _ in self.with_levelled(waves)]

    def with_levelled(self, waves: Sequence[Tensor]) -> list[tuple[Segmentation, Tensor]]:
        """Each segmentation, and its wave without rumble and with any faint talker raised."""
        filtered = [band_pass(wave, RUMBLE) for wave in waves]
        gains = [*map(faint_gains, filtered)]
        odds = speech_odds(pad_sequence([*map(amplified, filtered, gains)], batch_first=True))
        voiced = [
            own[: len(gain)].mean(1) for own, gain in zip(odds.unflatten(1, (-1, STEP // HOP)), gains, strict=True)
        ]
        levelled = [
            amplified(wave, gain * near_faint_talker(gain, own))
            for wave, gain, own in zip(filtered, gains, voiced, strict=True)
        ]
        outputs = over_windows(self._frames, [*map(_windows, levelled)], BATCH)
        results = []
        for own, output, wave in zip(voiced, outputs, levelled, strict=True):
            speech, overlap = output.flatten(0, 1)[: len(own)].split(1, 1)
            results.append((Segmentation(torch.cat([own[:, None], speech], 1), overlap), wave))
        return results

    def _frames(self, windows: Tensor) -> Tensor:
        return self._network(relative_banks(windows))[0][:, MARGIN:-MARGIN]


def _windows(wave: Tensor) -> Tensor:
    margin, hop = MARGIN * STEP, WINDOW * STEP
    return pad(wave, (margin, margin + -len(wave) % hop)).unfold(0, hop + 2 * margin, hop)
