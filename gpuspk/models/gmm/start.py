"""Where EM starts: k-means++ seeds, refined on growing samples of the frames."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import torch
from torch import Tensor

from gpuspk.ops.mixture import statistics
from gpuspk.ops.mixture.start import ROUNDS, removal_costs, seed_means
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.mixture.update import blend, maximize, reseed
from gpuspk.settings.gmm import GmmSettings

STARTS = ("kmeans", "k-means++", "random_from_data", "random")  # scikit-learn's names
_STEPS = 40  # the most updates on parts of the sample; together they take about six passes over it
_PRIOR_FRAMES = 10.0  # the weight of the pooled variance at first, so that no component closes on a few frames
_MEMORY = 0.75  # in stepwise EM, how much the model so far counts beside a batch
_CHEAP = 0.05  # nats per dimension on an average component's frames: a component that is worth less is moved


def sample_size(components: int) -> int:
    """The most frames of a set that `start` looks at."""
    return max(1 << 14, min(256 * components, 1 << 19), 4 * components)


def start(
    sets: Sequence[Tensor],
    settings: GmmSettings,
    generator: torch.Generator,
    method: str = STARTS[0],
    means: Tensor | None = None,
) -> Mixtures:
    """A model for each set of frames, as a batch. With `means` (sets, components, dims), the rest is fitted."""
    sizes = [min(len(frames), sample_size(settings.components)) for frames in sets]
    order = sorted(range(len(sets)), key=sizes.__getitem__)
    found = []
    for _, group in groupby(order, lambda index: sizes[index].bit_length()):  # sets of like size go together
        members = list(group)
        places = torch.arange(sizes[members[-1]])
        draws = (torch.randperm(len(sets[index]), generator=generator)[places % sizes[index]] for index in members)
        sample = torch.stack([sets[index][draw] for index, draw in zip(members, draws, strict=True)])
        given = None if means is None else means[members]
        mixtures = _seeded(sample[:, : max(4096, 16 * settings.components)], settings, generator, method, given)
        found.append(
            (_refined(sample, mixtures, settings) if method == "kmeans" and means is None else mixtures).parameters
        )
    return Mixtures(*map(torch.cat, zip(*found, strict=True)))[torch.tensor(order).argsort()]


def stepwise(
    frames: Tensor, mixtures: Mixtures, settings: GmmSettings, updates: int, generator: torch.Generator
) -> Mixtures:
    """Stepwise EM (Cappé and Moulines, 2009) of one model, on random batches of frames (frames, dims) that double."""
    order, first = torch.randperm(len(frames), generator=generator).to(frames.device), 0
    for update in range(updates):
        size = int(max(4096, 32 * settings.components) * 2 ** (update / updates))
        batch = frames[order[torch.arange(first, first := first + size, device=frames.device) % len(frames)]]
        sums = statistics(batch[None], mixtures.guarded())
        # Each component remembers as many frames as any other, or the light ones would close on a few and starve.
        even = replace(mixtures, weights=torch.full_like(mixtures.weights, 1 / settings.components))
        moved = maximize(blend(sums, even, _MEMORY * size), settings.variance_floor, settings.added_variance)
        mixtures = replace(moved, weights=(sums.counts / size + _MEMORY * mixtures.weights) / (1 + _MEMORY))
    return mixtures


def _seeded(
    sample: Tensor, settings: GmmSettings, generator: torch.Generator, method: str, means: Tensor | None
) -> Mixtures:
    """Each seed with the frames nearest to it."""
    seeds, distortion = seed_means(sample, settings.components, generator)
    if means is not None:
        seeds = means
    elif method.startswith("random"):
        seeds = sample[:, : settings.components]
    spread = distortion / (2 * seeds.shape[-1]) + max(settings.added_variance, 1e-30)
    spread = spread.view(-1, 1, 1).expand_as(seeds)
    spheres = Mixtures(torch.full_like(spread[..., 0], 1 / settings.components), seeds.double(), spread)
    return _update(sample, spheres, settings, _PRIOR_FRAMES, 0.01)


def _refined(sample: Tensor, mixtures: Mixtures, settings: GmmSettings) -> Mixtures:
    """EM on parts of the sample, each larger than the last: many more updates for the work, and a better optimum."""
    count, (components, dims) = sample.shape[1], mixtures.means.shape[1:]
    least = min(count, max(2048, 8 * components))
    steps = min(_STEPS, 6 * count // least)
    first = 0
    for step in range(steps):
        progress = step / steps
        size = int(least * max(1, count / 4 / least) ** progress)
        part = sample[:, (torch.arange(first, first + size, device=sample.device)) % count]
        mixtures = _update(part, mixtures, settings, _PRIOR_FRAMES * (1 - progress), 0.5 if size < count else 0.0)
        if components > ROUNDS and progress < 0.7:  # fewer were seeded one by one, and are all in their place
            mixtures = reseed(mixtures, removal_costs(mixtures) < _CHEAP * dims / components)
        first += size
    return mixtures


def _update(frames: Tensor, mixtures: Mixtures, settings: GmmSettings, prior_frames: float, inertia: float) -> Mixtures:
    """One step of EM in which the model so far counts as `inertia` times these frames."""
    sums = blend(statistics(frames, mixtures.guarded()), mixtures, inertia * frames.shape[1])
    mixtures = maximize(sums, settings.variance_floor, settings.added_variance)
    pooled = mixtures.weights.unsqueeze(-2) @ mixtures.variances
    share = prior_frames / (sums.counts.unsqueeze(-1) + prior_frames)
    return replace(mixtures, variances=mixtures.variances.lerp(pooled, share))
