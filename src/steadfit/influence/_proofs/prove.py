"""Chooses the proofs that apply to a model, and keeps the strongest."""

from steadfit.influence._models.fit import Fit, Model
from steadfit.influence._models.linear import LeastSquares
from steadfit.influence._proofs.certificate import Certificate
from steadfit.influence._proofs.refits import by_refits
from steadfit.influence._proofs.sorting import by_sorting
from steadfit.influence._search.goal import Goal

_SECONDS_OF_REFITS = 0.6


def before_search(model: Model, goal: Goal) -> Certificate:
    """What is quick to prove and may spare the search."""
    if isinstance(model, LeastSquares) and goal.edge == "estimate":
        return by_sorting(model.problem, goal) or Certificate()
    return Certificate()


def after_search(
    model: Model, fit: Fit, goal: Goal, known: Certificate, upper: int, effort: float
) -> Certificate:
    """Raise the `known` bound towards `upper`, the size of the best set found."""
    return by_refits(model, goal, known, upper, int(effort * _SECONDS_OF_REFITS / model.refit_cost))
