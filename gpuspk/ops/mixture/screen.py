"""Find the few components that matter to each frame with an 8-bit product, at two to four times float32's rate.

It is off by about half a bit of a log₂-density, and only decides what is left out: what stays is computed in float32.
That is enough for statistics, but not for scores, to which many faint components can add more than 1e-3.
"""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.ops.mixture.reference import NEGLIGIBLE
from gpuspk.ops.mixture.sparse import Entries, exceeding
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.onednn import linear_8bit, pack_8bit

# The greatest level of a parameter. Without these instructions, pairs of products must add up within 16 bits.
_TOP = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
_REACH = 5.0  # standard deviations of the whole mixture that 8 bits cover; one frame of speech in 200 is beyond
_COARSE = 1.5  # bits: a component whose error has a greater standard deviation is not screened
_DEPTH, _SLACK = -int(NEGLIGIBLE), 3  # bits: under the best that stay; by which the best may be overrated
_MIDDLE = 112  # the 8-bit level of a log₂-density of 0

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)", module=__name__)


class Screen(NamedTuple):
    """matrix @ features + _MIDDLE ≈ scales · (levels @ floor(features · gains + zeros)) + offsets."""

    matrix: Tensor  # (components, width), for the features [y, y², 1, ...]
    gains: Tensor  # (width)
    zeros: Tensor
    levels: Tensor  # 8-bit, in oneDNN's layout
    scales: Tensor  # (components)
    offsets: Tensor  # (components)
    coarse: Tensor  # indices of the components that are never shortlisted, and that the caller must always count


def make_screen(mixture: Mixtures, matrix: Tensor) -> Screen:
    """For one model whose log₂-densities, less any shift, are matrix @ features in float32."""
    weights, means, variances = (part.reshape(len(matrix), -1).float() for part in mixture.parameters)
    means, dims = means - mixture.centre, means.shape[1]
    expected = torch.cat([means, torch.addcmul(variances, means, means)], 1)  # the features of each one's own frames
    spread = torch.cat([variances, 2 * variances * torch.addcmul(variances, means, means, value=2)], 1)
    reach = _REACH * (weights * expected[:, dims:]).sum(0).sqrt()
    gains, zeros = torch.cat([127 / reach, 255 / reach**2]), pad(torch.full_like(reach, 128), (0, dims))

    exact = matrix[:, : 2 * dims] / gains
    scales = exact.abs().amax(1, keepdim=True).div_(_TOP).clamp_min_(1e-20)
    levels = (exact / scales).round_()
    errors = torch.addcmul(exact, levels, scales, value=-1).mul_(gains)
    # Rounding the levels costs nothing at a component's own mean, and only the frames near it matter.
    offsets = matrix[:, 2 * dims] + (errors * expected).sum(1) - (levels * zeros).sum(1) * scales[:, 0]
    fine = (errors.square_() * spread).add_(exact.square_(), alpha=1 / 12).sum(1) < _COARSE**2
    if mixture.sharp is not None:
        fine[mixture.sharp] = False
    more = (0, 16 - 2 * dims % 16)  # to whole vectors
    return Screen(
        pad(matrix, (0, more[1] - 1)),
        pad(gains, more),
        pad(zeros, more) + 0.5,
        pack_8bit(pad(levels.to(torch.int8) * fine[:, None], more)),
        scales[:, 0].where(fine, 0),
        offsets.add_(_MIDDLE).clamp_min_(-1e6).where(fine, 0),
        fine.logical_not().nonzero()[:, 0],
    )


def shortlist(features: Tensor, screen: Screen) -> tuple[Entries, Tensor, Tensor]:
    """The components within about `_DEPTH` bits of the best, for each row of `features` (frames, width).

    Returns:
        Their entries in (frames, components), and their log₂-densities. Then, for each frame, the log₂-likelihood under
        which the screen has misjudged it, which is infinite where the frame is out of reach.
    """
    scaled = torch.addcmul(screen.zeros, features, screen.gains)
    beyond = ~(scaled.amax(1) < 256)  # a value leaves its range with its square
    levels = linear_8bit(scaled.int().byte(), screen.levels, screen.scales, screen.offsets)
    cut = levels.amax(1).clamp_min_(_DEPTH).sub_(_DEPTH).masked_fill_(beyond, 255)
    entries = exceeding(levels, cut[:, None])
    values = features.new_zeros(len(entries.rows))
    pattern = torch.sparse_csr_tensor(entries.starts, entries.columns, values, levels.shape, check_invariants=False)
    logits = torch.sparse.sampled_addmm(pattern, features, screen.matrix.T, out=pattern).values()
    return entries, logits, (cut + (0.5 + _DEPTH - _SLACK - _MIDDLE)).masked_fill_(beyond, torch.inf)
