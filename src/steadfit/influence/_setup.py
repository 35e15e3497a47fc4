"""From a design to a fitted model, with a named cause when the term is not identified."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.effects import without_singletons
from steadfit._core.errors import IdentificationError
from steadfit._core.least_squares import Projection
from steadfit._core.types import Floats
from steadfit.influence._models.fit import Fit, Model
from steadfit.influence._models.linear import LeastSquares
from steadfit.influence._models.problem import Problem
from steadfit.influence._quantity import Quantity, coefficient_columns, reparametrise
from steadfit.tables._design import Design

_FEW_CLUSTERS = 20


@dataclass(frozen=True)
class Setup:
    """A model fitted on all usable rows, and how its arrays relate to the user's table."""

    design: Design
    quantity: Quantity
    model: Model
    fit: Fit
    estimator: str
    dropped_columns: tuple[str, ...]


def set_up(design: Design, quantity: Quantity, vcov: str) -> Setup:
    everyone = np.ones(len(design.outcome), dtype=bool)
    counted = without_singletons([effect.codes for effect in design.effects], everyone)
    design = design.without(~counted, "alone in a level of a fixed effect")
    problem, control_names = _arrange(design, quantity, vcov)
    model = LeastSquares(problem)
    try:
        fit = model.fit(np.ones(problem.n_rows, dtype=bool))
    except IdentificationError as error:
        cause = _why_unidentified(problem, control_names) or error
        raise IdentificationError(f"Cannot estimate `{quantity.name}`: {cause}") from None
    redundant = np.compress(~fit.linear.projection.independent, control_names)
    estimator = "least squares" if design.weights is None else "weighted least squares"
    return Setup(design, quantity, model, fit, estimator, tuple(map(str, redundant)))


def doubts(setup: Setup) -> list[str]:
    """Sentences on the assumptions that look doubtful for this fit."""
    found = []
    estimate, linear = setup.fit.estimate, setup.fit.linear
    if estimate.n_clusters is not None and estimate.n_clusters < _FEW_CLUSTERS:
        found.append(
            f"There are only {estimate.n_clusters} clusters, so the standard errors, and the "
            "findings on significance, are unreliable."
        )
    if estimate.std_error == 0 and linear.residuals.any():
        found.append("The standard error is zero: the model has a coefficient for every cluster.")
    return found


def _arrange(design: Design, quantity: Quantity, vcov: str) -> tuple[Problem, list[str]]:
    columns = coefficient_columns(design)
    pivot, values = reparametrise(columns, quantity)
    constant = np.array([column[0] != 0 and np.ptp(column) == 0 for column in values])
    constant[pivot] = False
    is_control = np.arange(len(values)) != pivot
    has_intercept = bool(constant.any()) and not design.effects
    if has_intercept:
        is_control[np.argmax(constant)] = False
    problem = Problem(
        y=design.outcome,
        x=values[pivot],
        controls=values[is_control],
        weights=np.ones(len(design.outcome)) if design.weights is None else design.weights,
        has_intercept=has_intercept,
        effects=tuple(effect.codes for effect in design.effects),
        offset=design.offset,
        vcov=vcov,
        clusters=tuple(cluster.codes for cluster in design.clusters),
        units=design.units.codes if design.units else None,
    )
    return problem, list(np.compress(is_control, columns.names))


def _why_unidentified(problem: Problem, control_names: list[str]) -> str | None:
    if problem.n_rows <= len(problem.controls) + 1 + problem.has_intercept:
        return (
            f"{problem.n_rows:,} rows are too few for "
            f"{len(problem.controls) + 1 + problem.has_intercept:,} coefficients and their "
            "errors. Use fewer terms or more rows."
        )
    everyone = np.ones(problem.n_rows, dtype=bool)

    def explain_x(controls: Floats) -> bool:
        projection = Projection(controls, problem.absorbed, problem.weights, everyone)
        residual, floor = projection.partial_out(problem.x)
        return projection.norm(residual) <= floor

    if explain_x(problem.controls[:0]):
        if problem.effects:
            return "the fixed effects absorb it. Drop the effect within which it is constant."
        return "it has the same value in every row used. Check the column and the filter."
    if not explain_x(problem.controls):
        return None
    needed = np.ones(len(problem.controls), dtype=bool)
    for place in reversed(range(min(len(needed), 60))):
        needed[place] = False
        needed[place] = not explain_x(problem.controls[needed])
    names = ", ".join(f"`{name}`" for name in np.compress(needed, control_names)[:8])
    return f"it is collinear with {names}, so it is not identified. Drop one of them."
