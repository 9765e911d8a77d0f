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

from gpuspk.device import ahead, resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.io.arguments import Paths
from gpuspk.io.audio import open_audio
from gpuspk.io.paths import atomic
from gpuspk.io.stamps import file_stamp
from gpuspk.models.gmm.em import Step, iterate
from gpuspk.models.gmm.file import load_mixture, save_mixture
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.models.gmm.start import sample_size, start
from gpuspk.models.segmentation.vad import CLEAR_SPEECH
from gpuspk.models.speaker.frames import vad_frames
from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.types import Mixtures, Statistics
from gpuspk.pipelines.train.corpus import SPILL_SUFFIX, Piece, corpus_files, cut_shards, is_features, read_shard, spill
from gpuspk.settings import DEFAULTS, Settings
from gpuspk.settings.mfcc import MfccSettings
from gpuspk.settings.voice import FEATURES

log = logging.getLogger(__name__)

_CHECKPOINT_SUFFIX = ".checkpoint"


def train_model(
    inputs: Paths,
    output: Path | str,
    settings: Settings = DEFAULTS,
    mapper: Callable[..., Iterable[Any]] = map,
    progress: Callable[..., None] = lambda *_, **__: None,
) -> GaussianMixture:
    """Train on audio or on `.npy` features, and write the model. Called again after a stop, it goes on from there.

    Args:
        inputs: files, or folders of them. Audio gives a background model for `voice.background`.
        mapper: like `map`; it runs the work on each file and shard, and may do so on other machines.
        progress: is told of each step, as `progress(1, note=..., total=...)`.
    """
    files, output = corpus_files(inputs), Path(output)
    _check_output(output)
    features = None if is_features(files[0]) else FEATURES
    stamps = [_digest(file_stamp(file), features) for file in files]
    total = settings.gmm.iterations + (len(files) if features else 0)
    with _workspace(output) as folder:
        if features:
            spills = [folder / f"{stamp}{SPILL_SUFFIX}" for stamp in stamps]
            for _ in mapper(
                partial(_extract, settings.device, settings.sizes.block_seconds), list(zip(files, spills, strict=True))
            ):
                progress(1, note="reading audio", total=total)
        shards = cut_shards(spills, features.dimensions) if features else cut_shards(files)

        def collect(mixtures: Mixtures, _: object) -> Statistics:
            work = partial(_shard_statistics, mixtures.to("cpu"), settings.device)
            return reduce(add, mapper(work, shards))

        # How long to go on is no part of the key, so that a stopped run can be given more iterations or fewer.
        key = _digest(stamps, settings.seed, replace(settings.gmm, iterations=0, tolerance=0))
        checkpoint = folder / f"{key}{_CHECKPOINT_SUFFIX}"
        step = _resume(checkpoint) or Step.first(_start(shards, settings, mapper, files))
        progress(step.iteration, total=total)
        for step in iterate(collect, step, settings.gmm):  # noqa: B020
            _save(checkpoint, step, None)
            progress(1, note=f"log-likelihood {step.likelihood.item():.3f}", total=total)
        _save(output, step, features)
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


def _extract(device: str, block_seconds: float, paths: tuple[Path, Path]) -> None:
    """Keep the frames of a recording's speech, as the default method hears them."""
    recording, kept = paths
    if not kept.exists():
        where = resolve_device(device)
        blocks = (upload(block, where) for block in ahead(open_audio(recording).mono_blocks(block_seconds)))
        spill(kept, (frames[odds > CLEAR_SPEECH] for frames, odds in vad_frames(blocks, FEATURES, where)))


def _start(
    shards: Sequence[Sequence[Piece]], settings: Settings, mapper: Callable[..., Iterable[Any]], files: Sequence[Path]
) -> Mixtures:
    """Check every frame, and start from an even sample of them."""
    sizes = [sum(piece.stop - piece.start for piece in shard) for shard in shards]
    if sum(sizes) < settings.gmm.components:
        raise UserError(
            f"{files[0]}{' and the other inputs' * (len(files) > 1)}: {sum(sizes):,} frames"
            f"{' of speech' * (not is_features(files[0]))} are too few for gmm.components={settings.gmm.components}. "
            "Give more, or use fewer components."
        )
    log.info("Training %d components on %s frames", settings.gmm.components, f"{sum(sizes):,}")
    share = sample_size(settings.gmm.components) / sum(sizes)
    sample = torch.cat(list(mapper(partial(_shard_sample, share, settings.seed), list(enumerate(shards)))))
    generator = torch.Generator().manual_seed(settings.seed)
    return start([sample.to(resolve_device(settings.device))], settings.gmm, generator).to("cpu")


def _shard_sample(share: float, seed: int, numbered: tuple[int, Sequence[Piece]]) -> Tensor:
    frames = read_shard(numbered[1], check=True)
    order = torch.randperm(len(frames), generator=torch.Generator().manual_seed(seed + numbered[0]))
    return frames[order[: math.ceil(share * len(frames))]]


def _shard_statistics(mixtures: Mixtures, device: str, shard: Sequence[Piece]) -> Statistics:
    where = resolve_device(device)
    return statistics(upload(read_shard(shard), where)[None], mixtures.to(where)).to("cpu")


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
