"""The mixture engine against scikit-learn and torchgmm, on MFCCs of real speech."""

import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from sklearn import mixture

from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.ops.mfcc import MfccSettings, mfcc
from tests.benchmarks.conftest import best_seconds

if not find_spec("torchgmm"):  # it imports only by way of `mixture_peers`
    pytest.skip("`make bench` installs torchgmm", allow_module_level=True)
from tests.benchmarks import mixture_peers as peers

pytestmark = pytest.mark.filterwarnings("ignore")  # runs of a few iterations do not converge
TABLE = "Fitting mixtures"
AGAINST = "the faster of scikit-learn and torchgmm"
KINDS = {
    19: MfccSettings(window=0.03, cepstra=19, energy="none", deltas=0),
    39: MfccSettings(),
    60: MfccSettings(cepstra=19),
}
MEMORY = """
import sys, numpy as np
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
frames = np.load(sys.argv[1])
def kilobytes(name):
    return int(dict(line.split(":") for line in open("/proc/self/status"))[name].split()[0])
before = kilobytes("VmRSS")
GaussianMixture(1024, max_iter=2, random_state=0, device="cpu").fit(frames)
print(kilobytes("VmHWM") - before)
"""


def rounds_of(count, components):
    """Each side's time is its best of so many."""
    return 10 if count * components < 2e7 else 2


@pytest.fixture(scope="module")
def frames_of(speech):
    """`frames_of(count, dims)`: evenly spaced frames of the hour, which is repeated where more are needed."""
    hour = cache(lambda dims: torch.cat([mfcc(samples, KINDS[dims]) for samples in speech]))
    return lambda count, dims: hour(dims)[torch.arange(count) * max(1, len(hour(dims)) // count) % len(hour(dims))]


@pytest.fixture(scope="module")
def model_of(frames_of):
    trainer = lambda components: GaussianMixture(components, max_iter=0, random_state=0, device="cpu")  # noqa: E731
    return cache(lambda components, dims: trainer(components).fit(frames_of(50_000, dims)))


@pytest.fixture(scope="module")
def peer_rates(frames_of, model_of):
    """The faster peer's frames a second, in EM and in scoring."""

    @cache
    def rates(count, components, dims):
        frames, model = frames_of(count, dims), model_of(components, dims)
        rounds = rounds_of(count, components)
        seconds = [peers.torchgmm_seconds(frames, model, rounds, pairs) for pairs in peers.BATCH_PAIRS]
        return count / np.min([peers.sklearn_seconds(frames, model, rounds), *seconds], 0)

    return lambda count, components, dims: rates(
        min(count, peers.MOST_PAIRS // components // 100_000 * 100_000), components, dims
    )


@pytest.mark.parametrize("count", [5_000, 200_000, 2_000_000])
@pytest.mark.parametrize("components", [32, 256, 1024, 2048])
def test_iteration_and_scoring(benchmark, figure, frames_of, model_of, peer_rates, peak_flops, components, count):
    """Ours is a whole call of `fit` or `score_samples`. The limit counts two dense products, and one."""
    rounds, iterations = rounds_of(count, components), 3 if count * components < 2e7 else 2 if count < 1e6 else 1
    rates, ratios = [], []
    for dims in KINDS:
        frames, model = frames_of(count, dims).numpy(), model_of(components, dims)
        trainer = GaussianMixture(max_iter=iterations, device="cpu", **peers.start_of(model))
        fit, score = partial(trainer.fit, frames), partial(model.score_samples, frames)
        if dims == 39:
            benchmark.pedantic(fit, rounds=1)
        rates.append(count / np.array([best_seconds(fit, rounds) / iterations, best_seconds(score, rounds)]))
        ratios.append(rates[-1] / peer_rates(count, components, dims))
    for table, products, own, measured in zip(
        ("EM iteration", "Scoring"), (2, 1), np.transpose(rates), np.transpose(ratios), strict=True
    ):
        shares = own * products * 2 * components * (2 * np.array([*KINDS]) + 1) / peak_flops
        figure(
            f"{components} mixtures, {count:,} frames",
            measured,
            8 if components == 1024 and count >= 200_000 else 3,
            limit=", ".join(f"{share:.0%}" for share in shares),
            note=f"{own[1] / 1e6:.2f} million frames a second at 39",
            table=table,
        )


def test_scoring_beside_scikit_learn(benchmark, figure, frames_of, model_of):
    frames, model = frames_of(200_000, 39), model_of(1024, 39)
    benchmark.pedantic(model.score_samples, (frames.numpy(),), rounds=5)
    ratio = peers.sklearn_seconds(frames, model, 1)[1] / benchmark.stats.stats.min
    figure("Scoring, 1024 mixtures, 39 dimensions, 200,000 frames", ratio, 8, "scikit-learn")


def test_whole_fit(benchmark, figure, features, of_limit):
    """Every second frame of 200,000 trains. The frames between them and those of other readers are held out."""
    frames, held_out = features[:200_000:2].contiguous(), (features[1:200_000:8].numpy(), features[200_000::8].numpy())
    ours = GaussianMixture(1024, reg_covar=peers.REG_COVAR, random_state=0, device="cpu")
    theirs = mixture.GaussianMixture(1024, covariance_type="diag", reg_covar=peers.REG_COVAR, random_state=0)
    seconds = best_seconds(lambda: benchmark.pedantic(ours.fit, (frames.numpy(),)), 1)
    peer, began = best_seconds(lambda: theirs.fit(frames.numpy()), 1), time.perf_counter()
    with suppress(peers.Stopped):  # once it has taken longer than scikit-learn
        peers.torchgmm_model(1024, peers.Epochs(began + peer), covariance_regularization=peers.REG_COVAR).fit(frames)
    peer = min(peer, time.perf_counter() - began)
    figure(
        "Whole `fit`, 1024 mixtures, 100,000 frames",
        peer / seconds,
        15,
        AGAINST,
        limit=of_limit(lambda: ours.fit(frames.numpy()), seconds),
        note=f"{seconds:.1f} s against {peer:.0f} s",
    )
    gains = [ours.score(part) - float(theirs.score(part)) for part in held_out]
    note = "{:+.3f} on the same readers, {:+.3f} on others".format(*gains)
    figure("Its gain in held-out log-likelihood", min(gains), 0, "scikit-learn", "nats", note=note)


def test_agreement(benchmark, figure, features):
    frames = features[:200_000].numpy()
    start = peers.start_of(
        GaussianMixture(1024, init_params="random_from_data", max_iter=0, random_state=0).fit(frames)
    )
    ours = benchmark.pedantic(GaussianMixture(max_iter=10, device="cpu", **start).fit, (frames,))
    theirs = peers.TimedMixture(max_iter=10, **start)
    theirs.seconds = []
    with suppress(peers.Stopped):
        theirs.fit(frames.astype("f8"))
    expected = np.concatenate([theirs.score_samples(part) for part in np.split(frames.astype("f8"), 100)])
    apart, against = abs(ours.score(frames) - expected.mean()), "scikit-learn in float64"
    ours.weights_, ours.means_, ours.covariances_ = theirs.weights_, theirs.means_, theirs.covariances_
    worst = np.abs(ours.score_samples(frames) - expected).max()
    figure("Difference in mean log-likelihood after ten iterations", apart, 0.01, against, "nats", at_most=True)
    figure("Greatest difference in a frame's score", worst, 1e-3, against, "nats", at_most=True)
    assert apart <= 0.01
    assert worst <= 1e-3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(benchmark, figure, frames_of, tmp_path):
    np.save(tmp_path / "frames.npy", frames_of(1_000_000, 39).numpy())
    command = [sys.executable, "-W", "ignore", "-c", MEMORY, tmp_path / "frames.npy"]
    megabytes = int(benchmark.pedantic(subprocess.check_output, (command,))) / 1000
    figure("Memory to train on a million frames, beyond data and imports", megabytes, 1000, unit="MB", at_most=True)
    assert megabytes < 1000
