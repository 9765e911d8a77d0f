"""Mixtures beside an earlier checkout, which GPUSPK_BASELINE names: `git worktree add DIR e8d2611`.

Each side runs `baseline_work.py` in processes of its own, by turns.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from gpuspk.ops.mfcc import MfccSettings, mfcc

TABLE = "Against e8d2611"
HERE = Path(__file__).parents[2]
KINDS = {
    19: MfccSettings(window=0.03, cepstra=19, energy="none", deltas=0),
    39: MfccSettings(),
    60: MfccSettings(cepstra=19),
}
WORKS = EM, SCORING = "EM iteration", "Scoring"
NEAREST = {  # the dimensions at which the baseline is under 2.5 times as fast as the faster peer
    (EM, 32, 5_000): (19, 39, 60),
    (EM, 32, 200_000): (60,),
    (EM, 32, 2_000_000): (39, 60),
    (EM, 256, 5_000): (39, 60),
    (SCORING, 32, 2_000_000): (19, 60),
    (SCORING, 256, 200_000): (60,),
}


@pytest.fixture
def both(tmp_path):
    """`both(work, *arguments)`: what the baseline gives, and then what this checkout does."""
    if not (baseline := os.environ.get("GPUSPK_BASELINE")):
        pytest.skip("name a checkout of e8d2611 in GPUSPK_BASELINE")

    def run(checkout, *words):
        command = [sys.executable, "-W", "ignore", Path(__file__).with_name("baseline_work.py"), *map(str, words)]
        printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(checkout)})
        home, result = json.loads(printed.splitlines()[-1])
        assert Path(home).is_relative_to(checkout)
        return np.array(result)

    return lambda *words: [run(checkout, *words) for checkout in (Path(baseline).resolve(), HERE)]


def test_whole_fit(both, features, tmp_path, figure):
    np.save(tmp_path / "frames.npy", features[:200_000:2])
    np.save(tmp_path / "held.npy", torch.cat([features[1:200_000:8], features[200_000::8]]))
    (before, was), (seconds, score) = both("fit")
    note = f"{seconds:.1f} s against {before:.1f} s; held-out log-likelihood {score - was:+.3f}"
    figure("A whole `fit`, 1024 mixtures, 100,000 frames", before / seconds, 1.7, note=note)


def test_train(both, speech, tmp_path, figure):
    """Nine tenths of the readers, at seven speeds, make the frames. The others are held out."""
    rates = (14_400, 15_000, 15_500, 16_000, 16_500, 17_000, 17_600)
    np.save(tmp_path / "frames.npy", torch.cat([mfcc((own, r)) for r in rates for own in speech[:226]])[:2_000_000])
    np.save(tmp_path / "held.npy", torch.cat([*map(mfcc, speech[226:])]))
    (before, was), (seconds, score) = both("train")
    note = f"{seconds:.0f} s against {before:.0f} s; held-out log-likelihood {score - was:+.3f}"
    figure("`gpuspk train`, 1024 mixtures, two million frames", before / seconds, 3, note=note)


@pytest.fixture
def speedups(both, speech, tmp_path):
    """`speedups(cells, turns)`: for each (components, frames, dims), that of an EM iteration and that of scoring."""
    for dims, kind in KINDS.items():
        np.save(tmp_path / f"{dims}.npy", torch.cat([mfcc(own, kind) for own in speech]))
    return lambda cells, turns: np.divide(*np.min([both("cells", *cells) for _ in range(turns)], 0))


def test_the_cells_nearest_to_the_peers(speedups, figure):
    cells = sorted({(components, count, d) for (_, components, count), widths in NEAREST.items() for d in widths})
    ratios = dict(zip(cells, speedups(cells, 2), strict=True))
    for (work, components, count), widths in NEAREST.items():
        own = [ratios[components, count, dims][WORKS.index(work)] for dims in widths]
        note = f"{', '.join(map(str, widths))} dimensions"
        figure(f"{work}, {components} mixtures, {count:,} frames", own, 1.4, note=note)


@pytest.mark.parametrize("count", [5_000, 200_000, 2_000_000])
@pytest.mark.parametrize("components", [32, 256, 1024, 2048])
def test_iteration_and_scoring(speedups, figure, components, count):
    for work, ratios in zip(WORKS, speedups([(components, count, dims) for dims in KINDS], 1).T, strict=True):
        figure(f"{work}, {components} mixtures, {count:,} frames", ratios, 1, note="19, 39 and 60 dimensions")


def test_the_array_paper(both, scenes, figure):
    before, seconds = both("paper", scenes)
    figure("`identify method=paper` on `array-trio`, 1024 mixtures", before / seconds, 1.25, note=f"{seconds:.2f} s")
