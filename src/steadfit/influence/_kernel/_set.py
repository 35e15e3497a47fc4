"""The most influential set of one size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.types import Ints
from steadfit.influence._kernel._arguments import Direction, as_real
from steadfit.influence._kernel._problem import build_problem
from steadfit.influence._kernel._refine import set_change
from steadfit.influence._kernel._runner_up import find_runner_up
from steadfit.influence._kernel._solve import solve

# Every ratio lies far inside this range in the solver's units, and η·c stays finite within it.
_LARGEST_START = 1e150


@dataclass(frozen=True, eq=False)
class InfluentialSet:
    """The k rows whose removal moves a slope furthest in one direction."""

    rows: Ints
    """Ascending 0-based positions."""
    change: float
    """The estimate without these rows, less the estimate with them."""
    estimate: float
    """The estimate on all rows."""
    direction: Direction
    n_steps: int
    """Steps of Dinkelbach's iteration, the last of which confirms the optimum."""
    n_tied: int
    """Rows left out that could replace a chosen row at no loss. Lower positions are chosen."""
    gap: float | None = None
    """How much less the next best set moves the estimate; None unless asked for."""
    runner_up_rows: Ints | None = None
    """The next best set; None unless asked for."""

    @property
    def estimate_after(self) -> float:
        """The estimate without these rows."""
        return self.estimate + self.change


def most_influential_set(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    direction: Direction = "decrease",
    *,
    weights: ArrayLike | None = None,
    ridge: float = 0.0,
    runner_up: bool = False,
    start: float = 0.0,
) -> InfluentialSet:
    """Find, exactly, the k rows whose removal most lowers or raises β̂ = Σxy / (Σx² + ridge).

    Removing S lowers β̂ by Σ_S x(y − β̂x) / (Σx² + ridge − Σ_S x²).

    Args:
        x, y: The regressor and the outcome, with the controls already partialled out of both.
            No intercept is added, and the controls are not refitted after the removal.
        k: The number of rows to remove.
        direction: "decrease" or "increase".
        weights: Analytic weights, which multiply every term of the sums.
        ridge: A penalty that keeps the slope defined when k rows can hold all the variation in x.
        runner_up: Also find the next best set and the gap to it.
        start: A guess at how far the estimate moves in `direction`. It does not affect the answer.

    Raises:
        InputError: If an argument is unusable. For too large a k, it names the largest valid one.
    """
    start = as_real(start, "start")
    problem = build_problem(x, y, k, direction, weights, ridge, size_name="k")
    with np.errstate(over="ignore"):
        start = float(np.ldexp(start, -problem.exponent))
    start = min(max(start, -_LARGEST_START), _LARGEST_START)
    best = solve(problem.terms, problem.total, problem.k, start)
    second = find_runner_up(problem.terms, best) if runner_up else None
    return InfluentialSet(
        rows=best.rows,
        change=set_change(problem, best),
        estimate=problem.estimate,
        direction=direction,
        n_steps=best.n_steps,
        n_tied=best.n_tied,
        gap=None if second is None else float(np.ldexp(second.gap, problem.exponent)),
        runner_up_rows=None if second is None else second.rows,
    )
