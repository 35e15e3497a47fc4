"""From x and y to a checked ratio problem, in units that neither overflow nor underflow."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import IdentificationError, InputError
from steadfit.influence._kernel._arguments import (
    as_column,
    as_real,
    as_sign,
    as_size,
    require_finite,
)
from steadfit.influence._kernel._moments import sum_moments
from steadfit.influence._kernel._terms import Column, Terms
from steadfit.influence._kernel._validity import SMALLEST_SHARE, largest_valid_k

# Sums of squares inside this range leave room for every product that the solver forms.
_SAFE_LOW, _SAFE_HIGH = 1e-100, 1e100


@dataclass(frozen=True)
class RatioProblem:
    """The terms of β̂ = Σxy / total, where total = Σx² + ridge."""

    terms: Terms
    slope: float
    total: float
    ridge: float
    k: int
    exponent: int
    """A slope in the user's units is 2**exponent times one in these."""

    @property
    def estimate(self) -> float:
        return float(np.ldexp(self.slope, self.exponent))


def build_problem(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    direction: str,
    weights: ArrayLike | None,
    ridge: float,
    *,
    size_name: str,
) -> RatioProblem:
    """Check the arguments, fit the slope and make sure that G > 0 for every set of size k."""
    sign = as_sign(direction)
    ridge = as_real(ridge, "ridge", minimum=0.0)
    x = as_column(x, "x")
    y = as_column(y, "y", x.size)
    k = as_size(k, size_name, x.size)
    if weights is not None:
        weights = as_column(weights, "weights", x.size)
        if weights.min() < 0:
            row = int(weights.argmin())
            raise InputError(f"weights must not be negative; position {row} is {weights[row]}.")

    removable = min(k, x.size)
    moments, exponent = sum_moments(x, y, weights, removable), 0
    if not all(_SAFE_LOW < size < _SAFE_HIGH for size in (moments.xx, moments.yy)):
        # Missing and infinite values land here too, so clean data need no pass to look for them.
        x, x_exponent = _normalise(x, "x")
        y, y_exponent = _normalise(y, "y")
        weight_exponent = 0
        if weights is not None:
            weights, weight_exponent = _normalise(weights, "weights")
        try:
            ridge = math.ldexp(ridge, -2 * x_exponent - weight_exponent)
        except OverflowError:
            raise InputError("ridge is over 1e308 times Σx². Lower it, or rescale x.") from None
        moments, exponent = sum_moments(x, y, weights, removable), y_exponent - x_exponent

    total = moments.xx + ridge
    if total == 0:
        raise IdentificationError(
            "x is zero in every row that has weight, so there is no slope. Check that the "
            "controls do not explain x entirely."
        )
    slope = moments.xy / total
    terms = Terms(x, y, weights, slope, sign)
    if k >= x.size or not moments.kept + ridge > 2 * SMALLEST_SHARE * total:
        _require_valid_size(terms, total, k, size_name)
    return RatioProblem(terms, slope, total, ridge, k, exponent)


def _normalise(column: Column, name: str) -> tuple[Column, int]:
    """Divide by a power of two, which is exact, so that the largest magnitude is near 1."""
    require_finite(column, name)
    exponent = math.frexp(max(column.max(), -column.min()))[1]
    return np.ldexp(column, -exponent, dtype=np.float64), exponent


def _require_valid_size(terms: Terms, total: float, k: int, name: str) -> None:
    largest = min(largest_valid_k(terms.take()[1], total), terms.n_rows - 1)
    if k <= largest:
        return
    if k >= terms.n_rows:
        raise InputError(
            f"{name} = {k} leaves none of the {terms.n_rows:,} rows. "
            f"The largest valid k is {largest}."
        )
    raise IdentificationError(
        f"{name} = {k} can remove all the variation in x, which leaves no slope. "
        f"The largest valid k is {largest}; to go beyond it, set a larger ridge."
    )
