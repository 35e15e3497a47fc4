"""The sums that define the slope, and a cheap certificate that k removals leave one."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._core.types import Ints
from steadfit.influence._kernel._bracket import sample_rows
from steadfit.influence._kernel._dinkelbach import kth_largest
from steadfit.influence._kernel._terms import Column, Terms, is_large


class Moments(NamedTuple):
    """Weighted sums. Missing, infinite or overflowing values make `xx` or `yy` non-finite."""

    xx: float
    xy: float
    yy: float
    kept: float
    """A lower bound on the Σx² that is left by any k removals."""


def sum_moments(x: Column, y: Column, weights: Column | None, k: int) -> Moments:
    with np.errstate(all="ignore"):
        if is_large(x.size):
            return _sum_in_chunks(Terms(x, y, weights, 0.0), k)
        x, y = x.astype(np.float64, copy=False), y.astype(np.float64, copy=False)
        weighted_x, weighted_y = (x, y) if weights is None else (x * weights, y * weights)
        c = weighted_x * x
        xx = float(c.sum())
        kept = xx - k * float(c.max())
        return Moments(xx, float((weighted_x * y).sum()), float((weighted_y * y).sum()), kept)


def sums_without(terms: Terms, rows: Ints) -> tuple[float, float]:
    """The weighted Σx² and Σxy over all but these ascending rows."""
    if not is_large(terms.n_rows):
        xy, xx = terms._replace(slope=0.0, sign=1.0).take()
        xy[rows] = xx[rows] = 0.0
        return float(xx.sum()), float(xy.sum())
    from steadfit.influence._kernel import _passes
    from steadfit.influence._kernel._chunks import map_chunks, rows_of

    def sum_chunk(chunk: int) -> tuple[float, ...]:
        span = rows_of(chunk)
        x, y, weights = terms.view(span)[:3]
        weights = np.ones(x.size, dtype=np.float32) if weights is None else weights.copy()
        first, last = np.searchsorted(rows, (span.start, span.stop))
        weights[rows[first:last] - span.start] = 0.0
        return _passes.sum_moments(x, y, weights, 0.0)

    parts = map_chunks(sum_chunk, terms.n_rows)
    return math.fsum(part[0] for part in parts), math.fsum(part[1] for part in parts)


def _sum_in_chunks(terms: Terms, k: int) -> Moments:
    from steadfit.influence._kernel import _passes
    from steadfit.influence._kernel._chunks import map_chunks, rows_of

    # For any cap, k removals leave at least Σ min(c, cap) − k · cap, and exactly that when the
    # cap is the k-th largest c. A small sample comes near enough.
    c = terms.take(sample_rows(terms.n_rows)[::8])[1]
    cap = kth_largest(c, min(math.ceil(k * c.size / terms.n_rows), c.size))
    parts = map_chunks(
        lambda chunk: _passes.sum_moments(*terms.view(rows_of(chunk))[:3], cap), terms.n_rows
    )
    # Each row of the transposed copy is contiguous, so NumPy sums it pairwise.
    xx, xy, yy, capped = np.array(parts).T.copy().sum(axis=1).tolist()
    return Moments(xx, xy, yy, capped - k * cap)
