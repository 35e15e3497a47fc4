"""What an estimate of target shift returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import InputError
from steadfit._core.options import require_count
from steadfit._core.types import Floats
from steadfit.shift._mix import Mix, adjust_probabilities, weights_from
from steadfit.shift._plan import LabelPlan, Planner

Diagnosis = Literal["none", "target", "covariate", "mixed", "neither"]
WEIGHTINGS = ("target", "covariate")
# Below this, too many new rows lie beyond the training rows for weights to stand for them.
ENOUGH_OVERLAP = 0.9


@dataclass(frozen=True, kw_only=True)
class Correction:
    """A kernel model's error on the new rows, fitted without the weights and with them."""

    measure: Literal["RMSE", "error rate"]
    before: float
    after: float
    change_interval: tuple[float, float]
    """For after − before."""
    n_held_out: int
    is_measured: bool = False
    """On labelled new rows. Otherwise it is a forecast from weighted training rows."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CovariateShift:
    """Weights for a change in the features alone, with the outcome given the features as it was."""

    weights: Floats
    """One for each training row, averaging 1."""
    weight_bound: float
    effective_sample_size: float
    n_clipped: int
    overlap: float
    """The share of new rows that have training rows like them."""
    features: list[str]
    """Those that the simplest account of the change names, the clearest first."""
    correction: Correction | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelCheck:
    """What labelled new rows add. Its arrays hold the mean alone, or one entry a class."""

    n_labels: int
    margins_alone: Floats
    """Half the width of the usual t interval, which does without the predictions."""
    unlabelled_estimates: Floats
    """What target shift implies, and the weights follow."""
    target_p_value: float
    """For "the features given the outcome have not changed"."""
    covariate_p_value: float
    """For "the outcome given the features has not changed"."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShiftFacts:
    """The attributes of a `ShiftResult`, which `_view` puts into words and figures."""

    target: str
    outcome: Literal["classes", "continuous"]
    n_obs: int
    n_new: int
    weights: Floats
    """One for each training row, averaging 1. Use them as any estimator's `sample_weight`."""
    weight_bound: float
    """W, the largest weight. The shift costs about as much as dividing the rows by W."""
    effective_sample_size: float
    n_clipped: int
    classes: np.ndarray | None
    """Sorted. None for a continuous outcome, whose shares are of the ranges in `bin_edges`."""
    bin_edges: Floats | None
    old_proportions: Floats
    proportions: Floats
    intervals: Floats
    """For `proportions` in the rows at hand or, for ranges without labels, in their source."""
    old_mean: float | None
    mean: float | None
    mean_interval: tuple[float, float] | None
    """For the mean outcome of the new rows at hand."""
    alpha: float
    change_p_value: float
    """For "nothing has changed", in the outcome mix or otherwise."""
    assumption_p_value: float
    """For "only the outcome mix has changed"."""
    violating_features: list[str]
    violation: float
    """The difference in the features that no outcome weights close, in standard deviations."""
    violation_interval: tuple[float, float]
    is_testable: bool
    """False if outcome weights could match nearly any change in features as few as these."""
    diagnosis: Diagnosis
    """The simplest account of the new rows that no test refutes."""
    covariate: CovariateShift
    labels: LabelCheck | None
    label_plan: LabelPlan | None = None
    strength: float
    """How well the features predict the outcome out of fold, from 0 to 1."""
    is_identified: bool
    correction: Correction | None = None
    warnings: list[str]
    settings: Mapping[str, Any]
    _mix: Mix
    _outcomes: Floats
    _max_weight: float
    _planner: Planner

    @property
    def has_changed(self) -> bool:
        return self.change_p_value < self.alpha

    @property
    def assumption_holds(self) -> bool:
        """Whether the test found nothing against pure target shift, which is no proof of it."""
        return self.assumption_p_value >= self.alpha

    def weight_draws(self, n_draws: int = 30) -> Floats:
        """Plausible weight vectors, one a row, whose spread is the weights' uncertainty.

        There are at most 200.
        """
        require_count("n_draws", n_draws)
        curves = self._mix.curve_draws[:n_draws]
        draws = np.empty((len(curves), self.n_obs))
        for draw, curve in zip(draws, curves, strict=True):
            draw[:] = weights_from(curve, self._mix.grid, self._outcomes, self._max_weight)
        return draws

    def plan_labels(self, n_labels: int = 100, *, random_state: Any = 0) -> LabelPlan:
        """Draw new rows to label, beyond any that have a label, and forecast the precision."""
        return self._planner.plan(n_labels, random_state, [np.arange(self.n_new)])

    def adjust_probabilities(
        self, probabilities: ArrayLike, old: ArrayLike | None = None
    ) -> Floats:
        """Move probabilities to the mix of `weights`, from `old` or else the training shares."""
        if self.classes is None:
            raise InputError("Probabilities can be adjusted only for an outcome of classes.")
        before = self.old_proportions if old is None else old
        return adjust_probabilities(probabilities, before, self._mix.estimate)
