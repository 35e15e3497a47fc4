"""Class probabilities from scores that were fitted to ±1."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from steadfit._core.types import Floats

_SHARPNESS_RANGE = (1e-3, 100.0)


def per_class(scores: Floats) -> Floats:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def probabilities(scores: Floats, sharpness: float) -> Floats:
    return softmax(sharpness * per_class(scores), axis=1)


def best_sharpness(scores: Floats, targets: Floats, weights: Floats) -> float:
    """Maximises the weighted likelihood. One factor for all classes keeps their order."""
    shares = (per_class(targets) + 1) / 2
    # Laplace's smoothing, or separable classes would be given certainty.
    shares = (len(shares) * shares + 1) / (len(shares) + shares.shape[1])

    def slope(sharpness: float) -> float:
        gaps = probabilities(scores, sharpness) - shares
        return float(weights @ (gaps * per_class(scores)).sum(axis=1))

    low, high = _SHARPNESS_RANGE
    if slope(low) >= 0:
        return low
    return high if slope(high) <= 0 else float(brentq(slope, low, high))
