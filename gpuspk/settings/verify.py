"""Settings of speaker verification."""

import math
from dataclasses import dataclass

from gpuspk.errors import UserError


@dataclass(frozen=True)
class VerifySettings:
    """How `gpuspk verify` scores and measures."""

    p_target: float = 0.01  # the prior of a target trial in minDCF
    relevance: float = 16.0  # with --ubm: frames at which MAP adaptation trusts a component's data as much as the UBM

    def __post_init__(self) -> None:
        if not 0 < self.p_target < 1:
            raise UserError(f"verify.p_target={self.p_target} must lie between 0 and 1.")
        if not 0 < self.relevance < math.inf:
            raise UserError(f"verify.relevance={self.relevance} must be finite, and above 0.")
