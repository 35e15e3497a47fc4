"""The equation mean(new votes) = Σ_c share_c · mean(votes | c), which needs no calibration.

A row's votes are a distribution over the classes: its probabilities, or its one likeliest class.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from steadfit._core.types import Floats, Ints

# Rows from other classes imagined into each class: confusions too rare to have been seen.
_UNSEEN_CONFUSIONS = 0.25


@dataclass(frozen=True, eq=False)
class Confusion:
    votes: Floats
    codes: Ints
    counts: Ints
    matrix: Floats
    """The mean votes of each true class, one class a column."""

    def solve(self, mean_votes: Floats) -> Floats:
        """The shares that reproduce `mean_votes` best."""
        design = np.vstack([self.matrix, np.full(len(self.counts), 100.0)])
        shares = nnls(design, np.r_[mean_votes, 100.0], maxiter=100 * len(self.counts))[0]
        return np.asarray(shares / shares.sum())

    def inverse(self) -> Floats:
        """The inverse of `matrix`, large but finite where that is singular."""
        left, values, right = np.linalg.svd(self.matrix)
        return np.asarray((right.T / np.maximum(values, 1e-6)) @ left.T)

    def noise(self, class_weights: Floats) -> Floats:
        """Σ_c class_weights_c · Cov(votes | c)."""
        per_row = class_weights / np.maximum(self.counts - 1, 1)
        residuals = self.votes - self.matrix.T[self.codes]
        seen = (residuals.T * per_row[self.codes]) @ residuals
        pairs = np.tile(per_row * _UNSEEN_CONFUSIONS / (len(per_row) - 1), (len(per_row), 1))
        pairs = pairs + pairs.T
        unseen = np.diag(pairs.sum(axis=1)) - pairs
        return np.asarray(seen + self.matrix @ unseen @ self.matrix.T)


def tabulate(votes: Floats, codes: Ints) -> Confusion:
    counts = np.bincount(codes, minlength=votes.shape[1])
    return Confusion(votes, codes, counts, (class_sums(votes, codes) / counts[:, None]).T)


def class_sums(values: Floats, codes: Ints) -> Floats:
    """The sum of the rows of each class, for `values` with one column a class."""
    return np.column_stack([np.bincount(codes, column, values.shape[1]) for column in values.T])
