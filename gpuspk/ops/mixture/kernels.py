"""The fused twin of `reference` for NVIDIA GPUs: logits and posteriors never leave the registers.

As in flash attention there are two kernels. The first keeps a running log-sum over blocks of components. The second
holds one block of components, makes its logits again and adds up the moments over a span of frames. Every product is
`tf32x3`: three on tensor cores, of high and low halves, at the accuracy of float32.

Both take [y, y², 1] as a head and a tail that are each a power of two wide, so that 79 columns cost 80 and not 128.
"""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpuspk.ops.mixture.types import NEVER, Densities

# Frames, components, warps and stages. The first of each serves small work, and fits 99 KB of shared memory.
BLOCKS = {
    "score": [(64, 64, 4, 2), (64, 32, 4, 1), (128, 64, 8, 1), (128, 64, 8, 2), (128, 128, 8, 1)],
    "moment": [(32, 64, 4, 1), (64, 64, 4, 1), (32, 128, 8, 1), (32, 128, 8, 2), (64, 128, 8, 1)],
}
_WHOLE = 128  # components: a multiple of every block
_TUNED_FROM = 1 << 28  # frames x components; less is over before other blocks could be compiled
_SPAN = 4096  # frames that one program adds up in float32
_PARTIAL_SUMS = 1 << 26  # elements that one launch may write
_NEVER = tl.constexpr(NEVER)


@triton.jit
def _features(frames, centre, rows, real, dims, FIRST: tl.constexpr, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    """Columns FIRST onward of [y, y², 1, 0, ...]: (rows, WIDTH)."""
    columns = FIRST + tl.arange(0, WIDTH)
    source, used = tl.where(columns < dims, columns, columns - dims), columns < 2 * dims
    values = tl.load(frames + rows[:, None] * dims + source[None, :], real[:, None] & used[None, :], 0.0)
    centred = (values - tl.load(centre + source, used, 0.0)[None, :]).to(tl.float32)
    return centred * tl.where(columns[None, :] < dims, 1.0, centred) + tl.where(columns[None, :] == 2 * dims, 1.0, 0.0)


@triton.jit(do_not_specialize=["count", "frames_stride"])  # or each new length could mean a new compilation
def score_kernel(  # type: ignore[no-untyped-def]
    frames, centre, matrix, result, count, dims, components, frames_stride, matrix_stride,
    HEAD: tl.constexpr, TAIL: tl.constexpr, FRAMES: tl.constexpr, COMPONENTS: tl.constexpr,
):  # fmt: skip
    """One program per set and block of frames. `matrix` is padded to whole blocks."""
    blocks = tl.cdiv(count, FRAMES)
    which = (tl.program_id(0) // blocks).to(tl.int64)
    rows = (tl.program_id(0) % blocks).to(tl.int64) * FRAMES + tl.arange(0, FRAMES)
    head = _features(frames + which * frames_stride, centre, rows, rows < count, dims, 0, HEAD)
    tail = _features(frames + which * frames_stride, centre, rows, rows < count, dims, HEAD, TAIL)
    top, total = tl.full([FRAMES], _NEVER, tl.float32), tl.zeros([FRAMES], tl.float32)
    for first in range(0, components, COMPONENTS):
        block = matrix + which * matrix_stride + (first + tl.arange(0, COMPONENTS))[None, :] * (HEAD + TAIL)
        logits = tl.dot(head, tl.load(block + tl.arange(0, HEAD)[:, None]), input_precision="tf32x3")
        logits = tl.dot(tail, tl.load(block + HEAD + tl.arange(0, TAIL)[:, None]), logits, input_precision="tf32x3")
        higher = tl.maximum(top, tl.max(logits, 1))
        total = total * tl.exp2(top - higher) + tl.sum(tl.exp2(logits - higher[:, None]), 1)
        top = higher
    tl.store(result + which * count + rows, top + tl.log2(total), rows < count)


@triton.jit(do_not_specialize=["count", "frames_stride"])
def moment_kernel(  # type: ignore[no-untyped-def]
    frames, centre, matrix, likelihood, weights, sums, count, dims, components, frames_stride, matrix_stride, span,
    HEAD: tl.constexpr, TAIL: tl.constexpr, FRAMES: tl.constexpr, COMPONENTS: tl.constexpr,
):  # fmt: skip
    """One program per set, span of frames and block of components. `sums` is (sets, spans, components, columns)."""
    blocks, spans = components // COMPONENTS, tl.cdiv(count, span)
    part = (tl.program_id(0) // blocks).to(tl.int64)
    which, start = part // spans, part % spans * span
    places = (tl.program_id(0) % blocks * COMPONENTS + tl.arange(0, COMPONENTS))[:, None] * (HEAD + TAIL)
    head_places, tail_places = places + tl.arange(0, HEAD)[None, :], places + HEAD + tl.arange(0, TAIL)[None, :]
    head_matrix = tl.load(matrix + which * matrix_stride + head_places)
    tail_matrix = tl.load(matrix + which * matrix_stride + tail_places)
    head_sums, tail_sums = tl.zeros([COMPONENTS, HEAD], tl.float32), tl.zeros([COMPONENTS, TAIL], tl.float32)
    for first in range(0, tl.minimum(span, count - start).to(tl.int32), FRAMES):
        rows = start + first + tl.arange(0, FRAMES)
        head = _features(frames + which * frames_stride, centre, rows, rows < count, dims, 0, HEAD)
        tail = _features(frames + which * frames_stride, centre, rows, rows < count, dims, HEAD, TAIL)
        logits = tl.dot(head_matrix, tl.trans(head), input_precision="tf32x3")
        logits = tl.dot(tail_matrix, tl.trans(tail), logits, input_precision="tf32x3")
        logits -= tl.load(likelihood + which * count + rows, rows < count, 0.0)[None, :]
        # the bound keeps rounding at a far outlier, and the rows past the end, from overflowing
        posteriors = tl.exp2(tl.minimum(logits, 0.0))
        posteriors *= tl.load(weights + which * count + rows, rows < count, 0.0)[None, :]
        head_sums = tl.dot(posteriors, head, head_sums, input_precision="tf32x3")
        tail_sums = tl.dot(posteriors, tail, tail_sums, input_precision="tf32x3")
    tl.store(sums + part * components * (HEAD + TAIL) + head_places, head_sums)
    tl.store(sums + part * components * (HEAD + TAIL) + tail_places, tail_sums)


KERNELS = {"score": score_kernel, "moment": moment_kernel}


def columns(width: int) -> dict[str, int]:
    """The narrowest head and tail that hold `width` columns."""
    head = max(16, triton.next_power_of_2(width) // 2)
    return {"HEAD": head, "TAIL": max(16, triton.next_power_of_2(max(1, width - head)))}


def log_likelihoods(frames: Tensor, densities: Densities) -> Tensor:
    """See `reference.log_likelihoods`."""
    return _score(
        frames.contiguous().expand(len(densities.matrix), -1, -1), densities.centre, _padded(densities.matrix)
    )


def moments(frames: Tensor, densities: Densities, weights: Tensor | None, rest: Tensor | None) -> tuple[Tensor, Tensor]:
    """See `reference.moments`."""
    frames, (sets, count, dims) = frames.contiguous(), frames.shape
    matrix = _padded(densities.matrix).expand(sets, -1, -1)
    likelihood = _score(frames, densities.centre, matrix)
    if rest is not None:
        likelihood = torch.logaddexp2(likelihood, rest).contiguous()
    weights = torch.ones_like(likelihood) if weights is None else weights.contiguous()
    span = _SPAN * max(1, triton.cdiv(triton.cdiv(count, _SPAN) * matrix.numel(), _PARTIAL_SUMS))
    sums = matrix.new_empty(sets, triton.cdiv(count, span), *matrix.shape[1:])
    with torch.cuda.device_of(frames):  # Triton launches on the current card
        _tuned("moment", frames, matrix)[lambda blocks: (sums[..., 0].numel() // blocks["COMPONENTS"],)](
            frames, densities.centre, matrix, likelihood, weights, sums,
            count, dims, matrix.shape[1], frames.stride(0), matrix.stride(0), span,
            **columns(2 * dims + 1), enable_fp_fusion=True,
        )  # fmt: skip
    return sums[:, :, : densities.matrix.shape[1], : 2 * dims + 1].sum(1, dtype=torch.float64), likelihood


def _score(frames: Tensor, centre: Tensor, matrix: Tensor) -> Tensor:
    sets, count, dims = frames.shape
    result = matrix.new_empty(sets, count)
    with torch.cuda.device_of(frames):
        _tuned("score", frames, matrix)[lambda blocks: (sets * triton.cdiv(count, blocks["FRAMES"]),)](
            frames, centre, matrix, result, count, dims, matrix.shape[1], frames.stride(0), matrix.stride(0),
            **columns(2 * dims + 1), enable_fp_fusion=True,
        )  # fmt: skip
    return result


def _tuned(name: str, frames: Tensor, matrix: Tensor) -> Any:
    """The kernel with its block sizes. For large work they are timed once, as far as they fit the card."""
    is_large = frames.shape[0] * frames.shape[1] * matrix.shape[1] >= _TUNED_FROM
    return _with_choices(name, len(BLOCKS[name]) if is_large else 1, frames.device)


@cache
def _with_choices(name: str, count: int, device: torch.device) -> Any:
    """Each card has a tuner of its own."""
    choices = [
        triton.Config({"FRAMES": frames, "COMPONENTS": components}, num_warps=warps, num_stages=stages)
        for frames, components, warps, stages in BLOCKS[name][:count]
    ]
    return triton.autotune(choices, ["HEAD", "TAIL"], cache_results=True)(KERNELS[name])


def _padded(matrix: Tensor) -> Tensor:
    """With columns of zeros, and with components that never occur, up to whole blocks."""
    _, components, width = matrix.shape
    more = (0, sum(columns(width).values()) - width, 0, -components % _WHOLE)
    padded = torch.nn.functional.pad(matrix, more)
    padded[:, components:, width - 1].fill_(NEVER)
    return padded
