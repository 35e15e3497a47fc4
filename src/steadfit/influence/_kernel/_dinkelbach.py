"""Dinkelbach's iteration on arrays held in memory."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit._core.errors import IdentificationError
from steadfit._core.types import Floats, Ints

# Two ratios this near, relatively, differ only by the rounding of their sums.
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Selection:
    """The set S of a given size that maximises W(S) / G(S)."""

    rows: Ints
    """Ascending positions."""
    ratio: float
    denominator: float
    """G(S)."""
    eta: float
    """The η of the last step, which is `ratio` up to rounding."""
    cutoff: float
    """The k-th largest score w + ηc at that η."""
    n_tied: int
    """Rows outside S whose score equals the cutoff."""
    n_steps: int
    """Selections made, the last of which confirms the optimum."""


def kth_largest(values: Floats, k: int) -> float:
    """The k-th largest value, counting from 1."""
    position = values.size - k
    return float(np.partition(values, position)[position])


def top_rows(scores: Floats, k: int) -> tuple[Ints, float, int]:
    """The k best rows (ties to the lower position), their lowest score, and tied rows left out."""
    cutoff = kth_largest(scores, k)
    chosen = scores >= cutoff
    n_tied = int(np.count_nonzero(chosen)) - k
    if n_tied:
        first_left_out = np.flatnonzero(scores == cutoff)[-n_tied]
        chosen[first_left_out:] = scores[first_left_out:] > cutoff
    return chosen.nonzero()[0], cutoff, n_tied


def iterate(
    w: Floats, c: Floats, total: float, k: int, start: float = 0.0, offset: float = 0.0
) -> Selection:
    """Maximise (offset + Σ_S w) / (total − Σ_S c) over |S| = k ≥ 1.

    `offset` carries the rows that a screen has already placed in the set.
    """
    best: Selection | None = None
    eta, n_steps = start, 0
    while True:
        n_steps += 1
        scores = eta * c
        scores += w
        rows, cutoff, n_tied = top_rows(scores, k)
        denominator = total - float(c[rows].sum())
        if not denominator > 0:
            raise IdentificationError(
                "Removing this many rows can leave no variation in x. Use a smaller k, or a ridge."
            )
        ratio = (offset + float(w[rows].sum())) / denominator
        # Any rise continues the search: a tiny one can precede a large one when G is small.
        if best is not None and not ratio > eta:
            if ratio < eta - _ROUNDING * abs(eta):
                return replace(best, eta=eta, cutoff=cutoff, n_steps=n_steps)
            # The set selected at the optimum itself, so ties do not depend on the start.
            return Selection(rows, ratio, denominator, eta, cutoff, n_tied, n_steps)
        best = Selection(rows, ratio, denominator, eta, cutoff, n_tied, n_steps)
        eta = ratio
