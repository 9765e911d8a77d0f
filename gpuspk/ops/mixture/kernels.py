"""The fused twin of `reference` for NVIDIA GPUs: logits and posteriors never leave the registers.

As in flash attention there are two kernels. The first keeps a running log-sum over blocks of components. The second
holds one block of components, makes its logits again and adds up the moments over a span of frames.

Every product is three on tensor cores, of high and low halves in 16 bits (Ootomo and Yokota, 2022). Logits take
float16, whose halves hold 22 bits once each frame and column is scaled into its range. Moments take bfloat16, which has
float32's range, and whose rounding averages out over frames.

Both take [y, y², 1] as a head and a tail that are each a power of two wide, so that 79 columns cost 80 and not 128.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.memory import shrunk
from gpuspk.ops.mixture.types import NEVER, Densities

# Frames, components, warps and stages. The first of each serves small work, and fits 99 KB of shared memory.
BLOCKS = {
    "score": [(64, 64, 4, 2), (128, 64, 4, 2), (128, 64, 8, 2), (128, 128, 8, 2)],
    "moment": [(32, 64, 4, 1), (64, 64, 4, 2), (64, 128, 8, 2), (128, 128, 8, 2)],
}
_WHOLE = 128  # frames or components: a multiple of every block
_TUNED_FROM = 1 << 28  # frames x components; less is over before other blocks could be compiled
_SPAN = 4096  # frames that one program adds up in float32
_AT_ONCE = 1 << 20  # frames whose halves are held
_WEIGHTED = torch.bfloat16
_NEVER, _TOP = tl.constexpr(NEVER), tl.constexpr(2.0**14)  # the greatest of a frame or column is scaled to about _TOP


class _Model(NamedTuple):
    """`Densities` as the kernels take it, with whole blocks of components and columns."""

    centre: Tensor
    halves: Tensor  # (models, components, 2, columns) in float16, without the constants
    scales: Tensor  # (models, columns), by which the halves were divided
    constants: Tensor  # (models, components)


@triton.jit
def _features(frames, centre, rows, real, dims, FIRST: tl.constexpr, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    """Columns FIRST onward of [y, y², 1, 0, ...]: (rows, WIDTH)."""
    columns = FIRST + tl.arange(0, WIDTH)
    source, used = tl.where(columns < dims, columns, columns - dims), columns < 2 * dims
    values = tl.load(frames + rows[:, None] * dims + source[None, :], real[:, None] & used[None, :], 0.0)
    centred = (values - tl.load(centre + source, used, 0.0)[None, :]).to(tl.float32)
    return centred * tl.where(columns[None, :] < dims, 1.0, centred) + tl.where(columns[None, :] == 2 * dims, 1.0, 0.0)


@triton.jit
def _split(values, TYPE: tl.constexpr):  # type: ignore[no-untyped-def]
    high = values.to(TYPE)
    return high, (values - high.to(tl.float32)).to(TYPE)


@triton.jit
def _load(halves, rows, FIRST: tl.constexpr, WIDTH: tl.constexpr, COLUMNS: tl.constexpr):  # type: ignore[no-untyped-def]
    """The high and the low half of some columns of (rows, 2, COLUMNS)."""
    places = halves + rows[:, None] * (2 * COLUMNS) + FIRST + tl.arange(0, WIDTH)[None, :]
    return tl.load(places), tl.load(places + COLUMNS)


@triton.jit
def _store(halves, rows, values, FIRST: tl.constexpr, COLUMNS: tl.constexpr):  # type: ignore[no-untyped-def]
    places = halves + rows[:, None] * (2 * COLUMNS) + FIRST + tl.arange(0, values.shape[1])[None, :]
    high, low = _split(values, halves.dtype.element_ty)
    tl.store(places, high)
    tl.store(places + COLUMNS, low)


@triton.jit
def _times(left, right, total=None):  # type: ignore[no-untyped-def]
    """total + left @ right, of two pairs of halves."""
    return tl.dot(left[0], right[0], tl.dot(left[0], right[1], tl.dot(left[1], right[0], total)))


@triton.jit
def _logits(head, tail, halves, rows, HEAD: tl.constexpr, TAIL: tl.constexpr):  # type: ignore[no-untyped-def]
    """The products of the rows of `head` and `tail` with those `rows` of `halves`."""
    high, low = _load(halves, rows, HEAD, TAIL, HEAD + TAIL)
    total = _times(tail, (high.T, low.T))
    high, low = _load(halves, rows, 0, HEAD, HEAD + TAIL)
    return _times(head, (high.T, low.T), total)


@triton.jit(do_not_specialize=["count", "frames_stride"])  # or each new length could mean a new compilation
def score_kernel(  # type: ignore[no-untyped-def]
    frames, centre, halves, scales, constants, result, weights, scaled, units, weighted,
    count, padded, dims, components, frames_stride, model_step,
    HEAD: tl.constexpr, TAIL: tl.constexpr, FRAMES: tl.constexpr, COMPONENTS: tl.constexpr,
):  # fmt: skip
    """One program per set and block of frames. Given `weights`, it fills the next three for `moment_kernel`."""
    blocks = padded // FRAMES
    which = (tl.program_id(0) // blocks).to(tl.int64)
    rows, model = (tl.program_id(0) % blocks).to(tl.int64) * FRAMES + tl.arange(0, FRAMES), which * model_step
    head = _features(frames + which * frames_stride, centre, rows, rows < count, dims, 0, HEAD)
    tail = _features(frames + which * frames_stride, centre, rows, rows < count, dims, HEAD, TAIL)
    if weights is not None:
        weight = tl.load(weights + which * count + rows, rows < count, 0.0)[:, None]
        _store(weighted, which * padded + rows, head * weight, 0, HEAD + TAIL)
        _store(weighted, which * padded + rows, tail * weight, HEAD, HEAD + TAIL)

    head *= tl.load(scales + model * (HEAD + TAIL) + tl.arange(0, HEAD))[None, :]
    tail *= tl.load(scales + model * (HEAD + TAIL) + HEAD + tl.arange(0, TAIL))[None, :]
    unit = tl.maximum(tl.maximum(tl.max(tl.abs(head), 1), tl.max(tl.abs(tail), 1)) / _TOP, 1e-30)
    unit = (unit.to(tl.int32, bitcast=True) >> 23 << 23).to(tl.float32, bitcast=True)  # a power of two
    head, tail = head * (1 / unit)[:, None], tail * (1 / unit)[:, None]
    if weights is not None:
        tl.store(units + which * padded + rows, unit)
        _store(scaled, which * padded + rows, head, 0, HEAD + TAIL)
        _store(scaled, which * padded + rows, tail, HEAD, HEAD + TAIL)

    head_halves, tail_halves = _split(head, tl.float16), _split(tail, tl.float16)
    halves, constants = halves + model * components * 2 * (HEAD + TAIL), constants + model * components
    top, total = tl.full([FRAMES], _NEVER, tl.float32), tl.zeros([FRAMES], tl.float32)
    for first in range(0, components, COMPONENTS):
        block = first + tl.arange(0, COMPONENTS)
        logits = _logits(head_halves, tail_halves, halves, block, HEAD, TAIL)
        logits = logits * unit[:, None] + tl.load(constants + block)[None, :]
        higher = tl.maximum(top, tl.max(logits, 1))
        total = total * tl.exp2(top - higher) + tl.sum(tl.exp2(logits - higher[:, None]), 1)
        top = higher
    tl.store(result + which * padded + rows, top + tl.log2(total))


@triton.jit
def moment_kernel(  # type: ignore[no-untyped-def]
    halves, constants, likelihood, scaled, units, weighted, sums, padded, components, model_step, span,
    HEAD: tl.constexpr, TAIL: tl.constexpr, FRAMES: tl.constexpr, COMPONENTS: tl.constexpr,
):  # fmt: skip
    """One program per set, span of frames and block of components. `sums` is (sets, spans, components, columns)."""
    blocks, spans = components // COMPONENTS, tl.cdiv(padded, span)
    part = (tl.program_id(0) // blocks).to(tl.int64)
    which, start = part // spans, part % spans * span
    block = tl.program_id(0) % blocks * COMPONENTS + tl.arange(0, COMPONENTS)
    own = which * model_step * components + block
    head, tail = _load(halves, own, 0, HEAD, HEAD + TAIL), _load(halves, own, HEAD, TAIL, HEAD + TAIL)
    constant, skipped = tl.load(constants + own)[:, None], which * padded + start
    scaled, weighted = scaled + skipped * 2 * (HEAD + TAIL), weighted + skipped * 2 * (HEAD + TAIL)
    head_sums, tail_sums = tl.zeros([COMPONENTS, HEAD], tl.float32), tl.zeros([COMPONENTS, TAIL], tl.float32)
    for first in range(0, tl.minimum(span, padded - start).to(tl.int32), FRAMES):
        rows = first + tl.arange(0, FRAMES)
        logits = _logits(head, tail, scaled, rows, HEAD, TAIL) * tl.load(units + skipped + rows)[None, :] + constant
        # the bound keeps rounding at a far outlier from overflowing
        posteriors = tl.exp2(tl.minimum(logits - tl.load(likelihood + skipped + rows)[None, :], 0.0))
        posterior_halves = _split(posteriors, weighted.dtype.element_ty)
        # added outside the tensor cores, which round toward zero
        head_sums += _times(posterior_halves, _load(weighted, rows, 0, HEAD, HEAD + TAIL))
        tail_sums += _times(posterior_halves, _load(weighted, rows, HEAD, TAIL, HEAD + TAIL))
    places = sums + (part * components + block)[:, None] * (HEAD + TAIL)
    tl.store(places + tl.arange(0, HEAD)[None, :], head_sums)
    tl.store(places + HEAD + tl.arange(0, TAIL)[None, :], tail_sums)


KERNELS = {"score": score_kernel, "moment": moment_kernel}


def columns(width: int) -> dict[str, int]:
    """The narrowest head and tail that hold `width` columns."""
    head = max(16, triton.next_power_of_2(width) // 2)
    return {"HEAD": head, "TAIL": max(16, triton.next_power_of_2(max(1, width - head)))}


def log_likelihoods(frames: Tensor, densities: Densities) -> Tensor:
    """See `reference.log_likelihoods`."""
    return _score(frames.contiguous().expand(len(densities.matrix), -1, -1), _model(*densities))[:, : len(frames)]


def moments(frames: Tensor, densities: Densities, weights: Tensor | None, rest: Tensor | None) -> tuple[Tensor, Tensor]:
    """See `reference.moments`."""
    (centre, matrix), (sets, count, _) = densities, frames.shape
    sums, likelihood = matrix.new_zeros(sets, *matrix.shape[1:], dtype=torch.float64), matrix.new_empty(sets, count)
    weights, most = torch.ones_like(likelihood) if weights is None else weights, shrunk(_AT_ONCE, frames.device)
    together = max(1, most // _whole(count))
    for first, start in product(range(0, sets, together), range(0, count, most)):
        part = slice(first, first + together), slice(start, start + most)
        model = _model(centre, matrix if len(matrix) == 1 else matrix[part[0]])
        more, likelihood[part] = _moments(frames[part], model, weights[part], None if rest is None else rest[part])
        sums[part[0]] += more[:, : matrix.shape[1], : matrix.shape[2]]
    return sums, likelihood


def _moments(frames: Tensor, model: _Model, weights: Tensor, rest: Tensor | None) -> tuple[Tensor, Tensor]:
    (sets, count, dims), (models, components, _, width) = frames.shape, model.halves.shape
    units = model.scales.new_empty(sets, padded := _whole(count))
    scaled, weighted = (units.new_empty(sets, padded, 2, width, dtype=kind) for kind in (torch.half, _WEIGHTED))
    likelihood = _score(frames.contiguous(), model, (weights.contiguous(), scaled, units, weighted))
    if rest is not None:
        likelihood[:, :count] = torch.logaddexp2(likelihood[:, :count], rest)
    sums = units.new_empty(sets, triton.cdiv(padded, _SPAN), components, width)
    with torch.cuda.device_of(frames):  # Triton launches on the current card
        _tuned("moment", likelihood, model)[lambda blocks: (sums[..., 0].numel() // blocks["COMPONENTS"],)](
            model.halves, model.constants, likelihood, scaled, units, weighted, sums,
            padded, components, int(models > 1), _SPAN, **columns(2 * dims + 1), enable_fp_fusion=True,
        )  # fmt: skip
    return sums.sum(1, dtype=torch.float64), likelihood[:, :count]


def _score(frames: Tensor, model: _Model, for_moments: tuple[Tensor | None, ...] = (None,) * 4) -> Tensor:
    """(sets, frames up to whole blocks)."""
    (sets, count, dims), (models, components) = frames.shape, model.constants.shape
    result = model.scales.new_empty(sets, _whole(count))
    with torch.cuda.device_of(frames):
        _tuned("score", result, model)[lambda blocks: (result.numel() // blocks["FRAMES"],)](
            frames, *model, result, *for_moments, count, result.shape[1], dims, components, frames.stride(0),
            int(models > 1), **columns(2 * dims + 1), enable_fp_fusion=True,
        )  # fmt: skip
    return result


def _tuned(name: str, likelihood: Tensor, model: _Model) -> Any:
    """The kernel with its block sizes. For large work they are timed once, as far as they fit the card."""
    is_large = likelihood.numel() * model.constants.shape[1] >= _TUNED_FROM
    return _with_choices(name, len(BLOCKS[name]) if is_large else 1, likelihood.device)


@cache
def _with_choices(name: str, count: int, device: torch.device) -> Any:
    """Each card has a tuner of its own."""
    choices = [
        triton.Config({"FRAMES": frames, "COMPONENTS": components}, num_warps=warps, num_stages=stages)
        for frames, components, warps, stages in BLOCKS[name][:count]
    ]
    return triton.autotune(choices, ["HEAD", "TAIL"], cache_results=True)(KERNELS[name])


def _model(centre: Tensor, matrix: Tensor) -> _Model:
    _, components, width = matrix.shape
    more = _whole(components) - components
    factors = pad(matrix[..., :-1], (0, sum(columns(width).values()) - width + 1, 0, more))
    scales = factors.abs().amax(1).div_(_TOP.value)
    factors /= scales.clamp_min(1e-37)[:, None]
    high = factors.half()
    halves = torch.stack([high, (factors - high).half()], 2)
    return _Model(centre, halves, scales, pad(matrix[..., -1], (0, more), value=NEVER).contiguous())


def _whole(count: int) -> int:
    return triton.cdiv(count, _WHOLE) * _WHOLE
