"""An estimated outcome mix, and moving class probabilities to another mix without refitting."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import InputError
from steadfit._core.types import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Mix:
    """What an estimator of the new mix returns, for classes and for continuous outcomes.

    The weight of an outcome y is `numpy.interp(y, grid, curve)`, before any clipping.
    """

    grid: Floats
    """Ascending outcomes, or the class codes 0, 1, ..."""
    curve: Floats
    """The ratio of the new density to the old on `grid`; it averages 1 over the training rows."""
    curve_draws: Floats
    """About 200 plausible curves, one a row, which carry the estimate's uncertainty."""
    estimate: Floats
    """The class shares in the new rows at hand, or their mean outcome as an array of one."""
    intervals: Floats
    """A lower and an upper end for each entry of `estimate`, for the rows at hand."""
    p_change: float
    """The p-value of "the outcome mix has not changed"."""
    strength: float
    """The out-of-fold R², or the balanced accuracy's gain over chance as a share of 1."""
    is_identified: bool
    doubts: tuple[str, ...] = ()
    """Sentences: weak identification, outcomes beyond the training range, non-convergence."""


class Scores(Protocol):
    """Both tables as one cross-fitted predictor sees them.

    A row holds its class probabilities, or its expected outcome, at the training mix.
    """

    @property
    def old(self) -> Floats: ...

    @property
    def new(self) -> Floats: ...

    def mix(self, rows: Ints | slice, level: float, rng: np.random.Generator) -> Mix:
        """The outcome mix in these of the new rows."""


def weights_from(curve: Floats, grid: Floats, outcomes: Floats, max_weight: float) -> Floats:
    weights = np.minimum(np.interp(outcomes, grid, curve), max_weight)
    return weights / weights.mean()


def adjust_probabilities(probabilities: ArrayLike, old: ArrayLike, new: ArrayLike) -> Floats:
    """p′(c | x) ∝ p(c | x) · new[c] / old[c], for probabilities that assume shares `old`."""
    chances, before, after = (np.asarray(each, dtype=float) for each in (probabilities, old, new))
    if chances.ndim != 2 or not before.shape == after.shape == chances.shape[1:]:
        raise InputError("Give one column of probabilities, and one old and new share, a class.")
    for values in (chances, before, after):
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError("Probabilities and shares must be finite and not negative.")
    if not before.all() or not after.any():
        raise InputError("Every old share, and some new share, must be above zero.")
    moved = chances * (after / before)
    # A row that is certain of a class that no longer occurs says nothing about the others.
    moved[~moved.any(axis=1)] = after
    return moved / moved.sum(axis=1, keepdims=True)
