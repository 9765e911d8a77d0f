"""Settings of mixture training."""

from dataclasses import dataclass

from gpuspk.errors import UserError
from gpuspk.limits import COMPONENTS


@dataclass(frozen=True)
class GmmSettings:
    """How mixtures are trained."""

    components: int = 256  # Gaussians per model
    iterations: int = 20  # the most passes of EM over all frames
    tolerance: float = 1e-3  # EM stops once the mean log-likelihood per frame moves by less
    variance_floor: float = 0.01  # the least variance, as a share of that of all frames
    added_variance: float = 1e-6  # added to every variance, so that a constant feature has one
    stepwise: bool = True  # `train` on a large corpus: all but the last three iterations see batches of it

    def __post_init__(self) -> None:
        if not 1 <= self.components <= COMPONENTS:
            raise UserError(f"gmm.components must lie between 1 and {COMPONENTS}, not {self.components}.")
        if not all(0 <= value < float("inf") for value in (self.iterations, self.tolerance, self.added_variance)):
            raise UserError("gmm.iterations, gmm.tolerance and gmm.added_variance must be finite, and 0 or more.")
        if not 0 <= self.variance_floor <= 1:
            raise UserError(f"gmm.variance_floor must lie between 0 and 1, not {self.variance_floor}.")
