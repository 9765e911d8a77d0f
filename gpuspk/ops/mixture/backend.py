"""Choose between the fused kernels and plain torch. The kernels run only where they have just matched torch."""

import logging
from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from gpuspk.memory import check_context, is_out_of_memory
from gpuspk.ops.mixture import reference
from gpuspk.ops.mixture.types import Densities, Mixtures

log = logging.getLogger(__name__)

WIDEST = 63  # dimensions; wider blocks would not fit in a GPU's shared memory


def backend(frames: Tensor, densities: Densities) -> ModuleType:
    """The module whose `log_likelihoods` and `moments` should take these."""
    on_gpu = frames.is_cuda and type(frames) is Tensor  # a fake tensor has no memory for a kernel to read
    if on_gpu and frames.numel() and frames.shape[-1] <= WIDEST and densities.matrix.dtype == torch.float32:
        return checked_kernels(frames.device, frames.shape[-1], frames.dtype)
    return reference


@cache
def checked_kernels(device: torch.device, dims: int, dtype: torch.dtype) -> ModuleType:
    """`kernels` if they run on this device and agree with `reference` on ragged sizes; else that."""
    generator = torch.Generator().manual_seed(0)
    means = torch.randn(2, 150, dims, generator=generator)
    densities = Mixtures(torch.full((2, 150), 1 / 150), means, means.cos() + 1.5).to(device).densities
    frames = torch.randn(2, 201, dims, generator=generator).to(device, dtype)
    weights = torch.rand(2, 201, generator=generator).to(device)

    def results(module: ModuleType) -> tuple[Tensor, ...]:
        return *module.moments(frames, densities, weights, None), module.log_likelihoods(frames[0], densities)

    expected = results(reference)
    try:
        kernels = import_module("gpuspk.ops.mixture.kernels")
        torch.testing.assert_close(results(kernels), expected, atol=1e-3, rtol=0)
    except Exception as error:  # a missing Triton, compiler or driver each fails in its own way
        check_context(error)
        if is_out_of_memory(error):
            raise  # no fault of the kernels, and nothing to remember
        cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
        log.warning("The fused mixture kernels failed their check on %s, so plain torch is used. %s", device, cause)
        return reference
    return kernels
