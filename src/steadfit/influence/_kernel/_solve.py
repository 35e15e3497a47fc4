"""The choice between the plain and the screened solver."""

import numpy as np

from steadfit._core.errors import InputError
from steadfit._core.types import Floats
from steadfit.influence._kernel._dinkelbach import Selection, iterate
from steadfit.influence._kernel._terms import Terms, is_large


def maximise_ratio(w: Floats, c: Floats, total: float, k: int, start: float = 0.0) -> Selection:
    """Maximise Σ_S w / (total − Σ_S c) over |S| = k.

    The caller ensures finite float64 terms, c ≥ 0 and k ≤ `largest_valid_k(c, total)`.
    `start` is a guess at the ratio: it changes the time taken, not the answer.
    """
    if w.shape != c.shape:
        raise InputError(f"w and c must have one value per row; got {w.shape} and {c.shape}.")
    if not 0 <= k <= w.size:
        raise InputError(f"k must be between 0 and the number of rows, {w.size:,}; got {k:,}.")
    if k == 0:
        return Selection(np.empty(0, dtype=np.intp), 0.0, total, 0.0, np.inf, 0, 0)
    terms = Terms(np.ascontiguousarray(w), np.ascontiguousarray(c))
    return solve(terms, float(total), int(k), float(start))


def solve(terms: Terms, total: float, k: int, start: float = 0.0) -> Selection:
    """`maximise_ratio` for any source of terms, and k ≥ 1."""
    if not is_large(terms.n_rows):
        return iterate(*terms.take(), total, k, start)
    from steadfit.influence._kernel._screened import solve_screened

    return solve_screened(terms, total, k, start)
