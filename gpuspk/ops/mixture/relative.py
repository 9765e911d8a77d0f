"""Frames under many models on the CPU, with a maximum per frame under the first model only.

Models that are compared give a frame scores within float32's range of each other. So its score under the first one
is its shift under the rest, and goes into their product. The few frames that this does not serve are done again.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.ops.mixture import reference
from gpuspk.ops.mixture.types import Densities
from gpuspk.ops.tiles import Tile, over_tiles, product, tile_rows

_BOUND = 125.0  # on shifted log₂-densities: the least is no denormal
_MARGIN = 17.0  # bits by which a sum must pass that of nothing but clamped components
_FIRST = 75.0  # the first model's shifted score. Others lie far below it more often than far above


def pays(frames: Tensor, densities: Densities) -> bool:
    models, components, _ = densities.matrix.shape
    return frames.is_cpu and models > 3 and components >= 128 and len(frames) * models * components >= 1 << 21


def log_likelihoods(frames: Tensor, densities: Densities) -> Tensor:
    """The same as `reference.log_likelihoods`."""
    centre, matrix = densities
    models, components, width = matrix.shape
    result = matrix.new_empty(models, len(frames))
    result[:1] = reference.log_likelihoods(frames, Densities(centre, matrix[:1]))
    shifts, others = result[0] - _FIRST, result[1:]

    def work(share: Sequence[Tile]) -> None:
        for _, span in share:
            features = reference.expand(frames[span], centre, width + 1)
            features[:, -1] = shifts[span]
            together = max(1, 3 * tile_rows(components, frames.device) // len(features))
            for rows, totals in zip(matrix[1:].split(together), others[:, span].split(together), strict=True):
                dense = product(pad(rows.flatten(0, 1), (0, 1), value=-1), features.T, _BOUND).exp2_()
                torch.sum(dense.view(len(rows), components, -1), 1, out=totals)

    over_tiles(work, 1, len(frames), components // 3, frames.device, 3 * models)
    served = (others.log2_() > math.log2(components) + _MARGIN - _BOUND) & (others < _BOUND - 1)
    others += shifts
    if len(again := served.all(0).logical_not_().nonzero()[:, 0]):
        result[:, again] = reference.log_likelihoods(frames[again], densities)
    return result
