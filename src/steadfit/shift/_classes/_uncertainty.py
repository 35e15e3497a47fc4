"""Intervals and plausible draws for the shares in the rows at hand."""

import numpy as np
from scipy.stats import norm

from steadfit._core.types import Floats, Mask

_DRAWS = 200


def share_intervals(shares: Floats, covariance: Floats, unknown: Mask, level: float) -> Floats:
    """Normal intervals. An `unknown` class may hold anything that the others leave."""
    quantile = norm.ppf((1 + level) / 2)
    margin = quantile * np.sqrt(np.maximum(np.diag(covariance), 0))
    ends = np.column_stack([shares - margin, shares + margin])
    known = ~unknown
    slack = quantile * np.sqrt(max(covariance[np.ix_(known, known)].sum(), 0))
    ends[unknown, 0] = 0
    ends[unknown, 1] = np.maximum(ends[unknown, 1], shares[unknown].sum() + slack)
    return np.clip(ends, 0, 1)


def draw_shares(
    shares: Floats, covariance: Floats, unknown: Mask, rng: np.random.Generator
) -> Floats:
    """Valid shares, one set a row. The `unknown` classes split their total at random."""
    variances, axes = np.linalg.eigh(covariance)
    spread = axes * np.sqrt(np.clip(variances, 0, 1))
    result = shares + rng.standard_normal((_DRAWS, len(shares))) @ spread.T
    if unknown.any():
        total = result[:, unknown].sum(axis=1, keepdims=True)
        result[:, unknown] = total * rng.dirichlet(np.ones(unknown.sum()), _DRAWS)
    return valid_shares(result)


def valid_shares(shares: Floats) -> Floats:
    """Shares that are not negative and sum to 1."""
    clipped = np.maximum(shares, 0)
    return np.asarray(clipped / clipped.sum(axis=-1, keepdims=True))
