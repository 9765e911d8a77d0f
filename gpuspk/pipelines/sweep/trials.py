"""The trials of a sweep: values of decision settings, drawn at random or laid on a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.io.names import suggestion
from gpuspk.settings import DECISION_SIDE, Settings
from gpuspk.settings.sweep import MAX_TRIALS

WEIGHTS = "vote.weights"
SPLIT = "voice.split"  # of the clustering: each value needs evidence of its own, so that it takes few
SPLIT_RANGE, SPLIT_STEPS, MOST_SPLIT_STEPS = (-4.0, 4.0), 5, 25
PAPER_WEIGHTS = (1.0, *range(10, 1001, 10))  # what the array paper draws each weight from
DIGITS = 6  # decimals of a drawn value, so that it can be typed


class Axis(NamedTuple):
    key: str
    low: float
    high: float
    steps: int | None = None


@dataclass(frozen=True)
class Trials:
    """Values by setting, each (trials,) in float64. `vote.weights` is (trials, arrays), and NaN stands for null."""

    values: dict[str, Tensor]

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def __getitem__(self, rows: Tensor) -> "Trials":
        return Trials({key: column[rows] for key, column in self.values.items()})

    def column(self, key: str, settings: Settings) -> Tensor:
        """A number's value in every trial, whether or not it varies."""
        if key in self.values:
            return self.values[key]
        return torch.full((len(self),), _current(settings, key), dtype=torch.float64)

    def undone(self, trial: int) -> "Trials":
        """One trial with each subset of its settings put back to those of trial 0."""
        kept = torch.arange(2 ** len(self.values))
        return Trials({key: own[trial * (kept >> bit & 1)] for bit, (key, own) in enumerate(self.values.items())})

    def chosen(self, trial: int) -> dict[str, Any]:
        """One trial's values, as settings take them."""
        values: dict[str, Any] = {key: column[trial].tolist() for key, column in self.values.items()}
        if weights := values.get(WEIGHTS):
            values[WEIGHTS] = None if math.isnan(weights[0]) else tuple(weights)
        return values


def with_values(settings: Settings, values: dict[str, Any]) -> Settings:
    """The settings with some changed, each named as SECTION.NAME."""
    for key, value in values.items():
        section, name = key.split(".")
        settings = replace(settings, **{section: replace(getattr(settings, section), **{name: value})})
    return settings


def sweep_ranges(settings: Settings) -> dict[str, tuple[float, float]]:
    """Every number that a sweep can vary, and its usual range."""
    return {
        f"{section}.{field.name}": field.metadata["sweep"]
        for section in DECISION_SIDE
        for field in fields(getattr(settings, section))
        if "sweep" in field.metadata
    }


def make_trials(settings: Settings, keys: Sequence[str], arrays: int) -> Trials:
    """The settings as they stand, and then the trials that `settings.sweep` asks for.

    Args:
        keys: the settings that bear on the inputs at hand.
        arrays: how many weights `vote.weights` has.
    """
    sweep, generator = settings.sweep, torch.Generator().manual_seed(settings.seed)
    axes = [*{axis.key: axis for axis in (_axis(text, settings, keys) for text in sweep.vary or keys)}.values()]
    widths = [arrays if axis.key == WEIGHTS else 1 for axis in axes]
    if sweep.grid:
        columns = _grid(axes, widths, sweep.trials - 1)
    else:
        columns = [_draws(axis, (sweep.trials - 1, width), generator) for axis, width in zip(axes, widths, strict=True)]
    values = {}
    for axis, column in zip(axes, columns, strict=True):
        current = _current(settings, axis.key)
        first = column.new_tensor(math.nan if current is None else current).expand(1, column.shape[1])
        values[axis.key] = torch.cat([first, column.round(decimals=DIGITS)])
        if axis.key != WEIGHTS:
            values[axis.key] = values[axis.key][:, 0]
    if WEIGHTS in values:
        values[WEIGHTS][~values[WEIGHTS].any(1)] = math.nan  # all zero is no setting
        if not sweep.grid and len(axes) > 1:
            values[WEIGHTS][1::2] = math.nan  # the geometric weights meet as many penalties as the drawn ones
    return Trials(values)


def _current(settings: Settings, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(settings, section), name)


def _axis(text: str, settings: Settings, keys: Sequence[str]) -> Axis:
    key, *numbers = (part.strip() for part in text.split(":"))
    if key not in keys:
        raise UserError(f"sweep.vary: {key} is not what this method decides these inputs with. {suggestion(key, keys)}")
    if key == SPLIT:
        numbers = numbers or [*map(str, SPLIT_RANGE)]
        numbers += [str(SPLIT_STEPS)] * (len(numbers) == 2)
    if not numbers:
        return Axis(key, math.nan, math.nan) if key == WEIGHTS else Axis(key, *sweep_ranges(settings)[key])
    try:
        low, high, *steps = numbers
        axis = Axis(key, float(low), float(high), *map(int, steps))
    except (ValueError, TypeError):
        axis = Axis(key, math.nan, math.nan)
    if not (-1e9 <= axis.low <= axis.high <= 1e9 and (axis.steps is None or 1 <= axis.steps <= MAX_TRIALS)):
        raise UserError(
            f"sweep.vary: {text} is not a range. Write KEY:LOW:HIGH or KEY:LOW:HIGH:STEPS, the lower first."
        )
    if key == SPLIT and (axis.steps or 0) > MOST_SPLIT_STEPS:
        raise UserError(f"sweep.vary: each value of {key} is clustered anew. Give at most {MOST_SPLIT_STEPS} steps.")
    for end in (axis.low, axis.high):  # the settings refuse what is out of their range
        with_values(settings, {key: (end, axis.high) if key == WEIGHTS else end})
    return axis


def _levels(axis: Axis, steps: int) -> Tensor:
    low, high = (0.0, 1.0) if math.isnan(axis.low) else (axis.low, axis.high)
    return torch.linspace(low, high, axis.steps or steps, dtype=torch.float64)


def _draws(axis: Axis, shape: tuple[int, int], generator: torch.Generator) -> Tensor:
    if axis.steps or math.isnan(axis.low):
        levels = _levels(axis, 0) if axis.steps else torch.tensor(PAPER_WEIGHTS, dtype=torch.float64)
        return levels[torch.randint(len(levels), shape, generator=generator)]
    return torch.empty(shape, dtype=torch.float64).uniform_(axis.low, axis.high, generator=generator)


def _grid(axes: Sequence[Axis], widths: Sequence[int], trials: int) -> list[Tensor]:
    """Axes that state no steps share what the others leave of `trials`, and get at least two each."""
    dimensions = [axis for axis, width in zip(axes, widths, strict=True) for _ in range(width)]
    free, stated = sum(not axis.steps for axis in dimensions), math.prod(axis.steps or 1 for axis in dimensions)
    steps = max(2, int((trials / stated) ** (1 / max(free, 1)) + 1e-9))
    if (count := stated * steps**free) > MAX_TRIALS:
        raise UserError(
            f"The grid has {count:,} points, and the limit is {MAX_TRIALS:,}. Vary less, or in fewer steps."
        )
    points = torch.cartesian_prod(*(_levels(axis, steps) for axis in dimensions))
    return [*points.view(count, -1).split([*widths], 1)]
