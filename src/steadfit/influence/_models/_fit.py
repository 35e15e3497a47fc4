"""One refit, and what it predicts about the next row to leave or return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from steadfit._core.least_squares import Projection
from steadfit._core.types import Floats, Mask
from steadfit.influence._models._problem import Problem

# Below this, one minus a leverage is rounding: the row alone determines a coefficient.
PIVOT_FLOOR = 1e-9


@dataclass(frozen=True)
class Estimate:
    """The figures of a refit, without its arrays."""

    value: float
    std_error: float
    df: float
    n_obs: int
    n_clusters: int | None
    is_one_way_fallback: bool = False
    """Whether a negative two-way variance gave way to the larger one-way variance."""

    def critical_value(self, alpha: float) -> float:
        return -float(special.stdtrit(self.df, alpha / 2))

    def p_value(self, null: float = 0.0) -> float:
        if self.std_error == 0:
            return float("nan") if self.value == null else 0.0
        return 2 * float(special.stdtr(self.df, -abs(self.value - null) / self.std_error))

    def interval(self, alpha: float) -> tuple[float, float]:
        reach = self.critical_value(alpha) * self.std_error
        return self.value - reach, self.value + reach


@dataclass(frozen=True, eq=False, kw_only=True)
class Linearisation:
    """A fit as a weighted linear estimator. Vectors are scaled by √weight and cover all rows.

    The estimate is Σ loading·outcome over the rows kept. For least squares, `loading` is
    x̃ / Σx̃², so `pull` and `load` are the kernel's w and c, both over T.
    """

    keep: Mask
    projection: Projection
    root_weights: Floats
    x: Floats
    """The regressor with the controls partialled out."""
    loading: Floats
    residuals: Floats
    pull: Floats
    """To first order, how far each row raises the estimate."""
    n_columns: int
    """Coefficients besides the absorbed effects and intercept."""
    dispersion: float | None = None
    """The error variance, where the model fixes it."""
    means: Floats | None = None
    """The fitted outcomes, where the model has a link function."""

    @cached_property
    def load(self) -> Floats:
        return self.loading * self.x

    @cached_property
    def control_leverage(self) -> Floats:
        return self.root_weights**2 * self.projection.hat_diagonal()

    @cached_property
    def leverage(self) -> Floats:
        return self.control_leverage + self.load

    @cached_property
    def leaving(self) -> Floats:
        """1 for a row that a toggle would remove, and −1 for one that it would bring back."""
        return np.where(self.keep, 1.0, -1.0)

    @cached_property
    def inflation(self) -> Floats:
        """1 / (1 ∓ leverage); 0 for a row that alone determines a coefficient."""
        room = 1 - self.leaving * self.leverage
        return 1 / np.where(np.abs(room) > PIVOT_FLOOR, room, np.inf)

    def control_hat_column(self, row: int) -> Floats:
        return self.root_weights * self.root_weights[row] * self.projection.hat_column(row)

    def control_hat_times(self, vector: Floats) -> Floats:
        unscaled = vector / self.root_weights
        return self.root_weights * (unscaled - self.projection.residualise(unscaled))


@dataclass(frozen=True, eq=False)
class Fit:
    estimate: Estimate
    linear: Linearisation

    def partialled(self) -> tuple[Floats, Floats]:
        """The regressor and the outcome with the controls taken out, not scaled by weight."""
        x = self.linear.x / self.linear.root_weights
        return x, self.linear.residuals / self.linear.root_weights + self.estimate.value * x


class Model(Protocol):
    """What the searches need of a model."""

    @property
    def problem(self) -> Problem: ...

    @property
    def refit_cost(self) -> float:
        """Rough seconds per refit, from sizes alone, so that budgets never depend on a clock."""

    @property
    def has_exact_updates(self) -> bool:
        """Whether rank-one updates of a linearisation give the refitted estimate exactly."""

    def fit(self, keep: Mask) -> Fit:
        """Refit on the rows kept. Raises IdentificationError if they do not determine the term."""
