"""Rows that are copies of each other, within and across the two tables."""

from dataclasses import dataclass, replace

import numpy as np
from pandas import factorize
from pandas.util import hash_array

from steadfit._core.types import Floats, Ints

# With fewer distinct rows than this the features are discrete, and equal rows are not copies.
DISTINCT_SHARE = 0.5
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Repeats:
    """Codes that copies share across both tables, and how much copies inflate each one's noise.

    A copy must not be scored by a model that learnt it, nor counted as news.
    """

    groups: Ints
    new_groups: Ints
    inflation: float
    new_inflation: float

    def among(self, rows: Ints | slice) -> "Repeats":
        """With only these of the new rows."""
        new_groups = self.new_groups[rows]
        return replace(self, new_groups=new_groups, new_inflation=_inflation(new_groups))


def find_repeats(features: Floats, new_features: Floats) -> Repeats:
    n_rows = len(features)
    codes = factorize(np.concatenate([_row_hashes(features), _row_hashes(new_features)]))[0]
    if codes[:n_rows].max() + 1 <= DISTINCT_SHARE * n_rows:
        codes = np.arange(len(codes))
    groups, new_groups = codes[:n_rows], codes[n_rows:]
    return Repeats(groups, new_groups, _inflation(groups), _inflation(new_groups))


def _row_hashes(features: Floats) -> np.ndarray:
    hashes = np.zeros(len(features), dtype=np.uint64)
    for column in features.T:
        hashes = hashes * _HASH_MULTIPLIER + hash_array(column + 0.0)  # -0.0 becomes 0.0
    return hashes


def _inflation(groups: Ints) -> float:
    """Kish's design effect, capped so that one very common row does not silence all the others."""
    copies = np.bincount(groups)
    copies = copies[copies > 0]
    return float(np.average(np.minimum(copies, 10 * np.median(copies)), weights=copies))
