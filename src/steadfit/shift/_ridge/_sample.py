"""Training rows, with repeats merged and columns scaled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from steadfit._core.types import Floats, Ints
from steadfit.shift._repeats import are_equal_by_chance

# Past this many combinations of values, each has enough others that resemble it.
_FEW_CELLS = 100
_TAIL_SHARE = 0.02
_LINEAR_WITHIN = 2.5


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Floats
    targets: Floats
    """One column an output."""
    weights: Floats
    """All positive."""
    counts: Floats
    """The observations that each row stands for, of which validation leaves out one."""
    scatter: Floats
    """Their mean squared distance from its targets."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Ints) -> "Sample":
        return Sample(*(field[chosen] for field in vars(self).values()))

    def mean(self, values: Floats) -> Floats:
        return self.weights @ values / self.weights.sum()


def merge_repeats(rows: Floats, targets: Floats, weights: Floats) -> tuple[Sample, csr_array]:
    """The distinct rows of positive weight, and the matrix that sums given rows into them.

    The fit is unchanged, but a row that is left out for validation has no twin left in. The
    exception is a few categories: there, new rows will have twins too, and a category that is left
    out whole cannot be predicted.
    """
    kept = np.flatnonzero(weights)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False)
    groups, _ = pd.factorize(hashes.to_numpy()[kept])
    first = kept[np.unique(groups, return_index=True)[1]]
    summing = csr_array((np.ones(len(kept)), (groups, kept)), shape=(len(first), len(rows)))
    totals = summing @ weights
    means = summing @ (weights[:, None] * targets) / totals[:, None]
    counts, scatter = np.ones(len(first)), np.zeros(len(first))
    is_coarse = len(first) <= _FEW_CELLS and are_equal_by_chance(rows[kept], len(first))
    if is_coarse and (targets[kept] != targets[first[groups]]).any():
        counts = np.bincount(groups).astype(float)
        scatter = summing @ (weights * np.square(targets - summing.T @ means).mean(axis=1)) / totals
    distinct = rows if len(first) == len(rows) else rows[first]
    return Sample(distinct, means, totals, counts, scatter), summing


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation that a few extreme cells cannot spoil."""

    centre: Floats
    scale: Floats
    squeezes_tails: bool

    @classmethod
    def fit(cls, rows: Floats, *, squeezes_tails: bool) -> "Scaling":
        centre, scale = np.array([_centre_and_scale(column) for column in rows.T]).T
        return cls(centre.copy(), scale.copy(), squeezes_tails)

    def __call__(self, rows: Floats) -> Floats:
        scaled = rows - self.centre
        scaled /= self.scale
        if self.squeezes_tails:
            far = np.abs(scaled) > _LINEAR_WITHIN
            excess = np.abs(scaled[far]) - _LINEAR_WITHIN
            scaled[far] = np.copysign(_LINEAR_WITHIN + np.log1p(excess), scaled[far])
        return scaled


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    least, low, high, most = np.quantile(column, [0, _TAIL_SHARE, 1 - _TAIL_SHARE, 1])
    if least == most:
        return least, 1.0
    if low == high or np.all((column == least) | (column == most)):
        # A standard deviation would put a rare category's rows far from all others.
        return column.mean(), (most - least) / 2
    clipped = np.clip(column, low, high)
    return clipped.mean(), clipped.std()
