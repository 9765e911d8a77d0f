"""Check every tensor stage on a GPU against the CPU, and time it.

    python tools/check_gpu.py [--device cuda:1]

It needs torch, Triton, NumPy, safetensors and silero-vad, and no recordings. The two pretrained stages also need their
files (in GPUSPK_MODELS, or where `gpuspk models` puts them) and onnx, and are skipped without. Nothing is downloaded.

The exit status is 1 if a stage fails or disagrees, or if the fused kernels cannot be used. A skipped stage and a missed
target are reported and fail nothing.
"""

import argparse
import sys
import time
from pathlib import Path

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.ops.mixture import reference
from gpuspk.ops.mixture.backend import checked_kernels
from tools.gpu_stages import STAGES, Call, Stage, lacking, mixtures, noise

CPU = torch.device("cpu")
PLAIN = ("em iteration", "scoring")
TARGETS = {  # on an H100: the stages that make up the work, and its seconds
    "An EM iteration over a million frames": (["em iteration"], 0.005),
    "10,000 trials": (["sweep"], 0.05),
    "An hour of one microphone, built-in models": (["builtin segmenter", "builtin embedder", "clustering"], 1.0),
    "An hour of one microphone": (["pretrained segmenter", "pretrained embedder", "clustering"], 1.0),
    "An hour of 58 channels": (["tracking", "spatial activity"], 10.0),
}


def difference(found: Tensor, expected: Tensor) -> float:
    """‖found - expected‖ / ‖expected‖, or for whole numbers the share that differ."""
    found = found.cpu()
    if found.is_floating_point() or found.is_complex():
        return float((found - expected).norm() / expected.norm())
    return float((found != expected).float().mean())


def seconds(call: Call, device: torch.device, quick: bool) -> float:
    """The best of five calls, or of one if `quick`, after one that compiles."""
    times = []
    for _ in range(2 if quick else 6):
        began = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
    return min(times[1:])


def plain_torch(name: str, device: torch.device, amount: int) -> Call:
    """A mixture stage as anyone would write it, in chunks. The other stages are plain torch themselves."""
    frames, matrix = noise(amount, 39).to(device), mixtures(1024).to(device).densities.matrix[0]

    def work(chunk: Tensor) -> Tensor:
        features = torch.cat([chunk, chunk * chunk, torch.ones_like(chunk[:, :1])], 1)
        logits = features @ matrix.T
        return logits.logsumexp(1) if name == "scoring" else logits.softmax(1).T @ features

    return lambda: torch.cat([work(chunk) for chunk in frames.split(1 << 16)])


def measure(stage: Stage, device: torch.device, quick: bool) -> tuple[float, float]:
    """The difference from the CPU, and the seconds for the stage's whole amount."""
    apart = difference(stage.build(device, stage.least, 1)(), stage.build(CPU, stage.least, 1)())
    amount = stage.least if quick else stage.block
    return apart, seconds(stage.build(device, amount, 1), device, quick) * stage.whole / amount


def check(device: torch.device, quick: bool) -> bool:
    """Print the tables, and tell whether all is well."""
    fused = device.type == "cuda" and checked_kernels(device, 39, torch.float32) is not reference
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{hardware}, torch {torch.__version__}, fused mixture kernels {'in use' if fused else 'NOT in use'}\n")
    print("| Stage | Work | Difference from the CPU | Allowed | Milliseconds |\n|---|---|---|---|---|")
    well, times = fused or device.type == "cpu", {}
    for name, stage in STAGES.items():
        if reason := lacking(stage):
            print(f"| {name} | skipped: {reason} | | | |")
            continue
        try:
            apart, times[name] = measure(stage, device, quick)
        except (RuntimeError, ImportError) as error:  # the other stages are still worth knowing about
            print(f"| {name} | **FAILED**: {str(error).splitlines()[0]} | | | |")
            apart = times[name] = float("nan")
        else:
            verdict = f"{apart:.1e}" + ("" if apart <= stage.tolerance else " **WRONG**")
            work = f"{stage.whole:,} {stage.unit}"
            print(f"| {name} | {work} | {verdict} | {stage.tolerance:g} | {1e3 * times[name]:,.1f} |")
        well &= apart <= stage.tolerance

    print("\n| Work | Measured | Target on an H100 | Result |\n|---|---|---|---|")
    for work, (names, target) in TARGETS.items():
        if times.keys() >= set(names):
            total = sum(times[name] for name in names)
            measured, result = f"{1e3 * total:,.1f} ms", "met" if total <= target else "missed"
        else:
            measured, result = "", "skipped"
        print(f"| {work} | {measured} | {1e3 * target:,g} ms | {result} |")
    for name in PLAIN:
        amount = STAGES[name].least if quick else STAGES[name].block
        ratio = seconds(plain_torch(name, device, amount), device, quick) * STAGES[name].whole / amount / times[name]
        print(f"| {name} against plain chunked torch | {ratio:.1f}x | 2x | {'met' if ratio >= 2 else 'missed'} |")
    return well


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try the tool itself")
    parser.add_argument("--quick", action="store_true", help="time tiny blocks, which says nothing about speed")
    options = parser.parse_args(arguments)
    try:
        device = resolve_device(options.device)
    except UserError as error:
        parser.error(str(error))
    return int(not check(device, options.quick))


if __name__ == "__main__":
    sys.exit(main())
