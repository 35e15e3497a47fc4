"""Choosing the penalty and the bandwidth by weighted leave-one-out error.

Each search ends at the vertex of a parabola, so a small change of weights moves it only a little.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from steadfit._core.types import Floats
from steadfit.shift._ridge._systems import LeftOut

_DECADES = np.arange(-9.0, 2.0)
_FINE_STEP = 0.25
_BANDWIDTH_STEP = 1.6
_MOST_STEPS = 10


def validation_errors(left_out: LeftOut, penalties: Floats) -> Floats:
    return left_out.sample.mean(np.square(left_out(penalties)).mean(axis=2))


def best_penalty(left_out: LeftOut, size: float) -> float:
    coarse = _DECADES[_last_minimum(validation_errors(left_out, size * 10**_DECADES))]
    fine = coarse + _FINE_STEP * np.arange(-4, 5)
    fine = fine[fine >= _DECADES[0]]
    errors = validation_errors(left_out, size * 10**fine)
    best = _last_minimum(errors)
    offset = _vertex(*errors[best - 1 : best + 2]) if 0 < best < len(fine) - 1 else 0.0
    return float(size * 10 ** (fine[best] + _FINE_STEP * offset))


def best_bandwidth(error_at: Callable[[float], float], start: float) -> float:
    """Walks downhill from `start`, until a step gains less than a thousandth."""
    error = cache(lambda step: error_at(start * _BANDWIDTH_STEP**step))
    step, direction = 0, -1 if error(-1) < error(0) else 1
    while abs(step) < _MOST_STEPS and error(step + direction) < 0.999 * error(step):
        step += direction
    offset = _vertex(error(step - 1), error(step), error(step + 1))
    return float(start * _BANDWIDTH_STEP ** (step + offset))


def _last_minimum(errors: Floats) -> int:
    """Among errors equal up to rounding, the one with the most regularisation."""
    return int(np.flatnonzero(errors <= errors.min() * (1 + 1e-6))[-1])


def _vertex(before: float, here: float, after: float) -> float:
    curvature = before - 2 * here + after
    if curvature <= 1e-4 * here:
        return 0.0
    return float(np.clip((before - after) / (2 * curvature), -0.5, 0.5))
