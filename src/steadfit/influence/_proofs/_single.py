"""Single rows, from the exact leave-one-out estimates that a least-squares fit already holds."""

import numpy as np

from steadfit._core.types import Ints
from steadfit.influence._models._fit import Fit
from steadfit.influence._models._problem import Problem
from steadfit.influence._search._goal import Goal

_LEAST_ROOM = 1e-4
_ROUNDING = 1e-6


def single_suspects(problem: Problem, fit: Fit, goal: Goal) -> Ints:
    """The rows whose removal alone may flip the sign, and those too close to call."""
    linear = fit.linear
    room = 1 - linear.leverage
    distance = goal.side * (fit.estimate.value - goal.null)
    scale = (
        abs(fit.estimate.value) + np.linalg.norm(linear.loading) * np.abs(linear.residuals).max()
    )
    is_clear = (room > _LEAST_ROOM) & (
        distance * room - goal.side * linear.pull > _ROUNDING * scale
    )
    for codes in problem.effects:
        is_clear |= np.bincount(codes)[codes] == 1
    return np.flatnonzero(~is_clear)
