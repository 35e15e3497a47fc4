"""Moving class probabilities to another prior, without refitting."""

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import InputError
from steadfit._core.types import Floats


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
