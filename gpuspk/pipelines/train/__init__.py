"""Train one mixture on a corpus of any size, shard by shard, with a checkpoint after each iteration."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from gpuspk.device import resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.arguments import Sounds
from gpuspk.io.paths import atomic
from gpuspk.io.stamps import file_stamp
from gpuspk.memory import shrinking
from gpuspk.models.gmm.em import Step, iterate
from gpuspk.models.gmm.file import load_mixture, save_mixture
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.models.gmm.origin import centred, origins, shifted
from gpuspk.models.gmm.start import sample_size, start, stepwise
from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.types import Mixtures, Statistics
from gpuspk.pipelines.train.corpus import SPILL_SUFFIX, Piece, cut_shards, read_shard, spill, width
from gpuspk.pipelines.train.inputs import Part, Speech, Table, corpus_parts
from gpuspk.settings import DEFAULTS, Settings
from gpuspk.settings.mfcc import MfccSettings
from gpuspk.settings.voice import FEATURES

log = logging.getLogger(__name__)

_CHECKPOINT_SUFFIX = ".checkpoint"
LARGE = 4  # times the start's sample: a corpus on which EM goes stepwise, with twice that as its sample
SAMPLE_VALUES = 80 << 20  # the most numbers in that sample
UPDATES = 3  # on batches, for each iteration that they stand in for
WHOLE_PASSES = 3  # iterations at the end that see every frame

Shard = Sequence[Piece]


def train_model(
    inputs: Sounds,
    output: Path | str,
    settings: Settings = DEFAULTS,
    mapper: Callable[..., Iterable[Any]] = map,
    progress: Callable[..., None] = lambda *_, **__: None,
) -> GaussianMixture:
    """Train on audio or on features, and write the model. Called again after a stop, it goes on from there.

    Args:
        inputs: audio, which gives a UBM for `voice.background` and `verify`; or `.npy`, HTK or Kaldi files; or folders.
        output: a name that ends in `.dubm` gives Kaldi's text format.
        mapper: like `map`; it runs the work on each file and shard, and may do so on other machines.
        progress: is told of each step, as `progress(1, note=..., total=...)`.
    """
    parts, output = corpus_parts(inputs), Path(output)
    _check_output(output)
    features, dims = FEATURES if isinstance(parts[0], Speech) else None, _width(parts)
    stamps = [_digest(file_stamp(part) if isinstance(part, Path) else part.stamp()) for part in parts]
    with _workspace(output) as folder:
        spills = (folder / f"{stamp}{SPILL_SUFFIX}" for stamp in stamps)
        files = [part if isinstance(part, Path) else file for part, file in zip(parts, spills, strict=True)]
        jobs = [job for job in zip(parts, files, strict=True) if not isinstance(job[0], Path)]
        total = settings.gmm.iterations + len(jobs)
        for _ in mapper(partial(_extract, dims, settings), jobs) if jobs else ():
            progress(1, note="reading the corpus", total=total)
        _check_size(shards := cut_shards(files, dims), parts, settings.gmm.components)
        zero = origins([read_shard(shards[0], check=True)])

        def collect(mixtures: Mixtures, _: object) -> Statistics:
            work = partial(_shard_statistics, mixtures.to("cpu"), zero, settings.device)
            return reduce(add, mapper(work, shards))

        # How long to go on is no part of the key, so that a stopped run can be given more iterations or fewer.
        key = _digest(stamps, zero.tolist(), settings.seed, replace(settings.gmm, iterations=0, tolerance=0))
        checkpoint = folder / f"{key}{_CHECKPOINT_SUFFIX}"
        step = _resume(checkpoint) or _first_step(shards, zero, settings, mapper)
        progress(step.iteration, total=total)
        for step in iterate(collect, step, settings.gmm):  # noqa: B020
            _save(checkpoint, step, None)
            progress(1, note=f"log-likelihood {step.likelihood.item():.3f}", total=total)
        _save(output, step._replace(mixtures=shifted(step.mixtures, zero)), features)
    ending = "converged" if step.converged.item() else "reached gmm.iterations"
    log.info("EM %s after %d iterations, at %.3f per frame", ending, step.iteration, step.likelihood.item())
    return GaussianMixture.load(output, settings.device)


def _check_output(output: Path) -> None:
    if output.exists():
        try:
            load_mixture(output)
        except UserError:
            raise UserError(f"{output} exists and is not a gpuspk model. Choose another path, or remove it.") from None


@contextmanager
def _workspace(output: Path) -> Iterator[Path]:
    """`MODEL.training/`, held by one run at a time. It outlives a failure if it holds anything to go on from."""
    folder = output.with_name(f"{output.name}.training")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another run is training {output}. Wait for it, or choose another path.") from None
    try:
        with lock:
            yield folder
            for pattern in (f"*{SPILL_SUFFIX}", f"*{_CHECKPOINT_SUFFIX}"):  # this takes in their partial files
                for path in folder.glob(pattern):
                    path.unlink()
    finally:
        with suppress(OSError):
            if [path.name for path in folder.iterdir()] == ["lock"]:
                (folder / "lock").unlink()
            folder.rmdir()


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def _width(parts: Sequence[Part]) -> int:
    """The features per frame of the first part that has any."""
    for part in parts:
        if not isinstance(part, Table):
            return width(part) if isinstance(part, Path) else FEATURES.dimensions
        for _, matrix in part.matrices():
            return matrix.shape[1]
    return 1


@shrinking
def _extract(dims: int, settings: Settings, job: tuple[Speech | Table, Path]) -> None:
    part, kept = job
    if not kept.exists():
        spill(kept, part.frames(dims, settings))


def _check_size(shards: Sequence[Shard], parts: Sequence[Part], components: int) -> None:
    if (count := sum(map(_size, shards))) < components:
        raise UserError(
            f"{parts[0]}{' and the other inputs' * (len(parts) > 1)}: {count:,} frames"
            f"{' of speech' * isinstance(parts[0], Speech)} are too few for gmm.components={components}. "
            "Give more, or use fewer components."
        )


def _size(shard: Shard) -> int:
    return sum(piece.stop - piece.start for piece in shard)


def _first_step(
    shards: Sequence[Shard], zero: Tensor, settings: Settings, mapper: Callable[..., Iterable[Any]]
) -> Step:
    """Check every frame, and start from an even sample of them, less `zero`. Of a large corpus, go on stepwise."""
    count, gmm = sum(map(_size, shards)), settings.gmm
    log.info("Training %d components on %s frames", gmm.components, f"{count:,}")
    size = sample_size(gmm.components)
    done = max(0, gmm.iterations - WHOLE_PASSES) if gmm.stepwise and count >= LARGE * size else 0
    size = max(size, min(2 * LARGE * size, SAMPLE_VALUES // zero.numel())) if done else size
    sample = torch.cat(list(mapper(partial(_shard_sample, size / count, zero, settings.seed), list(enumerate(shards)))))
    (mixtures,) = mapper(partial(_start, UPDATES * done, settings), [sample])  # where there is a GPU, if not here
    return Step.first(mixtures)._replace(iteration=done)


def _start(updates: int, settings: Settings, sample: Tensor) -> Mixtures:
    sample, generator = sample.to(resolve_device(settings.device)), torch.Generator().manual_seed(settings.seed)
    return stepwise(sample, start([sample], settings.gmm, generator), settings.gmm, updates, generator).to("cpu")


def _shard_sample(share: float, zero: Tensor, seed: int, numbered: tuple[int, Shard]) -> Tensor:
    frames = read_shard(numbered[1], check=True)
    order = torch.randperm(len(frames), generator=torch.Generator().manual_seed(seed + numbered[0]))
    return centred([frames[order[: math.ceil(share * len(frames))]]], zero)[0]


def _shard_statistics(mixtures: Mixtures, zero: Tensor, device: str, shard: Shard) -> Statistics:
    where, (frames,) = resolve_device(device), centred([read_shard(shard)], zero)
    return statistics(upload(frames, where)[None], mixtures.to(where)).to("cpu")


def _save(path: Path, step: Step, features: MfccSettings | None) -> None:
    notes = {"iterations": str(step.iteration), "log_likelihood": repr(step.likelihood.item())}
    with atomic(path, durable=True) as temporary:
        save_mixture(temporary, step.mixtures[0], features, **notes, converged=str(step.converged.item()))


def _resume(checkpoint: Path) -> Step | None:
    if not checkpoint.exists():
        return None
    try:
        mixture, _, notes = load_mixture(checkpoint)
    except UserError:
        log.warning("%s is damaged, so training starts again.", checkpoint)
        return None
    log.info("Going on after iteration %s", notes["iterations"])
    likelihood = torch.tensor([float(notes["log_likelihood"])], dtype=torch.float64)
    return Step(int(notes["iterations"]), mixture[None], likelihood, torch.tensor([notes["converged"] == "True"]))
