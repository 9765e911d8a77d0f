"""Score trials by the GMM-UBM likelihood ratio (Reynolds, Quatieri and Dunn, 2000)."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuspk.device import resolve_device, upload
from gpuspk.errors import UserError
from gpuspk.memory import shrinking
from gpuspk.models.gmm.file import load_mixture
from gpuspk.models.speaker.frames import GAIN, cepstra
from gpuspk.ops.mixture import component_scores
from gpuspk.ops.mixture.ragged import Ragged
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.ops.mixture.update import adapt
from gpuspk.ops.tiles import tile_rows
from gpuspk.pipelines.utterances import Progress, Utterance, stacks
from gpuspk.settings import Settings
from gpuspk.settings.mfcc import MfccSettings
from gpuspk.settings.voice import FEATURES

BEST = 5  # components of the UBM that are scored for each frame
MODEL_VALUES = 1 << 22  # of the adapted means that are held at once


def read_ubm(path: Path, settings: Settings) -> tuple[Mixtures, MfccSettings]:
    mixture, features, _ = load_mixture(path)
    if features is None:
        raise UserError(f"{path} does not say how its features are made from audio. Run `gpuspk train` on audio.")
    return mixture.to(resolve_device(settings.device)).guarded(), features


@shrinking
def speech_frames(
    utterances: Sequence[Utterance],
    owners: Sequence[int],
    features: MfccSettings,
    settings: Settings,
    progress: Progress,
) -> list[Tensor]:
    """The frames (frames, dims) of each name's speech. `owners` gives the name that each utterance belongs to."""
    parts: list[list[Tensor]] = [[] for _ in range(owners[-1] + 1)]
    for batch in stacks(utterances, settings, progress):
        for numbers, waves, speech in batch:
            frames = cepstra(waves if features == FEATURES else waves / GAIN, features).flatten(0, 1)
            frames = frames[upload(speech.flatten().nonzero()[:, 0], frames.device)]
            for number, own in zip(numbers, frames.split(speech.sum(1).tolist()), strict=True):
                parts[owners[number]].append(own)
    return [*map(torch.cat, parts)]


@shrinking
def likelihood_ratios(
    ubm: Mixtures, sets: Sequence[Tensor], enrolments: Tensor, tests: Tensor, relevance: float
) -> Tensor:
    """For each trial, the mean over the test's frames of log p(x | model) - log p(x | UBM).

    The model is the UBM with its means adapted to the enrolment. Both sums run over the UBM's `BEST` components for x.

    Args:
        sets: frames (frames, dims).
        enrolments, tests: (trials) on the CPU, places in `sets`.
    """
    device, (components, _) = ubm.means.device, ubm.means.shape
    (heard, tests), (known, enrolments) = (side.unique(return_inverse=True) for side in (tests, enrolments))
    lengths = torch.tensor([len(sets[index]) for index in heard.tolist()])
    frames = torch.cat([sets[index] for index in heard.tolist()])
    shares, best = _best_components(frames, ubm)
    frames, firsts = pad(frames, (0, 1), value=1.0), lengths.cumsum(0) - lengths

    scores, order = frames.new_zeros(len(tests), dtype=torch.float64), enrolments.argsort(stable=True)
    together, rows = max(1, MODEL_VALUES // ubm.means.numel()), tile_rows(best.shape[1] * frames.shape[1], device)
    groups = order.split((enrolments // together).bincount().tolist())
    for models, group in zip(known.split(together), groups, strict=True):
        table = _gains(ubm, [sets[index] for index in models.tolist()], relevance)
        ends = lengths[tests[group]].cumsum(0)
        offsets, bases = firsts[tests[group]] + lengths[tests[group]] - ends, enrolments[group] % together * components
        total, (group, ends, offsets, bases) = int(ends[-1]), (upload(t, device) for t in (group, ends, offsets, bases))
        for first in range(0, total, rows):  # over the frames of all trials in a row
            places = torch.arange(first, min(first + rows, total), device=device)
            trials = torch.searchsorted(ends, places, right=True)
            places += offsets[trials]
            chosen = table.index_select(0, (best[places] + bases[trials, None]).flatten())
            gains = chosen.view(len(places), -1, table.shape[1]).mul_(frames.index_select(0, places)[:, None]).sum(2)
            scores.index_add_(0, group[trials], gains.add_(shares[places]).logsumexp(1).double())
    return scores / upload(lengths[tests], device)


def _best_components(frames: Tensor, ubm: Mixtures) -> tuple[Tensor, Tensor]:
    """(frames, BEST): their log-posteriors among themselves, and which they are."""
    tiles = frames.split(tile_rows(len(ubm.weights), frames.device))
    found = [component_scores(tile, ubm).topk(min(BEST, len(ubm.weights)), sorted=False) for tile in tiles]
    scores, best = (torch.cat(part) for part in zip(*found, strict=True))
    return scores.log_softmax(1), best


def _gains(ubm: Mixtures, sets: Sequence[Tensor], relevance: float) -> Tensor:
    """(sets · components, dims + 1): its product with [x, 1] is what adaptation adds to a component's log-density."""
    means = adapt(ubm, Ragged(sets, len(ubm.weights)).statistics(ubm), relevance).means
    slopes = (means - ubm.means) / ubm.variances
    return torch.cat([slopes, (slopes * (means + ubm.means)).sum(-1, keepdim=True) / -2], -1).flatten(0, 1).float()
