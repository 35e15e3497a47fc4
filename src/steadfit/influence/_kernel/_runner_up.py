"""The best set other than the optimum."""

from typing import NamedTuple

import numpy as np

from steadfit._core.types import Ints
from steadfit.influence._kernel._dinkelbach import Selection
from steadfit.influence._kernel._terms import Terms

_BLOCK = 1 << 16


class RunnerUp(NamedTuple):
    rows: Ints
    gap: float
    """The optimal ratio less this set's."""


def find_runner_up(terms: Terms, best: Selection) -> RunnerUp:
    """Dinkelbach's iteration over the sets that are one swap from the optimum.

    At the runner-up's ratio only the optimum has W − ηG > 0, so it holds the top k scores
    there, and the next best set swaps the k-th score for the one after it.
    """
    w, c = terms.take(best.rows)
    eta, gap, swap = best.ratio, np.inf, (0, 0)
    while True:
        leaving = best.rows.size - 1 - int((w + eta * c)[::-1].argmin())
        entering = _best_outsider(terms, best.rows, eta)
        (w_in,), (c_in,) = terms.take(np.array([entering]))
        # Formed from the two rows alone: the difference of two ratios would lose a small gap.
        lost = (w[leaving] + best.ratio * c[leaving]) - (w_in + best.ratio * c_in)
        new_gap = float(lost / (best.denominator + (c[leaving] - c_in)))
        if not new_gap < gap:
            rows = best.rows.copy()
            rows[swap[0]] = swap[1]
            return RunnerUp(np.sort(rows), max(gap, 0.0))
        eta, gap, swap = best.ratio - new_gap, new_gap, (leaving, entering)


def _best_outsider(terms: Terms, members: Ints, eta: float) -> int:
    best_row, best_score = 0, -np.inf
    for begin in range(0, terms.n_rows, _BLOCK):
        w, c = terms.take(slice(begin, begin + _BLOCK))
        scores = w + eta * c
        first, last = np.searchsorted(members, (begin, begin + _BLOCK))
        scores[members[first:last] - begin] = -np.inf
        row = int(scores.argmax())
        if scores[row] > best_score:
            best_row, best_score = begin + row, scores[row]
    return best_row
