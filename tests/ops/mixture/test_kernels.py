"""The fused kernels without a GPU: run in Triton's interpreter, and compiled for a GeForce and the H100."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from gpuspk.ops.mixture import reference
from gpuspk.ops.mixture.backend import WIDEST, checked_kernels
from tests.mixture_oracle import random_frames, random_mixtures

triton = pytest.importorskip("triton")
from gpuspk.ops.mixture import kernels  # noqa: E402

FLOATS = ("frames", "centre", "scales", "constants", "result", "likelihood", "weights", "units", "sums")
POINTERS = dict.fromkeys(FLOATS, "*fp32") | {"halves": "*fp16", "scaled": "*fp16", "weighted": "*bf16"}
SHARED_BYTES = {86: 99 * 1024, 90: 227 * 1024}
CPU = torch.device("cpu")


def compare_in_the_interpreter():
    kernels._SPAN, kernels._AT_ONCE = 128, 256
    kernels._WEIGHTED = torch.float32  # the interpreter cannot multiply bfloat16
    sizes = [(1, 1, 1, 1, 1), (3, 1, 70, 5, 16), (2, 2, 300, 129, 39), (1, 1, 33, 70, WIDEST)]
    for sets, models, count, components, dims in sizes:
        densities = random_mixtures(components, dims, models).densities
        frames, weights = random_frames(count, sets, dims).transpose(0, 1), random_frames(sets, count).frac()
        rest = reference.moments(frames, densities, None, None)[1] + 4 * weights - 2
        for given in ((frames, densities, None, None), (frames.double(), densities, weights, rest)):
            torch.testing.assert_close(kernels.moments(*given), reference.moments(*given), atol=1e-3, rtol=1e-5)
        given = frames[0], densities
        torch.testing.assert_close(kernels.log_likelihoods(*given), reference.log_likelihoods(*given))
    frames[0, 0] *= 1e4  # a far outlier takes nothing from the precision of the others
    torch.testing.assert_close(kernels.log_likelihoods(*given), reference.log_likelihoods(*given))
    for first in range(len(kernels.BLOCKS["score"])):  # each block size in turn
        kernels.BLOCKS = {name: own[1:] + own[:1] for name, own in kernels.BLOCKS.items()}
        kernels._with_choices.cache_clear()
        assert checked_kernels.__wrapped__(CPU, 19, torch.float32) is kernels, first


@pytest.mark.skipif(
    triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0",
    reason="the interpreter of Triton 3.6 needs a NumPy before 2.4",
)
def test_the_kernels_match_torch_on_ragged_sizes(request):
    """In a process of its own, since Triton settles whether to interpret when it is imported."""
    code = f"from tests.ops.mixture.{request.path.stem} import *; compare_in_the_interpreter()"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=request.config.rootpath, check=True)


@pytest.mark.parametrize(("architecture", "dims", "choice"), [(86, WIDEST, 0), (90, 39, -1)])
@pytest.mark.parametrize("name", ["score", "moment"])
def test_the_kernels_compile_for_tensor_cores_and_fit(name, architecture, dims, choice):
    kernel, (frames, components, warps, stages) = kernels.KERNELS[name], kernels.BLOCKS[name][choice]
    constants = kernels.columns(2 * dims + 1) | {"FRAMES": frames, "COMPONENTS": components}
    options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True}
    types = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
    types |= {argument: kind for argument, kind in POINTERS.items() if argument in types}
    target = triton.backends.compiler.GPUTarget("cuda", architecture, 32)
    compiled = triton.compile(triton.compiler.ASTSource(kernel, types, constants), target, options)
    assert ("wgmma" if architecture == 90 else "mma.sync") in compiled.asm["ptx"]
    assert compiled.metadata.shared <= SHARED_BYTES[architecture]


def wrong_moments(*given):
    return tuple(1.01 * part for part in reference.moments(*given))


@pytest.mark.parametrize(("moments", "cause"), [(wrong_moments, "not close"), (lambda *_: 1 / 0, "ZeroDivisionError")])
def test_kernels_that_fail_their_check_give_way_to_torch(monkeypatch, caplog, moments, cause):
    monkeypatch.setattr(kernels, "moments", moments)
    monkeypatch.setattr(kernels, "log_likelihoods", reference.log_likelihoods)
    assert checked_kernels.__wrapped__(CPU, 5, torch.float32) is reference
    assert cause in caplog.text
    assert "plain torch is used" in caplog.text
