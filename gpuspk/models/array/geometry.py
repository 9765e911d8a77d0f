"""Whether an array's description fits its sound, and what else would. All on the CPU, on an `Excerpt`.

Each pair of channels has a cross-correlation (GCC-PHAT) in each chunk. A layout of the microphones fits if, chunk by
chunk, one direction puts all pairs at their peaks.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from gpuspk.models.array.directions import METRES, STEEP
from gpuspk.ops.array.doa import BAND, Onsets, direction_grid, separation
from gpuspk.ops.array.spatial import group_frequencies
from gpuspk.ops.array.srp import STEP_METRES, pairs_of

FEWEST = 8  # chunks of talk; with fewer, nothing is said
SWING = 12.0  # dB by which two close microphones' levels part as the talker changes; an array's stay within a few
NO_SOUND = 1e-5  # of the power of the loudest channel
TWINS = 0.9999  # correlation of two channels that are one
SOUND, POOR = 0.93, 0.6  # a fit that needs no search; one that is of no use
BETTER, SAME = 0.04, 0.01  # by which another layout must fit better; within which two fit alike
TIGHT = 0.22  # `separation` within which talk is right at a person
MOST, HARDLY = 0.8, 0.15  # shares of the talk
HEAD_METRES = 1.5  # below which all talk cannot be steeply above, unless the array is smaller than described
CHANCE = 0.3  # how many orders may be expected to put the talk on the people by luck

Order = tuple[int, ...]  # for each channel, which of the described microphones it is


@dataclass(frozen=True)
class Verdict:
    """What to make of one array. Rows count its channels as they were given."""

    rows: list[int]  # the channels to use; none if they are no array
    microphones: Tensor  # where those are
    findings: tuple[str, ...] = ()  # what was wrong, and what was done
    misplaced: bool = False  # it is an array, but does not lie among the people as described
    explained: float = 1.0  # the share of the talk that comes from where someone is


class _Correlations:
    def __init__(self, onsets: Onsets, microphones: Tensor) -> None:
        phases = onsets.vectors.sgn()
        cross = (phases * onsets.weights[:, :, None].square()) @ phases.mH
        self._pairs = pairs = pairs_of(2 * microphones, group_frequencies(microphones.device)[BAND])
        spectra = torch.view_as_real(cross[..., pairs.first, pairs.second]).permute(1, 3, 2, 0).flatten(0, 1)
        self._table = (pairs.to_lags @ spectra.flatten(1)).unflatten(1, spectra.shape[1:])  # (lags, pairs, chunks)
        self._peaks = self._table.amax(0).sum(0)
        self._grid = direction_grid(microphones)

    def fit(self, microphones: Tensor) -> tuple[float, Tensor]:
        """The share of the peaks that this layout reaches, and each chunk's direction under it (chunks, 3)."""
        lags, count, _ = self._table.shape
        paths = torch.cdist(METRES * self._grid, microphones - microphones.mean(0)) / STEP_METRES
        lag = (paths[:, self._pairs.first] - paths[:, self._pairs.second] + lags / 2).long().clamp_(0, lags - 1)
        best = embedding_bag(lag * count + torch.arange(count), self._table.flatten(0, 1), mode="sum").max(0)
        return float(best.values.sum() / self._peaks.sum().clamp_min(1e-9)), self._grid[best.indices]


@dataclass(frozen=True)
class People:
    """Where the meeting puts them in each chunk."""

    places: Tensor  # (chunks, people, 2), NaN while absent
    reach: float  # metres by which that may be off

    def explain(self, directions: Tensor, microphones: Tensor) -> tuple[float, float, float]:
        """The share of talk from within anyone's reach; from right at someone; and the chance of that being luck."""
        offsets = torch.nn.functional.pad(self.places - microphones.mean(0)[:2], (0, 1))
        judged = offsets[..., 0].isfinite().any(1) & (directions[:, 2] < STEEP)
        if judged.sum() < FEWEST:
            return 1.0, 0.0, 1.0
        offsets, level = offsets[judged], normalize(directions[judged] * torch.tensor([1, 1, 0]))
        angles = torch.arange(72) * (math.pi / 36)
        anywhere = torch.stack([angles.cos(), angles.sin(), 0 * angles], 1).expand(len(level), -1, -1)
        apart = separation(torch.cat([level[:, None], anywhere], 1), normalize(offsets, dim=2), microphones)
        apart = apart.nan_to_num(math.inf)
        within = (apart[:, 0] < TIGHT + self.reach / offsets.norm(dim=2)).any(1)
        nearest = apart.min(2)
        right = (nearest.values < TIGHT).float()
        talkers = (nearest.indices[:, 0][right[:, 0] > 0].bincount(minlength=1) > 1).sum()
        return float(within.float().mean()), float(right[:, 0].mean()), float(right[:, 1:].mean() ** talkers)


def judge(onsets: Onsets, levels: Tensor, microphones: Tensor, channels: list[int], people: People | None) -> Verdict:
    """`levels` (chunks, mics) are powers, and `channels` are the numbers by which the findings call them."""
    rows = [*range(len(microphones))]
    sound, useless = Verdict(rows, microphones), Verdict([], microphones[:0])
    if levels.any(1).sum() < FEWEST:
        return sound
    if (levels.sum(0) > NO_SOUND * levels.sum(0).max()).sum() < 2:
        return replace(useless, findings=("only one of its channels has any sound",))
    if _swing(levels[levels.any(1)]) > SWING:
        cause = "which channel is loudest changes with the talker, as with close microphones and not in an array"
        return replace(useless, findings=(cause,))
    if onsets.weights.any((1, 2)).sum() < levels.any(1).sum() / 2:
        return replace(useless, findings=("fewer than two of its channels hear the same sound",))

    def among(rows: list[int]) -> _Correlations:
        return _Correlations(onsets._replace(vectors=onsets.vectors[:, :, rows]), microphones[rows])

    def merit(rows: list[int]) -> float:
        fit, directions = among(rows).fit(microphones[rows])
        return fit + (people.explain(directions, microphones[rows])[1] if people else 0)

    findings = []
    for first, second in _twins(onsets):
        if {first, second} <= {*rows}:
            if len(rows) == 2:
                return replace(useless, findings=("its channels are all copies of one",))
            without = {row: [other for other in rows if other != row] for row in (first, second)}
            copy = first if merit(without[first]) > merit(without[second]) + SAME else second
            twins, rows = f"channels {channels[first]} and {channels[second]} (from 0)", without[copy]
            findings.append(f"{twins} are copies of one microphone, so {channels[copy]} was left out")
    verdict = _arranged(among(rows), microphones[rows], [channels[row] for row in rows], people)
    return replace(verdict, rows=[rows[row] for row in verdict.rows], findings=(*findings, *verdict.findings))


def _swing(levels: Tensor) -> float:
    decibels = 10 * (levels + 1e-6 * levels.amax(1, keepdim=True)).log10()
    first, second = torch.triu_indices(levels.shape[1], levels.shape[1], 1)
    return float((decibels[:, first] - decibels[:, second]).quantile(torch.tensor([0.1, 0.9]), 0).diff(dim=0).median())


def _twins(onsets: Onsets) -> list[list[int]]:
    vectors = normalize(onsets.vectors.movedim(2, 0).flatten(1).to(torch.complex128))
    return ((vectors @ vectors.mH).abs() > TWINS).triu(1).nonzero().tolist()


def _arranged(correlations: _Correlations, microphones: Tensor, channels: list[int], people: People | None) -> Verdict:
    """The order of the channels that fits the array's shape and, of its symmetries, the one that fits the people."""
    given = tuple(range(len(microphones)))
    fits: dict[Order, tuple[float, Tensor]] = {}

    def fit(order: Order) -> float:
        if order not in fits:
            fits[order] = correlations.fit(microphones[[*order]])
        return fits[order][0]

    def shares(order: Order) -> tuple[float, float, float]:
        return people.explain(fits[order][1], microphones) if people else (1.0, 0.0, 1.0)

    def settled(order: Order, *findings: str, misplaced: bool = False) -> Verdict:
        if moved := [row for row in given if order[row] != row]:
            wrong, right = (", ".join(str(channels[own[row]]) for row in moved) for own in (given, order))
            findings = f"channels {wrong} (from 0) sound like microphones {right}, and were taken as those", *findings
        return Verdict([*given], microphones[[*order]], findings, misplaced, shares(order)[0])

    best = given
    while fit(given) < SOUND and fit(step := max(_swaps(best), key=fit)) > fit(best) + SAME / 2:
        best = step
    if correlations.fit(wider := 2 * microphones - microphones.mean(0))[0] > max(fit(best) + 2 * BETTER, MOST):
        return Verdict([*given], wider, ("it sounds twice as wide as described, and was taken to be so",))
    steep = (fits[given][1][:, 2] > STEEP).float().mean() > MOST and microphones[:, 2].max() < HEAD_METRES
    if steep and correlations.fit(narrower := (microphones + microphones.mean(0)) / 2)[0] > max(
        fit(best) - BETTER, MOST
    ):
        return Verdict([*given], narrower, ("it sounds half as wide as described, and was taken to be so",))
    if fit(best) < POOR or (best != given and fit(given) < POOR < fit(best) < MOST):
        cause = "the delays between its channels fit no direction. Check `microphones`, and that one clock drives all"
        return Verdict([], microphones[:0], (cause,))
    if fit(best) < fit(given) + BETTER or 1 - fit(best) > (1 - fit(given)) / 2:
        best = given
    if best == given and shares(given)[0] >= MOST:
        return settled(given)

    slips = [given, *_turns(given), *_swaps(given)]  # what one mistake can do
    orders = [order for order in dict.fromkeys([*slips, best, *_turns(best)]) if fit(order) > fit(best) - SAME]
    right = [order for order in orders if shares(order)[1] >= MOST and len(orders) * shares(order)[2] < CHANCE]
    right = right or [order for order in orders if best != given and shares(order)[0] >= MOST]
    right = [order for order in right if order in slips] or right
    if len(right) == 1 or (right and not people):
        return settled(right[0])
    best = given if best == given else orders[0]
    if right:
        return settled(best, "its channels seem rotated or mirrored, and several orders fit the people", misplaced=True)
    if best != given or shares(best)[0] < HARDLY:
        return settled(best, "the talk does not come from where people are said to be", misplaced=True)
    return settled(given)


def _swaps(order: Order) -> list[Order]:
    places = range(len(order))
    return [tuple(order[{a: b, b: a}.get(k, k)] for k in places) for a, b in combinations(places, 2)]


def _turns(order: Order) -> list[Order]:
    """With the microphones counted from another one, or the other way round."""
    return [tuple((step + way * k) % len(order) for k in order) for way in (1, -1) for step in range(len(order))]
