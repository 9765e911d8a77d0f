"""Shared inputs of the benchmarks, and the tables of docs/speed.md that are printed after them."""

import os
import platform
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from gpuspk.ops.mfcc import MfccSettings, mfcc
from gpuspk.ops.tiles import product
from tools.costs import Costs

HEAD = ("Work", "Against", "Measured", "Target", "Of the limit", "Note")
TABLES = defaultdict(list)
LIMITS = {}


@pytest.fixture(scope="session")
def scenes():
    """The folder of rendered evaluation scenes."""
    folder = Path(os.environ.get("GPUSPK_SCENES", ""))
    if not (folder / "truth").is_dir():
        pytest.skip("render scenes with `python ../shared/tools/make_scenes.py DIR`, then set GPUSPK_SCENES=DIR")
    return folder


@pytest.fixture(scope="session")
def meetings():
    """The folder of rendered meetings in measured rooms."""
    folder = Path(os.environ.get("GPUSPK_MEETINGS", ""))
    if not (folder / "mono").is_dir():
        pytest.skip("render meetings with `python ../shared/tools/make_meetings.py DIR`, then set GPUSPK_MEETINGS=DIR")
    return folder


def assert_pretrained(result):
    """Without the pretrained models, the defaults go on with the built-in ones, which would flatter a timing."""
    assert "campplus" in result.read_text(encoding="utf-8"), f"the pretrained models did not make {result}"


@pytest.fixture(scope="session")
def speech(shared):
    """An hour of read speech: a tensor of samples for each of 251 readers."""
    files = sorted((shared / "data/speech/background").iterdir())
    return [torch.from_numpy(soundfile.read(file, dtype="float32")[0]) for file in files]


@pytest.fixture(scope="session")
def features(speech):
    """The MFCC_E_D_A of `speech`: about 360,000 frames of 39 dimensions."""
    return torch.cat([mfcc(samples, MfccSettings()) for samples in speech])


def best_seconds(call, rounds=3):
    """The shortest of a few calls."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture(scope="session")
def peak_flops():
    """This machine's limit in arithmetic: float32 operations a second in a large matrix product."""
    square = torch.randn(2048, 2048)
    return LIMITS.setdefault("GFLOP/s", 2 * 2048**3 / best_seconds(lambda: product(square, square), 20))


@pytest.fixture(scope="session")
def peak_bytes():
    """And in moving data: bytes a second that an addition takes and gives, at the size that suits the caches best."""
    trios = (torch.ones(3, 1 << power).unbind() for power in range(15, 22))
    rates = (3 * c.nbytes / best_seconds(lambda a=a, b=b, c=c: torch.add(a, b, out=c), 300) for a, b, c in trios)
    return LIMITS.setdefault("GB/s", max(rates))


@pytest.fixture
def of_limit(peak_flops, peak_bytes):
    """`of_limit(call, seconds)`: the share of that time which its tensor operations need; then their arithmetic's."""

    def shares(call, seconds):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # so that all of them are made on this thread
        try:
            with Costs() as costs:
                call()
        finally:
            torch.set_num_threads(threads)
        return f"{costs.seconds(peak_flops, peak_bytes) / seconds:.0%} ({costs.seconds(peak_flops) / seconds:.0%})"

    return shares


@pytest.fixture
def race(benchmark):
    """`race(ours, rounds=3, **peers)` gives the best seconds of each callable, in order.

    pytest-benchmark times ours; the peers are timed beside it and stored in its `extra_info`.
    """

    def run(ours, rounds=3, **peers):
        benchmark.pedantic(ours, rounds=rounds)
        seconds = {name: best_seconds(call, rounds) for name, call in peers.items()}
        benchmark.extra_info.update(seconds)
        return [benchmark.stats.stats.min if benchmark.stats else best_seconds(ours, 1), *seconds.values()]

    return run


@pytest.fixture
def figure(request):
    """Add a row to a table, by default the module's `TABLE`. A miss fails no test, since it depends on the machine.

    `measured` is one value or several. `target` is a least value, a greatest one if `at_most`, or None.
    """

    def add(work, measured, target=None, against="", unit="x", at_most=False, limit="", note="", table=None):
        unit = unit if unit in ("x", "%", "") else f" {unit}"

        def shown(value):
            text = (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + unit
            return text if target is None or (value <= target if at_most else value >= target) else f"**{text}**"

        goal = "" if target is None else f"{'at most ' * at_most}{target:,g}{unit}"
        values = ", ".join(map(shown, np.atleast_1d(measured)))
        TABLES[table or request.module.TABLE].append((work, against, values, goal, limit, note))

    return add


def pytest_terminal_summary(terminalreporter):
    if not TABLES:
        return
    from cpuinfo import get_cpu_info  # comes with pytest-benchmark

    terminalreporter.section("figures; misses are bold")
    terminalreporter.line(
        f"{get_cpu_info().get('brand_raw', platform.machine())}, {torch.get_num_threads()} threads, "
        f"torch {torch.__version__}, Python {platform.python_version()}"
        + "".join(f", {rate / 1e9:,.0f} {unit}" for unit, rate in LIMITS.items())
    )
    for title, rows in TABLES.items():
        columns = [(head, "---", *cells) for head, *cells in zip(HEAD, *rows, strict=True) if any(cells)]
        terminalreporter.line(f"\n## {title}\n")
        for row in zip(*columns, strict=True):
            terminalreporter.line(f"| {' | '.join(row)} |")
