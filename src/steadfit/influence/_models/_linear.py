"""Ordinary and weighted least squares."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.effects import is_direct
from steadfit._core.errors import IdentificationError
from steadfit._core.least_squares import Projection
from steadfit._core.types import Floats, Mask
from steadfit.influence._models._fit import Fit, Linearisation
from steadfit.influence._models._problem import Problem
from steadfit.influence._models._variance import with_standard_error

# Partialling leaves rounding of about this share of the floor under which a column is redundant.
_NOISE = 1e-3


@dataclass(frozen=True)
class LeastSquares:
    """Minimises Σ weight·(y − xβ − controls·γ − effects)²."""

    problem: Problem

    @property
    def refit_cost(self) -> float:
        return projection_cost(self.problem)

    @property
    def has_exact_updates(self) -> bool:
        return solves_directly(self.problem)

    def fit(self, keep: Mask) -> Fit:
        problem = self.problem
        value, linear = solve_weighted(problem, problem.y, problem.weights, keep)
        return with_standard_error(value, linear, problem)


def solve_weighted(
    problem: Problem, outcome: Floats, weights: Floats, keep: Mask
) -> tuple[float, Linearisation]:
    """The coefficient of `problem.x`, by partialling everything else out of both sides."""
    projection = Projection(problem.controls, problem.absorbed, weights, keep)
    x = identified_part(problem.x, projection)
    y, y_floor = projection.partial_out(outcome)
    x_norm = projection.norm(x)
    value = snap_to_zero(float((projection.weights * x) @ y) / x_norm**2, x_norm, y_floor)
    residuals = y - value * x
    if projection.norm(residuals) <= _NOISE * y_floor:
        residuals = residuals * ~keep
    root_weights = np.sqrt(weights)
    x, residuals = x * root_weights, residuals * root_weights
    loading = x / x_norm**2
    return value, Linearisation(
        keep=keep,
        projection=projection,
        root_weights=root_weights,
        x=x,
        loading=loading,
        residuals=residuals,
        pull=loading * residuals,
        n_columns=len(projection.basis) + 1,
    )


def identified_part(x: Floats, projection: Projection) -> Floats:
    """What the controls leave of `x`, which must be more than rounding."""
    residual, floor = projection.partial_out(x)
    if projection.norm(residual) <= floor:
        raise IdentificationError("it does not vary once the other terms are held fixed.")
    return residual


def snap_to_zero(value: float, x_norm: float, y_floor: float) -> float:
    """Rounding must not give a sign to an estimate that is exactly zero."""
    return value if abs(value) * x_norm > _NOISE * y_floor else 0.0


def solves_directly(problem: Problem) -> bool:
    return is_direct(*_level_counts(problem), problem.n_rows)


def projection_cost(problem: Problem) -> float:
    """Rough seconds for one least-squares refit and its per-row changes."""
    width = len(problem.controls)
    groups, levels = _level_counts(problem)
    per_row = (8 + width) * (1 + len(problem.effects)) + width**2 / 50
    if solves_directly(problem):
        return (
            5e-4
            + 5e-5 * width
            + 1e-8 * problem.n_rows * per_row
            + 1e-10 * ((groups + levels) * levels**2)
        )
    return 1e-7 * problem.n_rows * per_row


def _level_counts(problem: Problem) -> tuple[int, int]:
    """Levels of the largest effect, and of all the others together."""
    counts = sorted(int(codes.max()) + 1 for codes in problem.effects)
    return sum(counts[-1:]), sum(counts[:-1])
