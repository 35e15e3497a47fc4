"""What a removal has to achieve, as a margin to be driven below zero."""

from dataclasses import dataclass
from typing import Literal

from steadfit._core.types import Floats
from steadfit.influence._models._fit import Estimate, Fit
from steadfit.influence._models._problem import Problem
from steadfit.influence._models._variance import estimate_changes, std_error_changes

Edge = Literal["estimate", "near", "far"]
_REACH = {"estimate": 0, "near": -1, "far": 1}


@dataclass(frozen=True)
class Goal:
    """Push the estimate, or one edge of its interval, from `side` of `null` to the other.

    The near edge crossing loses significance; the far edge crossing gains it, on the other side.
    """

    side: int
    edge: Edge = "estimate"
    alpha: float = 0.05
    null: float = 0.0

    def margin(self, estimate: Estimate) -> float:
        distance = self.side * (estimate.value - self.null)
        return distance + self._reach(estimate) * estimate.std_error

    def is_met(self, estimate: Estimate) -> bool:
        return self.margin(estimate) < 0 and self.admits(estimate)

    def admits(self, estimate: Estimate) -> bool:
        """Whether a refit can count towards this goal at all."""
        if self.edge == "far":
            return estimate.std_error > 0
        # Leaping to a significant opposite sign does not lose significance.
        return (
            self.edge == "estimate"
            or Goal(self.side, "far", self.alpha, self.null).margin(estimate) >= 0
        )

    def changes(self, fit: Fit, problem: Problem) -> Floats:
        """The predicted change in the margin if each unit alone left or returned."""
        changes = self.side * estimate_changes(fit, problem)
        if self.edge != "estimate":
            changes += self._reach(fit.estimate) * std_error_changes(fit, problem)
        return changes

    def _reach(self, estimate: Estimate) -> float:
        return _REACH[self.edge] and _REACH[self.edge] * estimate.critical_value(self.alpha)
