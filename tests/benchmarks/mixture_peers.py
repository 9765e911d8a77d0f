"""scikit-learn on the whole array and torchgmm in batches. Of training, only the iterations are timed."""

import logging
import math
import re
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.metadata import distribution
from types import ModuleType

import numpy as np
import torch
from pytorch_lightning import Callback
from sklearn.mixture import GaussianMixture

from tests.benchmarks.conftest import best_seconds

BATCH_PAIRS = (1 << 20, 1 << 21)  # frames x mixtures in torchgmm's batches: it is much slower with fewer or more
REG_COVAR = 1e-3  # with its default, scikit-learn's float32 variances can turn negative, and it gives up
MOST_PAIRS = 205_000_000  # frames x mixtures, of which scikit-learn holds 25 bytes each


def import_torchgmm():
    """torchgmm 0.1.4 sets `__doc__` on two unions, which Python 3.14 refuses. That module is run without doing so."""
    source = distribution("torchgmm").locate_file("torchgmm/base/data/types.py").read_text(encoding="utf-8")
    types = sys.modules["torchgmm.base.data.types"] = ModuleType("torchgmm.base.data.types")
    exec(re.sub(r"(?m)^\w+\.__doc__ = ", "", source), vars(types))
    return import_module("torchgmm.bayes")


bayes = import_torchgmm()


class Stopped(Exception):
    pass


class TimedMixture(GaussianMixture):
    """Stops after `max_iter` iterations, before the pass that labels the frames."""

    def _e_step(self, *given, **named):
        self.began = time.perf_counter()
        return super()._e_step(*given, **named)

    def _m_step(self, *given, **named):
        super()._m_step(*given, **named)
        self.seconds.append(time.perf_counter() - self.began)
        if len(self.seconds) == self.max_iter:
            raise Stopped


class Epochs(Callback):
    """Times the epochs of the last stage, which is EM, and stops any stage at a deadline."""

    def __init__(self, deadline=math.inf):
        self.deadline = deadline

    def on_train_start(self, *_):
        self.seconds = []

    def on_train_epoch_start(self, *_):
        self.began = time.perf_counter()

    def on_train_batch_end(self, *_):
        if time.perf_counter() > self.deadline:
            raise Stopped

    def on_train_epoch_end(self, *_):
        self.seconds.append(time.perf_counter() - self.began)


def start_of(model):
    """Arguments that make EM start from a fitted model and never stop early."""
    given = {"weights_init": model.weights_, "means_init": model.means_, "precisions_init": model.precisions_}
    return {"n_components": model.n_components, "covariance_type": "diag", "tol": 0, **given}


def sklearn_seconds(frames, model, rounds):
    """Of one EM iteration from `model`, and of scoring."""
    start = {name: value.astype("f4") if name.endswith("_init") else value for name, value in start_of(model).items()}
    peer = TimedMixture(max_iter=rounds, reg_covar=REG_COVAR, **start)
    peer.seconds = []
    with suppress(Stopped):
        peer.fit(frames.numpy())
    return min(peer.seconds), best_seconds(lambda: peer.score_samples(frames.numpy()), rounds)


def torchgmm_model(components, clock, pairs=BATCH_PAIRS[-1], **arguments):
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    trainer = {"accelerator": "cpu", "enable_progress_bar": False, "callbacks": [clock], **arguments.pop("trainer", {})}
    return bayes.GaussianMixture(components, batch_size=pairs // components, trainer_params=trainer, **arguments)


def torchgmm_seconds(frames, model, rounds, pairs):
    """The same. An epoch's time is in proportion to its batches, so sixteen of them give its rate."""
    clock, means = Epochs(), torch.tensor(model.means_, dtype=torch.float32)
    part, arguments = (
        frames[: 16 * pairs // len(means)],
        {"convergence_tolerance": 0, "trainer": {"max_epochs": rounds}},
    )
    peer = torchgmm_model(len(means), clock, pairs, init_means=means, **arguments).fit(part)
    iterations = np.reshape(clock.seconds, (rounds, -1)).sum(1)  # with a single batch, one takes two epochs
    return iterations.min() * len(frames) / len(part), best_seconds(lambda: peer.score(frames), rounds)
