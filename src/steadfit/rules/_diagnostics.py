"""Whether a model's lines are explanations, and where each of them applies."""

import numpy as np
from scipy.stats import rankdata

from steadfit._core.types import Floats, Ints, Mask
from steadfit.rules._rule_set import STEP_SIZE, RuleSet, apply_lines

_ROWS = 4_000


def stability_and_fidelity(
    rules: RuleSet, features: Floats, movable: Mask, rng: np.random.Generator
) -> tuple[float, float]:
    """After a random step of 0.1 standard deviations in each numeric feature: the share of rows
    that keep their rule, and the rank correlation of their slopes' change with the model's.

    Ranks, because a few rows that jump at a border would swamp the rest.
    """
    if len(rules.lines) == 1 or not movable.any():
        return 1.0, 1.0
    before = features[rng.integers(len(features), size=_ROWS)]
    after = before + STEP_SIZE * rng.standard_normal(before.shape) * movable
    old, new = rules.route(before), rules.route(after)
    start = apply_lines(rules.lines, before, old)
    claimed = apply_lines(rules.lines, after, old) - start
    real = apply_lines(rules.lines, after, new) - start
    if np.ptp(claimed) == 0 or np.ptp(real) == 0:
        return float(np.mean(old == new)), float(np.array_equal(claimed, real))
    return float(np.mean(old == new)), float(np.corrcoef(rankdata(claimed), rankdata(real))[0, 1])


def errors_by_rule(
    misses: Floats, weights: Floats, routes: Ints, n_rules: int
) -> tuple[Floats, float]:
    """Root-mean-square error for each rule and for all, over the rows whose miss is known."""
    known = np.isfinite(misses)
    mass = np.bincount(routes[known], weights[known], n_rules)
    squares = np.bincount(routes[known], (weights * misses**2)[known], n_rules)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt(squares / mass), float(np.sqrt(squares.sum() / mass.sum()))


def usual_ranges(features: Floats, routes: Ints, n_rules: int) -> Floats:
    """The 10% and 90% points of each feature among each rule's rows: rules × features × 2."""
    ranges = np.full((n_rules, features.shape[1], 2), np.nan)
    for rule in np.unique(routes):
        ranges[rule] = np.quantile(features[routes == rule], [0.1, 0.9], axis=0).T
    return ranges
