"""Recompute a change from the rows that stay, when the removed ones hold nearly all of Σx².

W(S) and G(S) then cancel most of their digits, while sums over the remaining rows lose none.
"""

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.influence._kernel._dinkelbach import Selection
from steadfit.influence._kernel._moments import sums_without
from steadfit.influence._kernel._problem import RatioProblem

# The share of the total, left after a removal, below which cancellation is worth another pass.
_CANCELLING_SHARE = 1e-3


def set_change(problem: RatioProblem, best: Selection) -> float:
    """The change in the slope, in the user's units."""
    change = -problem.terms.sign * best.ratio
    if best.denominator < _CANCELLING_SHARE * problem.total:
        xx, xy = sums_without(problem.terms, best.rows)
        change = xy / (xx + problem.ridge) - problem.slope
    return float(np.ldexp(change, problem.exponent))


def path_changes(problem: RatioProblem, ratios: Floats, entries: Ints, exits: Ints) -> Floats:
    """The change at each size of a path, in the user's units."""
    changes = -problem.terms.sign * ratios
    moved, places = np.unique(np.r_[entries[:, 1], exits[:, 1]], return_inverse=True)
    xy, xx = problem.terms._replace(slope=0.0, sign=1.0).take(moved)
    if problem.total - xx.sum() < _CANCELLING_SHARE * problem.total:
        sizes = np.r_[entries[:, 0], exits[:, 0]]
        signs = np.repeat([1.0, -1.0], (len(entries), len(exits)))
        in_last = np.bincount(places, signs) > 0

        def kept(last: float, values: Floats) -> Floats:
            # From the largest set backwards, so that the extreme rows are added last.
            steps = np.bincount(sizes, signs * values[places])[:1:-1]
            return np.cumsum(np.r_[last, steps])[::-1]

        last_xx, last_xy = sums_without(problem.terms, moved[in_last])
        denominators = kept(last_xx + problem.ridge, xx)
        cancelling = denominators < _CANCELLING_SHARE * problem.total
        changes[cancelling] = (kept(last_xy, xy) / denominators - problem.slope)[cancelling]
    return np.ldexp(changes, problem.exponent)
