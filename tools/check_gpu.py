"""Check every tensor stage and whole runs on a GPU against the CPU, and time them.

    python tools/check_gpu.py [--device cuda:1] [-o FOLDER]

It needs torch, Triton, NumPy, safetensors and silero-vad. The pretrained models also need their files and onnx.
Whole runs need soundfile; what lacks these is skipped. Nothing is downloaded.

`pack_check.py` packs the checkout for a machine that has only torch, Triton, NumPy, safetensors and onnx.

The exit status is 1 if anything fails or disagrees, or if the fused kernels cannot be used. A skipped stage and a
missed target are reported and fail nothing.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.ops.mixture import reference
from gpuspk.ops.mixture.backend import checked_kernels
from tools.gpu_runs import DECODED, RUNS, Run, disagreement, identified
from tools.gpu_stages import STAGES, Call, Stage, lacking, mixtures, noise

CPU = torch.device("cpu")
PLAIN = ("em iteration", "scoring")
APART = 0.02  # of a whole run's talk that may differ from the CPU's
TARGETS = {  # on an H100: the stages that make up the work, and its seconds
    "An EM iteration over a million frames": (["em iteration"], 0.005),
    "10,000 trials": (["sweep"], 0.05),
}


def difference(found: Tensor, expected: Tensor) -> float:
    """‖found - expected‖ / ‖expected‖, or for whole numbers the share that differ."""
    found = found.cpu()
    if found.is_floating_point() or found.is_complex():
        return float((found - expected).norm() / expected.norm())
    return float((found != expected).float().mean())


def seconds(call: Callable[[], object], device: torch.device, quick: bool) -> float:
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


def check_stages(device: torch.device, quick: bool) -> bool:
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


def check_runs(device: torch.device, quick: bool, folder: Path | None) -> bool:
    """Print the table of whole runs, and tell whether all is well. Their profiles go into `folder`."""
    print("\n| Whole run | Difference from the CPU | Seconds | Target on an H100 |\n|---|---|---|---|")
    well, profiles = True, []
    for name, run in RUNS.items():
        if reason := lacking_for(run):
            print(f"| {name} | skipped: {reason} | | |")
            continue
        try:
            short, length = run.source(12 if quick else 60), 12 if quick else run.seconds
            apart = disagreement(identified(short, run.models, device), identified(short, run.models, CPU))
            call = partial(identified, run.source(length), run.models, device)
            hour = seconds(call, device, quick) * 3600 / length
            profiles += [f"# {name}: {length} s of it\n{profile(call)}"] if folder else []
        except (RuntimeError, ImportError) as error:
            print(f"| {name} | **FAILED**: {str(error).splitlines()[0]} | | |")
            apart = float("nan")
        else:
            print(f"| {name} | {apart:.1%}{' **WRONG**' * (not apart <= APART)} | {hour:,.2f} | {run.target or ''} |")
        well &= apart <= APART
    if folder:
        (folder / "profile.txt").write_text("\n".join(profiles), encoding="utf-8")
    return well


def lacking_for(run: Run) -> str:
    if not (DECODED.exists() or find_spec("soundfile")):
        return "soundfile is not installed"
    stages = (stage for stage in STAGES.values() if run.models == "pretrained")
    return next(filter(None, map(lacking, stages)), "")


def profile(call: Callable[[], object]) -> str:
    """The operations that take the device the longest, and the host."""
    with torch.profiler.profile(activities=torch.profiler.supported_activities()) as profiler:
        call()
    averages = profiler.key_averages()
    return "".join(averages.table(sort_by=f"self_{side}_time_total", row_limit=20) for side in ("device", "cpu"))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try the tool itself")
    parser.add_argument("--quick", action="store_true", help="time tiny blocks, which says nothing about speed")
    parser.add_argument("-o", "--output", type=Path, help="a folder for tables.md and profile.txt")
    options = parser.parse_args(arguments)
    try:
        device = resolve_device(options.device)
    except UserError as error:
        parser.error(str(error))
    if folder := options.output:
        folder.mkdir(parents=True, exist_ok=True)
    well, tables = True, ""
    for check in (check_stages, partial(check_runs, folder=folder)):
        with redirect_stdout(StringIO()) as printed:
            well &= check(device, options.quick)
        print(printed.getvalue(), end="", flush=True)
        tables += printed.getvalue()
        if folder:
            (folder / "tables.md").write_text(tables, encoding="utf-8")
    return int(not well)


if __name__ == "__main__":
    sys.exit(main())
