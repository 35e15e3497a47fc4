"""Class probabilities from scores that were fitted to ±1."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from steadfit._core.types import Floats

_SHARPNESS_RANGE = (1e-3, 100.0)
# Estimated probabilities below this, which may be negative, are bent smoothly towards zero.
_BEND = 0.03


def per_class(scores: Floats) -> Floats:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def _logits(scores: Floats) -> Floats:
    """A score estimates 2p − 1; this is log softplus(p / bend), which is linear far below 0."""
    scaled = (per_class(scores) + 1) / (2 * _BEND)
    return np.log(np.logaddexp(0, np.maximum(scaled, -30))) + np.minimum(scaled + 30, 0)


def probabilities(scores: Floats, sharpness: float) -> Floats:
    return softmax(sharpness * _logits(scores), axis=1)


def best_sharpness(scores: Floats, targets: Floats, weights: Floats, n_rows: float) -> float:
    """Maximises the weighted likelihood. One factor for all classes keeps their order."""
    shares = (per_class(targets) + 1) / 2
    # Laplace's smoothing, or separable classes would be given certainty.
    shares = (n_rows * shares + 1) / (n_rows + shares.shape[1])
    logits = _logits(scores)

    def slope(sharpness: float) -> float:
        gaps = softmax(sharpness * logits, axis=1) - shares
        return float(weights @ (gaps * logits).sum(axis=1))

    low, high = _SHARPNESS_RANGE
    if slope(low) >= 0:
        return low
    return high if slope(high) <= 0 else float(brentq(slope, low, high))
