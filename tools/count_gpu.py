"""Count what each tensor stage would ask of a GPU. It needs none, and times nothing.

    python -m tools.count_gpu

The mixture stages are counted as plain torch, since the fused kernels do not run on fake tensors.
"""

import torch

from tools.costs import Costs
from tools.fake_cuda import Calls, as_h100
from tools.gpu_stages import GPU, STAGES, lacking

BYTES_A_SECOND, FLOPS, LAUNCH_SECONDS = 3.35e12, 67e12, 5e-6  # an H100 SXM's memory and float32 peak; an assumed launch


def main() -> None:
    print("| Stage | Work | Blocks | Operations a block | Waits a block | GB | GFLOP | Floor, ms | Set by |")
    print("|---" * 9 + "|")
    for name, stage in STAGES.items():
        if reason := lacking(stage):
            print(f"| {name} | skipped: {reason} {'| ' * 7}|")
            continue
        with Calls(setting_up=True), as_h100():
            call = stage.build(torch.device("cpu") if stage.waits else GPU, stage.block, 1)
            call()
        with Calls(), Costs() as costs:
            call()
        blocks = stage.whole / stage.block
        size, flops, operations = sum(costs.bytes), sum(costs.flops), len(costs.bytes)
        floors = {"memory": size / BYTES_A_SECOND, "products": flops / FLOPS, "launches": operations * LAUNCH_SECONDS}
        worst = max(floors, key=floors.__getitem__)
        print(
            f"| {name} | {stage.whole:,} {stage.unit} | {blocks:.0f} | {operations:,} | {costs.waits} "
            f"| {blocks * size / 1e9:,.1f} | {blocks * flops / 1e9:,.1f} "
            f"| {1e3 * blocks * floors[worst]:,.1f} | {worst} |"
        )


if __name__ == "__main__":
    main()
