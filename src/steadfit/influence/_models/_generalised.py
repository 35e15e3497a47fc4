"""Logit and Poisson regression, by iteratively reweighted least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from steadfit._core.effects import without_singletons
from steadfit._core.errors import ConvergenceError, IdentificationError, InputError
from steadfit._core.types import Floats, Ints, Mask
from steadfit.influence._models._fit import Fit
from steadfit.influence._models._linear import projection_cost, solve_weighted
from steadfit.influence._models._problem import Problem
from steadfit.influence._models._variance import with_standard_error

_FAMILIES = {
    "gaussian": "gaussian",
    "binomial": "binomial",
    "logit": "binomial",
    "poisson": "poisson",
}
_MAX_STEPS = 100
# Past this distance on the link scale a row's working weight is rounding.
_LINK_RANGE = 33.0


class SeparationError(IdentificationError):
    """The likelihood has no maximum. `direction` is the way in which the predictor runs off."""

    def __init__(self, direction: Floats) -> None:
        super().__init__("the regressors predict some outcomes perfectly (separation).")
        self.direction = direction


def resolve_family(family: str) -> str:
    if str(family).lower() not in _FAMILIES:
        raise InputError(
            f"Unknown family {family!r}. Choose gaussian, binomial (logit) or poisson."
        )
    return _FAMILIES[family.lower()]


def check_outcome(family: str, outcome: Floats, name: str) -> None:
    outside = (outcome < 0) | ((outcome > 1) & (family == "binomial"))
    if outside.any():
        allowed = "between 0 and 1" if family == "binomial" else "of zero or more"
        raise InputError(
            f"The {family} family needs outcomes {allowed}, but `{name}` holds "
            f"{outcome[outside][0]:g}. Recode it, or use the gaussian family."
        )
    if informative_rows(family, outcome, [np.zeros(len(outcome), dtype=np.intp)]).sum() == 0:
        raise InputError(f"`{name}` is {outcome[0]:g} in every row, so there is nothing to fit.")


def informative_rows(
    family: str, outcome: Floats, effects: Sequence[Ints], keep: Mask | None = None
) -> Mask:
    """Leave out levels whose effect would be infinite: all zeros or, in a logit, all ones."""
    keep = np.ones(len(outcome), dtype=bool) if keep is None else keep
    while True:
        before = np.count_nonzero(keep)
        for codes in effects:
            for evidence in (outcome, 1 - outcome) if family == "binomial" else (outcome,):
                keep = keep & (np.bincount(codes, evidence * keep) > 0)[codes]
        keep = without_singletons(effects, keep)
        if np.count_nonzero(keep) == before:
            return keep


@dataclass
class GeneralisedLinear:
    """Maximises the weighted likelihood. Refits start from the first fit's linear predictor."""

    problem: Problem
    family: str
    _start: Floats | None = field(default=None, init=False)

    @property
    def refit_cost(self) -> float:
        return 4 * projection_cost(self.problem)

    @property
    def has_exact_updates(self) -> bool:
        return False

    def fit(self, keep: Mask) -> Fit:
        problem = self.problem
        keep = informative_rows(self.family, problem.y, problem.effects, keep)
        if not keep.any():
            raise IdentificationError("no level of the fixed effects has a varying outcome.")
        offset = 0.0 if problem.offset is None else problem.offset
        link = self._first_guess() if self._start is None else self._start
        enough = 1e-12 * (problem.weights * keep) @ self._moments(link)[1]
        # The first guess lies outside the model, so no step from it is too long.
        loss = np.inf if self._start is None else self._loss(link, keep)
        settled = False
        for _ in range(_MAX_STEPS):
            means, variances = self._moments(link)
            working = (problem.y - means) / variances
            value, linear = solve_weighted(
                problem, link - offset + working, problem.weights * variances, keep
            )
            if settled:
                self._start = link if self._start is None else self._start
                linear = replace(linear, dispersion=1.0, means=means)
                return with_standard_error(value, linear, problem)
            step = working - linear.residuals / linear.root_weights
            settled = bool(linear.projection.norm(step) ** 2 <= enough)
            if settled and np.abs(step[keep]).max() > 0.1:
                raise SeparationError(step * keep)
            for _ in range(30):
                if (trial := self._loss(link + step, keep)) <= loss + 1e-12 * abs(loss):
                    break
                step = step / 2
            link, loss = link + step, trial
        raise ConvergenceError(
            f"The {self.family} fit did not converge in {_MAX_STEPS} steps. Look for extreme "
            "values, or for regressors that nearly separate the outcomes."
        )

    def _first_guess(self) -> Floats:
        y = self.problem.y
        return (
            special.logit((y + 0.5) / 2)
            if self.family == "binomial"
            else np.log((y + y.mean()) / 2)
        )

    def _moments(self, link: Floats) -> tuple[Floats, Floats]:
        if self.family == "binomial":
            link = np.clip(link, -_LINK_RANGE, _LINK_RANGE)
            means = special.expit(link)
            return means, means * special.expit(-link)
        centre = np.log(self.problem.y.mean())
        means = np.exp(np.clip(link, centre - _LINK_RANGE, centre + _LINK_RANGE))
        return means, means

    def _loss(self, link: Floats, keep: Mask) -> float:
        link = link[keep]
        total = (
            np.logaddexp(0, link) if self.family == "binomial" else np.exp(np.minimum(link, 500))
        )
        return float(self.problem.weights[keep] @ (total - self.problem.y[keep] * link))
