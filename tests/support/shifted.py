"""Rows whose features depend on the outcome alone, and ways to shift them."""

import numpy as np
import pandas as pd

FEATURES = ["a", "b", "c", "d"]


def population(seed, n, mean=0.0):
    """Moving `mean` is pure target shift."""
    rng = np.random.default_rng(seed)
    y = rng.normal(mean, 1, n)
    rows = pd.DataFrame(y[:, None] + rng.normal(size=(n, 4)), columns=FEATURES)
    return rows.assign(y=y, kind=np.where(y > 0.3, "high", "low"))


def drawn_by(column, rows, n):
    """Drawing by a feature is pure covariate shift. Gives the chances as a function too."""

    def chances(table):
        return 1 / (1 + np.exp(-1.5 * table[column]))

    is_kept = np.random.default_rng(0).random(len(rows)) < chances(rows)
    return rows[is_kept][:n].reset_index(drop=True), chances


def few_of(labels, n=100, seed=0):
    """Missing except on `n` random rows."""
    return labels.where(np.random.default_rng(seed).permutation(len(labels)) < n)
