"""Intervals for new outcomes: weighted conformal prediction on leave-one-out errors."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.shift._curves import Curve, mean_curve

# The usual error is a curve along the prediction, with a knot for this many effective rows.
_ROWS_PER_KNOT = 100
_MOST_KNOTS = 10
# No stretch counts as more precise than this share of the usual error.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Errors:
    """Errors over the usual error at their prediction, ascending, with the share each covers."""

    knots: Floats
    spreads: Floats
    sizes: Floats
    covered: Floats

    @classmethod
    def of(cls, predictions: Floats, outcomes: Floats, weights: Floats) -> "Errors":
        errors = np.abs(outcomes - predictions)
        shares = weights / weights.sum()
        n_knots = int(np.clip(1 / (shares @ shares) // _ROWS_PER_KNOT, 1, _MOST_KNOTS))
        usual = mean_curve(predictions, errors, shares, n_knots)
        spreads = np.maximum(usual.heights, _LEAST_SPREAD * (shares @ errors) or 1.0)
        sizes = errors / Curve(usual.knots, spreads)(predictions)
        order = np.argsort(sizes)
        # The new row's own error may be the largest. It counts with a new row's mean weight.
        covered = np.cumsum(shares[order]) / (1 + shares @ shares)
        return cls(usual.knots, spreads, sizes[order], covered)

    def margins(self, predictions: Floats, level: float) -> Floats:
        """Infinite if the rows are too few to vouch for this level."""
        size = np.append(self.sizes, np.inf)[np.searchsorted(self.covered, level)]
        return size * Curve(self.knots, self.spreads)(predictions)


def weighted_subset(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """At most `size` rows, heavy ones by preference, and weights that stand for all the rows.

    This is priority sampling.
    """
    priorities = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priorities, -size - 1)[-size - 1] if len(weights) > size else 0.0
    rows = np.flatnonzero(priorities > threshold)
    return rows, np.maximum(weights[rows], threshold)
