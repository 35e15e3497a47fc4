"""Target shifts imposed on real tables by resampling on the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

# The chance of being drawn, as a function of the outcome's rank between 0 and 1.
SHAPES = {
    "rising": lambda rank: np.exp(3 * rank),
    "falling": lambda rank: np.exp(-3 * rank),
    "bump": lambda rank: 0.1 + np.exp(-0.5 * ((rank - 0.5) / 0.15) ** 2),
    "both ends": lambda rank: np.exp(3 * np.abs(2 * rank - 1)),
    "none": np.ones_like,
}


@dataclass(frozen=True)
class Shifted:
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    X_new: pd.DataFrame
    y_new: np.ndarray


def impose(X, y, shape: str, seed: int, n_train: int | None = None, n_new: int = 2_000) -> Shifted:
    """Half the rows train; the new rows are drawn, with replacement, from the other half."""
    rng, y = np.random.default_rng(seed), np.asarray(y, dtype=float)
    return _drawn(X, y, SHAPES[shape](_ranks(y)), rng, n_train, n_new)


def _drawn(X, y, chances, rng, n_train: int | None, n_new: int) -> Shifted:
    train, pool = np.array_split(rng.permutation(len(y)), 2)
    train = train[:n_train]
    new = rng.choice(pool, n_new, p=chances[pool] / chances[pool].sum())
    weights = chances[train] / chances[train].mean()
    return Shifted(X.iloc[train], y[train], weights, X.iloc[new], y[new])


def _ranks(values) -> np.ndarray:
    return (rankdata(values) - 0.5) / len(values)


def impose_kind(X, y, kind: str, seed: int, n_train: int = 3_000, n_new: int = 2_000) -> Shifted:
    """New rows drawn by their outcome ("target"), their features ("covariate"), or both ("mixed").

    Features act through one random column, two of them, or the sum of three.
    """
    rng, y = np.random.default_rng(seed), np.asarray(y)
    shapes = [shape for name, shape in SHAPES.items() if name != "none"]
    chances = np.ones(len(y))
    if kind in ("target", "mixed") and y.dtype.kind in "fi":
        chances *= shapes[rng.integers(len(shapes))](_ranks(y))
    elif kind in ("target", "mixed"):
        codes = pd.factorize(y)[0]
        chances *= (rng.dirichlet(np.ones(codes.max() + 1)) / np.bincount(codes))[codes]
    if kind in ("covariate", "mixed"):
        numbers = X.select_dtypes("number")
        chosen = rng.choice(numbers.columns[numbers.nunique() > 2], seed % 3 + 1, replace=False)
        drivers = [_ranks(X[name]) for name in chosen]
        for driver in drivers if len(drivers) < 3 else [_ranks(sum(drivers))]:
            chances *= shapes[rng.integers(len(shapes))](driver)
    return _drawn(X, y, chances, rng, n_train, n_new)
