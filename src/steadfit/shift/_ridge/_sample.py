"""Training rows, with repeats merged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from steadfit._core.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Floats
    targets: Floats
    """One column an output."""
    weights: Floats
    """All positive."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Ints) -> "Sample":
        return Sample(self.rows[chosen], self.targets[chosen], self.weights[chosen])

    def mean(self, values: Floats) -> Floats:
        return self.weights @ values / self.weights.sum()


def merge_repeats(rows: Floats, targets: Floats, weights: Floats) -> tuple[Sample, csr_array]:
    """The distinct rows of positive weight, and the matrix that sums given rows into them.

    The fit is unchanged, but a row that is left out for validation has no twin left in.
    """
    kept = np.flatnonzero(weights)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False)
    groups, _ = pd.factorize(hashes.to_numpy()[kept])
    first = kept[np.unique(groups, return_index=True)[1]]
    summing = csr_array((np.ones(len(kept)), (groups, kept)), shape=(len(first), len(rows)))
    totals = summing @ weights
    means = summing @ (weights[:, None] * targets) / totals[:, None]
    return Sample(rows if len(first) == len(rows) else rows[first], means, totals), summing
