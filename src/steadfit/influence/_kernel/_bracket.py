"""Guess from a sample where the optimal ratio and the k-th score lie.

Nothing here affects the answer: a wrong guess is detected afterwards, and costs another pass.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.influence._kernel._dinkelbach import Selection, kth_largest, top_rows
from steadfit.influence._kernel._terms import Terms

# Half the width of a first bracket, in standard errors of the sample's estimates.
MARGIN = 4.0
# How far η may move the scores near the cutoff, relatively, before too many rows are undecided.
_SCORE_DRIFT = 0.03
# With fewer chosen rows than this in the sample, its standard error means little.
_FEWEST_FOR_ERROR = 50
# The share of a sample from which identical rows are worth a pass to drop the surplus.
_COMMON_SHARE = 0.005


class Bracket(NamedTuple):
    eta_low: float
    eta_high: float
    cutoff_low: float
    cutoff_high: float

    def holds_ratio(self, best: Selection) -> bool:
        return self.eta_low <= best.eta <= self.eta_high

    def holds_cutoff(self, best: Selection) -> bool:
        return self.cutoff_low <= best.cutoff <= self.cutoff_high


def sample_rows(n_rows: int) -> Ints:
    """One random row from each of about n^(2/3) equal stretches, which suits sorted input."""
    stride = max(round(n_rows ** (1 / 3)), 1)
    starts = np.arange(0, n_rows - stride + 1, stride)
    return starts + np.random.default_rng(n_rows).integers(stride, size=starts.size)


class Sample:
    """A sample's view of the problem of choosing k of the rows in `terms`."""

    def __init__(self, terms: Terms, k: int) -> None:
        self.w, self.c = terms.take(sample_rows(terms.n_rows))
        self.k = k
        self.expected = k * self.w.size / terms.n_rows
        self.rank = max(round(self.expected), 1)

    def estimate_ratio(self, total: float, offset: float, start: float) -> tuple[float, float]:
        """An interval for the optimal ratio."""
        scale, eta, reach = self.k / self.rank, start, math.inf
        for _ in range(4):
            scores = self.w + eta * self.c
            rows, cutoff, _ = top_rows(scores, self.rank)
            denominator = total - scale * float(self.c[rows].sum())
            if not denominator > 0:  # The sample holds an extreme row, and overstates it.
                eta, reach = 0.0, math.inf
                break
            previous, eta = eta, (offset + scale * float(self.w[rows].sum())) / denominator
            error = scale * math.sqrt(float(np.square(scores[rows] - cutoff).sum())) / denominator
            if self.rank >= _FEWEST_FOR_ERROR and error > 0:
                reach = MARGIN * error
            # Convergence is quadratic, so after a small step the next would be negligible.
            if abs(eta - previous) <= 0.1 * abs(eta):
                break
        reach = min(reach, self._affordable_reach(eta))
        return eta - reach, eta + reach

    def above(self, ratio: float) -> tuple[float, float]:
        """An interval for the optimal ratio, given that of a real set, which cannot exceed it."""
        return ratio - 1e-9 * abs(ratio), ratio + 2 * self._affordable_reach(ratio)

    def bracket(self, eta_low: float, eta_high: float, margin: float) -> Bracket:
        """Add bounds on the k-th score, for any η in this interval."""
        size = self.w.size
        slack = margin * math.sqrt(self.expected * (1 - self.expected / size)) + margin**2 / 2
        most, fewest = math.ceil(self.expected + slack), math.floor(self.expected - slack)
        return Bracket(
            eta_low,
            eta_high,
            kth_largest(self.w + eta_low * self.c, most) if most <= size else -math.inf,
            kth_largest(self.w + eta_high * self.c, fewest) if fewest >= 1 else math.inf,
        )

    def common_pairs(self, bracket: Bracket) -> Floats:
        """The (w, c) pairs that many undecided rows share, one in each row of the result."""
        undecided = self.w + bracket.eta_low * self.c <= bracket.cutoff_high
        undecided &= self.w + bracket.eta_high * self.c >= bracket.cutoff_low
        pairs, counts = np.unique(self.w[undecided] + 1j * self.c[undecided], return_counts=True)
        common = pairs[counts > max(_COMMON_SHARE * self.w.size, self.expected, 1)]
        return np.column_stack([common.real, common.imag])

    def _affordable_reach(self, eta: float) -> float:
        rows, cutoff, _ = top_rows(self.w + eta * self.c, self.rank)
        typical_c = kth_largest(self.c[rows], (rows.size + 1) // 2)
        return _SCORE_DRIFT * (abs(eta) + (abs(cutoff) / typical_c if typical_c > 0 else 0.0))
