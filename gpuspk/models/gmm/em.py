"""Expectation-maximisation for many mixtures at once."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.models.gmm.start import start
from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.ragged import Ragged
from gpuspk.ops.mixture.truncated import Shortlists, make_shortlists, truncated_statistics
from gpuspk.ops.mixture.types import Mixtures, Statistics
from gpuspk.ops.mixture.update import maximize, reseed
from gpuspk.settings.gmm import GmmSettings

STARVED = 0.01  # frames; a component with fewer is seeded anew
SLOW = 0.03  # nats a frame: the gain of a pass under which shortlists are made, and the most over which they are kept
AGE = 8  # the most passes that they serve
LISTED_FRAMES = 1 << 20  # the most that get them, at some 300 bytes each
_LARGEST = 1e15  # sums of the squares of larger numbers overflow float32

Collect = Callable[[Mixtures, tuple[int, ...]], Statistics]  # of some sets, each under its own model


class Step(NamedTuple):
    """The state of EM after an iteration; enough to go on from."""

    iteration: int  # how many are done
    mixtures: Mixtures  # a batch
    likelihood: Tensor  # (models), mean per frame before the last update
    converged: Tensor  # (models)

    @classmethod
    def first(cls, mixtures: Mixtures) -> "Step":
        never = torch.full_like(mixtures.weights[:, 0], -torch.inf, dtype=torch.float64)
        return cls(0, mixtures, never, never > 0)


def train(sets: Sequence[Tensor], settings: GmmSettings, seed: int = 0) -> Mixtures:
    """One model for each set of frames (frames, dims), as a batch."""
    check_shapes(sets, settings.components)
    check_values(sets)
    first = Step.first(start(sets, settings, torch.Generator().manual_seed(seed)))
    steps = iterate(collector(sets, settings.components), first, settings)
    return deque(chain([first], steps), maxlen=1)[0].mixtures


def collector(sets: Sequence[Tensor], components: int) -> Collect:
    """For frames that are in memory."""
    if len(sets) == 1 and sets[0].is_cpu and len(sets[0]) <= LISTED_FRAMES:
        return _Truncating(sets[0])
    batches = lru_cache(1)(lambda which: Ragged([sets[index] for index in which], components))
    return lambda mixtures, which: batches(which).statistics(mixtures)


class _Truncating:
    """The statistics of one set: from shortlists while EM moves slowly, where there are any to be had."""

    def __init__(self, frames: Tensor) -> None:
        self._frames = frames
        self._lists: Shortlists | None = None
        self._sharp: list[int] = []  # as the lists knew them
        self._likelihoods: list[float] = []  # since they were made
        self._pays = True

    def __call__(self, mixtures: Mixtures, _: object) -> Statistics:
        known, sharp = self._likelihoods, [] if mixtures.sharp is None else mixtures.sharp.tolist()
        if len(known) < 2 or abs(known[-1] - known[-2]) > SLOW:
            self._lists = None
        elif self._pays and (
            not self._lists or sharp != self._sharp or len(known) > AGE or known[-1] - known[1] > SLOW
        ):
            self._lists, self._sharp = make_shortlists(self._frames, mixtures), sharp
            self._pays = self._lists is not None
            del known[:-1]
        if self._lists:
            sums = truncated_statistics(self._frames, mixtures, self._lists)[None]
        else:
            sums = statistics(self._frames[None], mixtures)
        known.append(float(sums.mean_log_likelihood))
        if self._lists and sums.counts.min() < STARVED:  # it is about to be moved
            self._lists = None
        return sums


def iterate(collect: Collect, step: Step, settings: GmmSettings) -> Iterator[Step]:
    """Go on from `step` until every model has converged. One that has stays as it is, and costs nothing more."""
    while step.iteration < settings.iterations:
        if not (which := tuple(index for index, done in enumerate(step.converged.tolist()) if not done)):
            return
        rows = None if len(which) == len(step.converged) else step.converged.logical_not().nonzero()[:, 0]
        sums = collect((step.mixtures if rows is None else step.mixtures[rows]).guarded(), which)
        mixtures = maximize(sums, settings.variance_floor, settings.added_variance)
        if (starved := sums.counts < STARVED).any():
            mixtures = reseed(mixtures, starved)
        likelihood = sums.mean_log_likelihood
        if rows is not None:
            pairs = zip(step.mixtures.parameters, mixtures.parameters, strict=True)
            mixtures = Mixtures(*(old.index_copy(0, rows, new) for old, new in pairs))
            likelihood = step.likelihood.index_copy(0, rows, likelihood)
        converged = (likelihood - step.likelihood).abs() < settings.tolerance
        yield (step := Step(step.iteration + 1, mixtures, likelihood, converged))


def check_shapes(sets: Sequence[Tensor], least: int) -> None:
    """Refuse sets that are not each at least `least` frames (frames, dims) of one width."""
    for index, frames in enumerate(sets):
        which = f" in set {index}" if len(sets) > 1 else ""
        shape = tuple(frames.shape)
        if frames.ndim != 2 or shape[1] != sets[0].shape[1]:
            raise UserError(
                f"Expected a 2D array of frames x features{which}, but found the shape {shape}. Reshape your data."
            )
        if not shape[1]:  # in the words that scikit-learn's checks look for
            raise UserError(f"Found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        if len(frames) < least:
            raise UserError(
                f"Found {len(frames)} frames{which}, but {least} are needed. Give more, or use fewer components."
            )


def check_values(sets: Sequence[Tensor], first_frame: int = 0) -> None:
    """Refuse NaN, infinity and numbers that cannot be squared. Waits for the device once."""
    extremes = [torch.stack(frames.aminmax()).double() for frames in sets if len(frames)]
    if extremes and not torch.cat(extremes).abs().max() < _LARGEST:
        for index, frames in enumerate(sets):
            if not (sound := (frames.abs() < _LARGEST).all(1)).all():
                row = int(sound.byte().argmin())
                what = f"a number too large, past {_LARGEST:g}" if frames[row].isfinite().all() else "NaN or infinity"
                where = f"Frame {first_frame + row}" + f" of set {index}" * (len(sets) > 1)
                raise UserError(f"{where} holds {what}. Remove or mend such frames.")
