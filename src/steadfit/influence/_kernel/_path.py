"""The most influential sets of every size up to a limit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from steadfit._core.errors import InputError
from steadfit._core.types import Floats, Ints
from steadfit.influence._kernel._arguments import Direction
from steadfit.influence._kernel._path_search import trace_path
from steadfit.influence._kernel._problem import build_problem
from steadfit.influence._kernel._refine import path_changes


@dataclass(frozen=True, eq=False)
class InfluencePath:
    """The optimal sets for k = 1 … max_k, stored as the rows that enter and leave."""

    changes: Floats
    """`changes[k - 1]` is the estimate without the best k rows, less the estimate with them."""
    estimate: float
    """The estimate on all rows."""
    direction: Direction
    entries: Ints
    """Sorted pairs (k, row): the row is in the set of size k, and not in that of size k − 1."""
    exits: Ints
    """Sorted pairs (k, row): the row is in the set of size k − 1, and not in that of size k."""

    @property
    def max_k(self) -> int:
        return self.changes.size

    @property
    def nesting_breaks(self) -> Ints:
        """The sizes k whose set is not contained in the set of size k + 1."""
        return np.unique(self.exits[:, 0]) - 1

    @property
    def jaccard(self) -> Floats:
        """`jaccard[k - 1]` is the overlap of the sets of sizes k and k + 1."""
        sizes = np.arange(1, self.max_k)
        n_leaving = np.bincount(self.exits[:, 0], minlength=self.max_k + 1)[2:]
        return (sizes - n_leaving) / (sizes + 1 + n_leaving)

    def rows_at(self, k: int) -> Ints:
        """The optimal set of size k, as ascending positions."""
        if not isinstance(k, int | np.integer) or not 1 <= k <= self.max_k:
            raise InputError(f"k must be a whole number from 1 to {self.max_k}; got {k!r}.")
        moves = [pairs[pairs[:, 0] <= k, 1] for pairs in (self.entries, self.exits)]
        rows, n_moves = np.unique(np.concatenate(moves), return_counts=True)
        return rows[n_moves % 2 == 1]


def influence_path(
    x: ArrayLike,
    y: ArrayLike,
    max_k: int,
    direction: Direction = "decrease",
    *,
    weights: ArrayLike | None = None,
    ridge: float = 0.0,
) -> InfluencePath:
    """Solve `most_influential_set`, exactly, for every k from 1 to `max_k`.

    The other arguments and the errors are those of `most_influential_set`.
    """
    problem = build_problem(x, y, max_k, direction, weights, ridge, size_name="max_k")
    ratios, entries, exits = trace_path(*problem.terms.take(), problem.total, problem.k)
    changes = path_changes(problem, ratios, entries, exits)
    return InfluencePath(changes, problem.estimate, direction, entries, exits)
