"""What `test_against_baseline.py` times, by calls that every release has. On one thread it is CPU time."""

import json
import sys
import time
from ast import literal_eval
from functools import partial
from pathlib import Path

import numpy as np
import torch

import gpuspk

CLOCK = time.process_time if torch.get_num_threads() == 1 else time.perf_counter


def best_seconds(call, rounds=1):
    times = []
    for _ in range(rounds):
        start = CLOCK()
        call()
        times.append(CLOCK() - start)
    return min(times)


def fit():
    model = gpuspk.GaussianMixture(1024, reg_covar=1e-3, random_state=0, device="cpu")
    return best_seconds(partial(model.fit, np.load("frames.npy"))), model.score(np.load("held.npy"))


def train():
    seconds = best_seconds(
        partial(gpuspk.train_model, "frames.npy", "model", gpuspk.load_settings("device=cpu", "gmm.components=1024"))
    )
    return seconds, gpuspk.GaussianMixture.load("model").score(np.load("held.npy"))


def cells(*sizes):
    """The seconds of `fit` and of `score_samples`, for each (components, frames, dims)."""
    rows = []
    for components, count, dims in map(literal_eval, sizes):
        rounds, iterations = (10, 3) if count * components < 2e7 else (2, 2 if count < 1e6 else 1)
        hour = np.load(f"{dims}.npy")
        frames, sample = (hour[np.arange(n) * max(1, len(hour) // n) % len(hour)] for n in (count, 50_000))
        model = gpuspk.GaussianMixture(components, max_iter=0, random_state=0, device="cpu").fit(sample)
        start = {"weights_init": model.weights_, "means_init": model.means_, "precisions_init": model.precisions_}
        trainer = gpuspk.GaussianMixture(components, max_iter=iterations, tol=0, reg_covar=1e-3, device="cpu", **start)
        rows.append([best_seconds(partial(call, frames), rounds) for call in (trainer.fit, model.score_samples)])
    return rows


def paper(scenes):
    from gpuspk.io.audio import read_audio

    bank = gpuspk.Bank(f"bank-{time.time_ns()}", create=True)
    for file in sorted(Path(scenes, "enrol-nine").glob("*.wav")):
        bank.add(file.stem, [(read_audio(file), file.name)])
    settings = gpuspk.load_settings("device=cpu", "method=paper", "gmm.components=1024")
    return best_seconds(partial(gpuspk.identify, bank, Path(scenes, "array-trio/true-tracks.yaml"), settings), 4)


if __name__ == "__main__":
    print(json.dumps([gpuspk.__file__, globals()[sys.argv[1]](*sys.argv[2:])]))
