"""The pretrained segmenter: PyanNet on windows of 10 s, half a window apart, beside the built-in one's opinion."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpuspk.constants import RATE
from gpuspk.models.calibration import SegmenterCalibration, load_calibration
from gpuspk.models.pretrained import SEGMENTATION, model_file
from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.models.segmentation.levelling import heeding
from gpuspk.models.segmentation.pyannet import HOP, POWERSET, REACH, PyanNet
from gpuspk.models.segmentation.segmenter import STEP, Segmentation, over_windows
from gpuspk.ops.precision import has_half
from gpuspk.ops.sliding import crossfade, half_overlapping

WINDOW = 10 * RATE
BATCH = {"cpu": 16, "cuda": 512}  # windows
SUREST = 1e-3  # no chance is nearer to 0 or 1


class PowersetSegmenter:
    name = SEGMENTATION.name

    def __init__(self, device: torch.device) -> None:
        self.calibration = load_calibration(SegmenterCalibration, self.name)
        self._builtin, self._network = BuiltinSegmenter(device), PyanNet.load(model_file(SEGMENTATION))
        if has_half(device):  # the front end stays in float32: its norms would overflow
            self._network.lstm.half()
        self._network.to(device)
        centres = torch.arange(REACH // 2, WINDOW - REACH // 2, HOP)
        nearness = (1 - (centres - torch.arange(STEP // 2, WINDOW, STEP)[:, None]).abs() / (0.75 * STEP)).relu()
        self._regrid = (nearness / nearness.sum(1, keepdim=True)).to(device)  # (our frames, the network's)
        columns = [[*(k in own for k in range(3)), len(own) > 0, len(own) > 1] for own in POWERSET]
        self._meanings = torch.tensor(columns, dtype=torch.float32, device=device)

    def __call__(self, waves: Sequence[Tensor]) -> list[Segmentation]:
        opinions, levelled, faints = zip(*self._builtin.with_levelled(waves), strict=True)
        chances = over_windows(self._chances, [half_overlapping(wave, WINDOW) for wave in levelled], BATCH)
        results = []
        for opinion, faint, own in zip(opinions, faints, chances, strict=True):
            speech, overlap = crossfade(own[..., 3:])[: len(opinion.speech)].logit(SUREST).split(1, 1)
            speech, overlap = torch.cat([speech, opinion.speech], 1), torch.cat([overlap, opinion.overlap], 1)
            results.append(Segmentation(heeding(speech, faint), overlap, own[..., :3]))
        return results

    def _chances(self, windows: Tensor) -> Tensor:
        """(windows, frames, 5): that each local speaker talks, that anyone does, and that two do."""
        return self._regrid @ self._network(windows).exp_() @ self._meanings
