"""The test that the class shares have not changed."""

import numpy as np
from scipy.stats import chi2

from steadfit._core.types import Floats

_PERMUTATIONS = 999
_ROWS_FOR_CHI_SQUARE = 300


def p_of_no_change(old: Floats, new: Floats, rng: np.random.Generator) -> float:
    """Hotelling's test of equal mean probabilities, by permutation when a sample is small."""
    small, large = sorted((old, new), key=len)
    n_small, n_all = len(small), len(old) + len(new)
    mean = (old.sum(axis=0) + new.sum(axis=0)) / n_all
    variances, axes = np.linalg.eigh((old.T @ old + new.T @ new) / n_all - np.outer(mean, mean))
    varies = variances > 1e-10
    if not varies.any():
        return 1.0
    whiten = axes[:, varies] / np.sqrt(variances[varies])

    def statistic(rows: Floats) -> float:
        gap = (rows.mean(axis=0) - mean) @ whiten
        return float(gap @ gap * n_small * (n_all - 1) / len(large))

    observed = statistic(small)
    if n_small >= _ROWS_FOR_CHI_SQUARE:
        return float(chi2.sf(observed, varies.sum()))
    pooled = np.vstack([small, large])
    as_extreme = sum(
        statistic(pooled[rng.choice(n_all, n_small, replace=False)]) >= observed * (1 - 1e-9)
        for _ in range(_PERMUTATIONS)
    )
    return (1 + as_extreme) / (1 + _PERMUTATIONS)
