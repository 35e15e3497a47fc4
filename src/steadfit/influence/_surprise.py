"""Is the number of rows that flips the sign smaller than noise alone would explain?"""

from collections.abc import Callable

import numpy as np

from steadfit._core.types import Floats
from steadfit.influence._models._fit import Fit, Linearisation
from steadfit.influence._models._problem import Problem
from steadfit.influence._result import Surprise

_MAX_ROWS_TO_PROJECT = 5_000


def assess_surprise(
    problem: Problem, fit: Fit, null: float, alpha: float, effort: float, rng: np.random.Generator
) -> Surprise | None:
    """Rank the count for fixed residuals among its values under well-behaved errors.

    Simulated outcomes share the design, the estimate and the spread behind its standard error.
    The count for fixed residuals is exact and takes one sort, so both sides get the same measure.
    """
    linear, distance = fit.linear, fit.estimate.value - null
    if distance == 0 or fit.estimate.std_error == 0:
        return None

    def count(residuals: Floats) -> float:
        shares = problem.sum_by_unit(linear.loading * residuals / distance + linear.load)
        return _count_to_one(shares)

    def spread(residuals: Floats) -> float:
        if problem.vcov == "iid":
            return float(np.linalg.norm(residuals))
        return float(np.linalg.norm(problem.sum_by_unit(linear.loading * residuals)))

    draw, target = _error_source(problem, linear, rng), spread(linear.residuals)
    fewest = min(int(np.ceil(2 / alpha)), 2_000)
    n_simulations = int(max(min(effort * 2e6 / problem.n_rows, 400 * max(effort, 1)), fewest)) - 1
    counts = np.empty(n_simulations)
    for place in range(n_simulations):
        errors = draw()
        errors -= linear.x * (linear.loading @ errors)
        counts[place] = count(errors * (target / (spread(errors) or 1.0)))
    observed = count(linear.residuals)
    p_value = (1 + np.count_nonzero(counts <= observed * (1 + 1e-9))) / (1 + n_simulations)
    low, median, high = np.ceil(np.quantile(counts, [alpha, 0.5, 1 - alpha])).astype(int).tolist()
    return Surprise(
        observed=int(np.ceil(observed)),
        expected=median,
        usual_range=(low, high),
        p_value=float(p_value),
        is_surprising=bool(p_value <= alpha),
        n_simulations=n_simulations,
    )


def _count_to_one(shares: Floats) -> float:
    """How many of the largest shares add up to one. Counting the last in part breaks ties."""
    largest = -np.sort(-shares[shares > 0])
    sums = np.cumsum(largest)
    last = min(int(np.searchsorted(sums, 1.0)), len(sums) - 1)
    return last + min(1.0, 1 - float(sums[last] - 1) / float(largest[last]))


def _error_source(
    problem: Problem, linear: Linearisation, rng: np.random.Generator
) -> Callable[[], Floats]:
    """Well-behaved errors, scaled like the residuals: normal, unless the outcome cannot be."""
    residuals, root_weights = linear.residuals, linear.root_weights
    # Under instruments, errors share a part with the regressor; otherwise this part is zero.
    confounded = np.zeros(problem.n_rows)
    if problem.instruments:
        first_stage_errors = linear.x - linear.loading / (linear.loading @ linear.loading)
        size = first_stage_errors @ first_stage_errors
        confounded = first_stage_errors * (first_stage_errors @ residuals) / (size or 1.0)
    own = residuals - confounded
    low, high = problem.y.min(), problem.y.max()
    is_binary = problem.instruments is None and ((problem.y == low) | (problem.y == high)).all()
    means = problem.y - residuals / root_weights if linear.means is None else linear.means
    to_scale = root_weights if linear.means is None else problem.weights / root_weights
    chances = np.clip((means - low) / ((high - low) or 1.0), 0, 1)
    is_count = linear.means is not None and not is_binary and high < 1e12
    overdispersion = (
        max(float(np.mean(((problem.y - means) ** 2 - means) / means**2)), 1e-6) if is_count else 0
    )
    scales = _normal_scales(own, root_weights)
    room = np.sqrt(np.clip(1 - linear.control_leverage, 0, 1))

    def draw() -> Floats:
        if is_binary:
            errors = ((rng.random(problem.n_rows) < chances) - chances) * to_scale
        elif is_count and high > 1:
            rates = rng.gamma(1 / overdispersion, overdispersion * means)
            errors = (rng.poisson(rates) - means) * to_scale
        else:
            errors = rng.standard_normal(problem.n_rows) * scales
        if problem.n_rows <= _MAX_ROWS_TO_PROJECT:
            return errors - linear.control_hat_times(errors) + confounded
        return errors * room + confounded

    return draw


def _normal_scales(residuals: Floats, root_weights: Floats) -> Floats:
    """Weights may be precisions or sampling weights: take the reading that fits better."""
    options = [
        shape * np.std(residuals / shape) for shape in (np.ones_like(root_weights), root_weights)
    ]
    return min(options, key=lambda scales: np.log(np.maximum(scales, 1e-300)).sum())
