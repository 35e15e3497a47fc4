"""Rows that are copies of each other, within and across the two tables."""

from dataclasses import dataclass, replace

import numpy as np
from pandas import factorize, unique
from pandas.util import hash_array

from steadfit._core.types import Floats, Ints

# With more distinct rows than this, equal ones are copies.
_DISTINCT_SHARE = 0.5
_FEW_VALUES = 32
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

    @property
    def are_shared(self) -> bool:
        """Whether the tables have so many equal rows in common that they are chance, not copies."""
        size = max(self.groups.max(), self.new_groups.max()) + 1
        old, new = (np.bincount(each, minlength=size) for each in (self.groups, self.new_groups))
        return bool(old @ new > len(self.groups))

    def among(self, rows: Ints | slice) -> "Repeats":
        """With only these of the new rows."""
        new_groups = self.new_groups[rows]
        return replace(self, new_groups=new_groups, new_inflation=_inflation(new_groups))


def find_repeats(features: Floats, new_features: Floats) -> Repeats:
    n_rows = len(features)
    codes = factorize(np.concatenate([_row_hashes(features), _row_hashes(new_features)]))[0]
    n_distinct = codes[:n_rows].max() + 1
    have_twins = (
        np.mean(codes[n_rows:] < n_distinct) > 0.5 and n_distinct <= _DISTINCT_SHARE * n_rows
    )
    if have_twins or are_equal_by_chance(features, n_distinct):
        codes = np.arange(len(codes))
    groups, new_groups = codes[:n_rows], codes[n_rows:]
    return Repeats(groups, new_groups, _inflation(groups), _inflation(new_groups))


def are_equal_by_chance(features: Floats, n_distinct: int) -> bool:
    """Whether rows repeat because each column takes few values, and not because they are copies."""
    is_repetitive = n_distinct <= _DISTINCT_SHARE * len(features)
    return is_repetitive and all(len(unique(column)) <= _FEW_VALUES for column in features.T)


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
