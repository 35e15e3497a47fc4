"""Smooth functions of one quantity."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight between its knots, and flat beyond them."""

    knots: Floats
    heights: Floats

    def __call__(self, places: Floats) -> Floats:
        return np.interp(places, self.knots, self.heights)


def mean_curve(
    places: Floats, values: Floats, weights: Floats | None = None, n_bins: int | None = None
) -> Curve:
    """Through the means of bins of equal weight. Equal places share a bin."""
    weights = np.ones(len(places)) if weights is None else weights
    n_bins = n_bins or int(np.sqrt(len(places))) // 2 + 1
    codes = np.unique(places, return_inverse=True)[1]
    mass = np.bincount(codes, weights)
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    bins = np.unique((n_bins * middles).astype(np.intp), return_inverse=True)[1][codes]
    totals = np.bincount(bins, weights)
    return Curve(*(np.bincount(bins, weights * part) / totals for part in (places, values)))


def rank_polynomials(values: Floats, degree: int, reference: Floats | None = None) -> Floats:
    """Legendre polynomials of each value's rank, which heavy tails cannot upset.

    Ranks are among the values or a `reference`, and k distinct ones give at most k − 1 columns.
    """
    distinct, codes, counts = np.unique(
        values if reference is None else reference, return_inverse=True, return_counts=True
    )
    steps = (2 * np.cumsum(counts) - counts) / len(codes) - 1
    ranks = steps[codes] if reference is None else np.interp(values, distinct, steps)
    return np.polynomial.legendre.legvander(ranks, min(degree, len(distinct) - 1))[:, 1:]
