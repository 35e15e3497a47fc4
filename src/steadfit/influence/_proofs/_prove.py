"""Chooses the proofs that apply to a model, and keeps the strongest."""

from steadfit._core.types import Ints
from steadfit.influence._models._fit import Fit, Model
from steadfit.influence._models._instrumental import TwoStageLeastSquares
from steadfit.influence._models._linear import LeastSquares
from steadfit.influence._proofs._certificate import Certificate
from steadfit.influence._proofs._ledger import Ledger
from steadfit.influence._proofs._refits import by_refits
from steadfit.influence._proofs._sign import Factor, by_bounds, by_enumeration
from steadfit.influence._proofs._significance import significance_suspects
from steadfit.influence._proofs._single import single_suspects
from steadfit.influence._proofs._sorting import by_sorting
from steadfit.influence._search._goal import Goal

_SECONDS_OF_REFITS = 0.6
_SECONDS_OF_SUSPECTS = 0.2
_MAX_SUSPECTS = 100_000
_UPDATE_WORK = 2e7
# Ruling out single rows is worth more when it proves a pair minimal.
_DECISIVE_UPDATE_WORK = 5e8


def before_search(model: Model, goal: Goal) -> Certificate:
    """What is quick to prove and may spare the search."""
    if isinstance(model, LeastSquares) and goal.edge == "estimate":
        return by_sorting(model.problem, goal) or Certificate()
    return Certificate()


def after_search(
    model: Model, fit: Fit, goal: Goal, known: Certificate, upper: int, effort: float
) -> Certificate:
    """Raise the `known` bound towards `upper`, the size of the best set found."""
    refits = min(int(effort * _SECONDS_OF_SUSPECTS / model.refit_cost), _MAX_SUSPECTS)
    ledger = Ledger(model, goal, known, upper, refits)
    factors = sign_factors(model, goal, upper - 1, effort)
    if factors:
        by_bounds(ledger, factors)
    if ledger.is_open and ledger.size == 1:
        rows = _suspect_rows(model, fit, goal, upper, effort)
        if rows is not None and ledger.clears(rows[:, None]):
            ledger.raise_to(2, "leaving out each row")
    if factors:
        by_enumeration(ledger, factors, effort)
    if not ledger.is_open:
        return ledger.certificate
    budget = int(effort * _SECONDS_OF_REFITS / model.refit_cost)
    return by_refits(model, goal, ledger.certificate, upper, budget)


def sign_factors(model: Model, goal: Goal, most: int, effort: float) -> list[Factor]:
    """The coefficients whose signs multiply to the audited sign; none if it has no such form."""
    if goal.edge != "estimate":
        return []
    if isinstance(model, LeastSquares):
        return [Factor(model.problem, goal, most, effort)]
    if isinstance(model, TwoStageLeastSquares) and len(model.instruments.columns) == 1:
        reduced_form, first_stage = model.sign_factors(goal.null)
        return [
            Factor(reduced_form.problem, Goal(goal.side), most, effort / 2),
            Factor(first_stage.problem, Goal(1), most, effort / 2),
        ]
    return []


def _suspect_rows(model: Model, fit: Fit, goal: Goal, upper: int, effort: float) -> Ints | None:
    problem = model.problem
    if not isinstance(model, LeastSquares) or problem.units is not None:
        return None
    if goal.edge == "estimate":
        return single_suspects(problem, fit, goal) if model.has_exact_updates else None
    work = effort * (_DECISIVE_UPDATE_WORK if upper == 2 else _UPDATE_WORK)
    return significance_suspects(problem, fit, goal, work)
