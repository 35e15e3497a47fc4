"""Proof by refitting every small set, which serves any model and goal."""

import math
from itertools import combinations

import numpy as np

from steadfit.influence._models._fit import Model
from steadfit.influence._proofs._certificate import Certificate
from steadfit.influence._search._goal import Goal
from steadfit.influence._search._state import Candidate, Refitter

_SECONDS_FOR_A_MOVE = 0.4


def by_refits(model: Model, goal: Goal, known: Certificate, upper: int, budget: int) -> Certificate:
    """Raise `known` towards `upper`, one size at a time, for as long as `budget` refits last."""
    n_units = model.problem.n_units
    refitter = Refitter(model, goal, budget)
    for size in range(known.lower_bound, upper):
        if _too_many_sets(n_units, size, refitter.budget):
            break
        for units in map(np.array, combinations(range(n_units), size)):
            state = refitter.remove(units)
            if state is not None and state.is_met:
                return Certificate(size, known.method, units)
        known = Certificate(size + 1, "refitting every smaller set")
    return known


def every_refit(model: Model, size: int, effort: float) -> list[Candidate]:
    """Each removal of `size` units that has an answer; nothing if there are too many to refit."""
    n_units = model.problem.n_units
    budget = int(effort * _SECONDS_FOR_A_MOVE / model.refit_cost)
    if _too_many_sets(n_units, size, budget):
        return []
    refitter = Refitter(model, Goal(1), budget)
    states = (refitter.remove(np.array(units)) for units in combinations(range(n_units), size))
    return [state.candidate for state in states if state]


def _too_many_sets(n_units: int, size: int, budget: int) -> bool:
    # The first test spares a count with millions of digits.
    return min(size, n_units - size) > 20 or math.comb(n_units, size) > budget
