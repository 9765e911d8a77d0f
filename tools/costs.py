"""Count what a piece of work asks of a device, from the tensor operations that it makes on this thread."""

import math

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

WAITS = ("_local_scalar_dense", "nonzero", "_unique2")
PICKING = ("index", "index_select", "gather", "_embedding_bag_forward_only")  # they read only some of their source
PLACING = ("index_put_", "index_copy_", "index_add_", "scatter_", "scatter_add_")  # and these write only some of it


def _bytes(tensors: list[Tensor]) -> int:
    """What they hold, however far they are expanded."""
    sizes = ([size for size, stride in zip(part.shape, part.stride(), strict=True) if stride] for part in tensors)
    return sum(math.prod(size) * part.element_size() for size, part in zip(sizes, tensors, strict=True))


class Costs(TorchDispatchMode):
    """Operations that are no views: the bytes that each takes and gives, and the arithmetic of products and FFTs."""

    def __init__(self) -> None:
        super().__init__()
        self.waits = 0
        self.bytes: list[int] = []
        self.flops: list[float] = []

    def seconds(self, flops_a_second: float, bytes_a_second: float = math.inf) -> float:
        """The time if each operation ran at the limit of its arithmetic or of its bytes, whichever takes longer."""
        pairs = zip(self.flops, self.bytes, strict=True)
        return sum(max(flops / flops_a_second, size / bytes_a_second) for flops, size in pairs)

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        result = function(*arguments, **(named or {}))
        name = function.overloadpacket.__name__
        given, made = (
            [leaf for leaf in tree_leaves(part) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]
            for part in (arguments, result)
        )
        self.waits += name in WAITS
        if not made or function.is_view or "empty" in name or "view" in name:
            return result
        flops = 0.0
        if count := flop_registry.get(function.overloadpacket):
            flops = count(*arguments, **(named or {}), out_val=result) * (4 if made[0].is_complex() else 1)
        elif name == "_linear_pointwise":
            flops = 2 * given[0].numel() * len(given[1])
        elif name == "mkldnn_rnn_layer":
            flops = 2 * math.prod(given[0].shape[:2]) * (given[1].numel() + given[2].numel())
        elif name in ("_fft_r2c", "_fft_c2r"):
            samples = given[0] if name == "_fft_r2c" else made[0]
            flops = 2.5 * samples.numel() * math.log2(samples.shape[arguments[1][0]])
        self.flops.append(flops)
        if name in PICKING + PLACING:
            given, made = given[1:], 2 * made if name in PICKING else given[-1:]
        self.bytes.append(_bytes(given + made))
        return result
