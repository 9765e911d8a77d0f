"""Settings of sweeps."""

from dataclasses import dataclass

from gpuspk.errors import UserError

MAX_TRIALS = 2_000_000
METRICS = ("auto", "identification_error", "detection")


@dataclass(frozen=True)
class SweepSettings:
    """Which trials a sweep runs, and which it calls the best."""

    trials: int = 10_000  # the first of them is the settings as they stand
    vary: tuple[str, ...] = ()  # each KEY, KEY:LOW:HIGH or KEY:LOW:HIGH:STEPS; none: all that the method decides with
    grid: bool = False  # every combination of evenly spaced values, in place of random draws
    metric: str = "auto"  # identification_error or detection; auto is detection where all positions are labelled
    folds: int = 5  # the most folds of the cross-validation
    cache: str | None = None  # the folder that keeps evidence, also for `identify`; null is a sweep's own `evidence/`

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= MAX_TRIALS:
            raise UserError(f"sweep.trials must lie between 1 and {MAX_TRIALS:,}, not {self.trials:,}.")
        if self.metric not in METRICS:
            raise UserError(f"sweep.metric={self.metric} is not a metric. Use {' or '.join(METRICS)}.")
        if not 2 <= self.folds <= 10:
            raise UserError("sweep.folds must lie between 2 and 10.")
