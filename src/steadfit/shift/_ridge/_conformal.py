"""Intervals for new outcomes: weighted conformal prediction on leave-one-out errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from steadfit._core.types import Floats, Ints
from steadfit.shift._curves import Curve, mean_curve
from steadfit.shift._ridge._kernels import Expansion
from steadfit.shift._ridge._sample import Sample

# A thousand errors fix a level of 90% to about one point. Weighted ones are worth less each.
_ROWS, _WEIGHTED_ROWS = 1_000, 5_000
# The usual error is a curve along the prediction, with a knot for this many effective rows.
_ROWS_PER_KNOT = 100
_MOST_KNOTS = 10
_FLAT = 0.1
# No stretch counts as more precise than this share of the usual error.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Errors:
    """Errors over the usual error at their prediction, ascending, with the share each covers."""

    knots: Floats
    spreads: Floats
    sizes: Floats
    covered: Floats
    n_effective: float

    @classmethod
    def of(cls, predictions: Floats, errors: Floats, weights: Floats) -> "Errors":
        errors, shares = np.abs(errors), weights / weights.sum()
        n_effective = float(1 / (shares @ shares))
        n_knots = int(np.clip(n_effective // _ROWS_PER_KNOT, 1, _MOST_KNOTS))
        # Predictions that barely vary are ordered by their own rows' noise.
        if shares @ np.square(predictions - shares @ predictions) <= _FLAT * shares @ errors**2:
            n_knots = 1
        usual = mean_curve(predictions, errors, shares, n_knots)
        spreads = np.maximum(usual.heights, _LEAST_SPREAD * (shares @ errors) or 1.0)
        sizes = errors / Curve(usual.knots, spreads)(predictions)
        order = np.argsort(sizes)
        # The new row's own error may be the largest. It counts with a new row's mean weight.
        covered = np.cumsum(shares[order]) / (1 + 1 / n_effective)
        return cls(usual.knots, spreads, sizes[order], covered, n_effective)

    def margins(self, predictions: Floats, level: float) -> Floats:
        """Infinite if the rows are too few to vouch for this level."""
        # One standard error more: the same errors chose the penalty and the spreads, and
        # estimated weights fall short in the tails. Both matter most where the rows are few.
        aim = level + np.sqrt(level * (1 - level) / self.n_effective)
        size = np.inf
        if level <= self.covered[-1]:
            size = self.sizes[np.searchsorted(self.covered[:-1], aim)]
        return size * Curve(self.knots, self.spreads)(predictions)


def left_out_errors(
    outcomes: Floats,
    weights: Floats,
    sample: Sample,
    summing: csr_array,
    function: Expansion,
    leverages_of: Callable[[Ints], Floats],
    rng: np.random.Generator,
) -> Errors:
    """`function` was fitted to `sample`, into which `summing` merged the rows that repeat."""
    rows, standing_for = _subset(weights, _WEIGHTED_ROWS if np.ptp(weights) else _ROWS, rng)
    merged = summing.tocsc()[:, rows].indices
    is_copy = sample.counts[merged] == 1  # Copies leave together.
    leverages = leverages_of(merged) * np.where(is_copy, 1, weights[rows] / sample.weights[merged])
    left = np.where(is_copy, sample.targets[merged, 0], outcomes[rows])
    fitted = function(sample.rows[merged])[:, 0]
    without = left - (left - fitted) / np.maximum(1 - leverages, 1e-12)
    return Errors.of(np.where(is_copy, without, fitted), outcomes[rows] - without, standing_for)


def _subset(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """At most `size` rows, heavy ones by preference, and weights that stand for all the rows.

    This is priority sampling.
    """
    priorities = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priorities, -size - 1)[-size - 1] if len(weights) > size else 0.0
    rows = np.flatnonzero(priorities > threshold)
    return rows, np.maximum(weights[rows], threshold)
