"""Exact minima for sign flips in the models where only the tails of a sorted list matter."""

import numpy as np

from steadfit._core.types import Floats, Mask
from steadfit.influence._models._problem import Problem
from steadfit.influence._proofs._certificate import Certificate
from steadfit.influence._search._goal import Goal

_METHOD = "sorting"
# Under the refit's own threshold for zero, so that no set that a refit accepts is ruled out.
_ZERO = 1e-14


def by_sorting(problem: Problem, goal: Goal) -> Certificate | None:
    """The exact minimum for least squares with no controls, or None if sorting cannot give it."""
    if len(problem.controls) or problem.effects:
        return None
    outcome = goal.side * (problem.y - goal.null * problem.x)
    if not problem.has_intercept:
        return _single_regressor(problem.sum_by_unit(problem.weights * problem.x * outcome))
    high = problem.x == problem.x.max()
    is_binary = (high | (problem.x == problem.x.min())).all()
    if is_binary and problem.units is None and np.ptp(problem.weights) == 0:
        return _two_arms(outcome - np.median(outcome), high)
    return None


def _single_regressor(products: Floats) -> Certificate:
    """The estimate has the sign of the sum of the products that stay."""
    order = np.argsort(products, kind="stable")
    staying = products[order].astype(np.longdouble)
    flipped = np.flatnonzero(np.cumsum(staying) < -_ZERO * np.cumsum(np.abs(staying)))
    if not len(flipped):
        return Certificate(len(products), _METHOD)
    witness = order[flipped[-1] + 1 :]
    return Certificate(max(len(witness), 1), _METHOD, witness)


def _two_arms(outcome: Floats, is_high: Mask) -> Certificate:
    """Take the largest outcomes from the high arm and the smallest from the low arm."""
    high, low = np.flatnonzero(is_high), np.flatnonzero(~is_high)
    high = high[np.argsort(-outcome[high], kind="stable")]
    low = low[np.argsort(outcome[low], kind="stable")]
    # The running maximum keeps the list sorted, and can only make a flip seem earlier.
    low_means = np.maximum.accumulate(_means_of_tails(outcome[low]))
    from_low = np.searchsorted(low_means, _means_of_tails(outcome[high]), side="right")
    sizes = np.where(from_low < len(low), np.arange(len(high)) + from_low, len(outcome))
    from_high = int(np.argmin(sizes))
    if sizes[from_high] == len(outcome):
        return Certificate(len(outcome), _METHOD)
    witness = np.concatenate([high[:from_high], low[: from_low[from_high]]])
    return Certificate(max(len(witness), 1), _METHOD, witness)


def _means_of_tails(values: Floats) -> Floats:
    """The mean of `values[m:]` for each m."""
    sums = np.cumsum(values[::-1].astype(np.longdouble))
    return (sums / np.arange(1, len(values) + 1))[::-1].astype(float)
