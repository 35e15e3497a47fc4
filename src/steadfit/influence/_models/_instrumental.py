"""Two-stage least squares, and the strength of its first stage."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit._core.errors import IdentificationError
from steadfit._core.least_squares import Projection
from steadfit._core.types import Floats, Mask
from steadfit.influence._models._fit import Fit, Linearisation
from steadfit.influence._models._linear import (
    LeastSquares,
    identified_part,
    projection_cost,
    snap_to_zero,
    solves_directly,
)
from steadfit.influence._models._problem import Instruments, Problem
from steadfit.influence._models._variance import (
    count_degrees,
    small_sample_factor,
    with_standard_error,
)

WEAK_F = 10.0


@dataclass(frozen=True)
class FirstStage:
    f_statistic: float
    index: Floats
    """The combination of instruments that predicts the regressor, for every row."""
    regressor: Floats

    def is_destroyed_in(self, after: "FirstStage", weights: Floats) -> bool:
        """Whether the instruments lose most of their strength, or act the other way."""
        turned = (weights * self.index) @ after.regressor <= 0
        return bool(turned or after.f_statistic < min(WEAK_F, self.f_statistic / 2))


@dataclass(frozen=True)
class _Stages:
    """Unscaled vectors, with the controls and the other endogenous regressors taken out."""

    controls: Projection
    instruments: Projection
    x: Floats
    predicted_x: Floats
    y: Floats
    y_floor: float


@dataclass(frozen=True)
class TwoStageLeastSquares:
    """The estimate is Σ weight·x̂·ỹ / Σ weight·x̂·x̃, where x̂ is the first stage's prediction."""

    problem: Problem
    instruments: Instruments

    @property
    def refit_cost(self) -> float:
        return projection_cost(self.problem) * (1.5 + 0.1 * len(self.instruments.columns))

    @property
    def has_exact_updates(self) -> bool:
        return len(self.instruments.columns) == 1 and solves_directly(self.problem)

    def fit(self, keep: Mask) -> Fit:
        value, linear = self._linearise(self._stages(keep), keep)
        return with_standard_error(value, linear, self.problem)

    def first_stage(self, keep: Mask) -> FirstStage:
        """A Wald F under the audit's own errors, conditional on other endogenous regressors."""
        if self.instruments.x_is_exogenous:
            return self._auditing_endogenous().first_stage(keep)
        problem, stages = self.problem, self._stages(keep)
        basis, weights = stages.instruments.basis, stages.instruments.weights
        _, linear = self._linearise(stages, keep)
        n_obs, n_parameters, n_clusters = count_degrees(linear, problem)
        n_restrictions = len(basis) - len(self.instruments.other_endogenous)
        n_parameters = min(n_parameters + n_restrictions - 1, n_obs - 1)
        slopes, errors = basis @ (weights * stages.x), stages.x - stages.predicted_x
        if problem.vcov == "iid":
            variances = [np.eye(len(basis)) * (weights @ errors**2) / (n_obs - n_parameters)]
        else:
            factor = small_sample_factor(problem.vcov, n_obs, n_parameters, n_clusters)
            parts = []
            for sign, codes in problem.cluster_terms or ((1, np.arange(problem.n_rows)),):
                sums = np.array([np.bincount(codes, row) for row in basis * weights * errors])
                parts.append(sign * factor * sums @ sums.T)
            variances = [np.sum(parts, axis=0)]
            if len(parts) > 1 and np.linalg.eigvalsh(variances[0])[0] < 0:
                variances = parts[:2]  # As for the standard error, the more cautious one-way.
        wald = min(slopes @ np.linalg.pinv(v) @ slopes if v.any() else np.inf for v in variances)
        return FirstStage(float(wald / n_restrictions), stages.predicted_x, stages.x)

    def sign_factors(self, null: float) -> list[LeastSquares]:
        """The reduced form and first stage, on a fixed index: flipping either flips the ratio."""
        problem = self.problem
        stages = self._stages(np.ones(problem.n_rows, dtype=bool))
        return [
            LeastSquares(replace(problem, y=outcome, x=stages.predicted_x, instruments=None))
            for outcome in (stages.y - null * stages.x, stages.x)
        ]

    def _auditing_endogenous(self) -> "TwoStageLeastSquares":
        problem, (first, *_) = self.problem, self.instruments.other_endogenous
        instruments = Instruments(
            columns=self.instruments.columns[:-1],
            other_endogenous=self.instruments.other_endogenous[1:],
        )
        controls = np.vstack([problem.controls, problem.x])
        problem = replace(problem, x=first, controls=controls, instruments=instruments)
        return TwoStageLeastSquares(problem, instruments)

    def _stages(self, keep: Mask) -> _Stages:
        problem = self.problem
        controls = Projection(problem.controls, problem.absorbed, problem.weights, keep)

        def partialled(columns: Floats) -> Floats:
            pairs = map(controls.partial_out, columns)
            kept = [column * (controls.norm(column) > floor) for column, floor in pairs]
            return np.reshape(kept, columns.shape)

        x = identified_part(problem.x, controls)
        y, y_floor = controls.partial_out(problem.y)
        spread = controls.norm(x)
        instruments = Projection(partialled(self.instruments.columns), (), problem.weights, keep)
        others = partialled(self.instruments.other_endogenous)
        if len(instruments.basis) <= len(others):
            raise IdentificationError(
                "too few instruments still vary once the controls are held fixed. Each "
                "endogenous regressor needs an instrument that is not among the controls."
            )
        if len(others):
            predicted = np.array([other - instruments.residualise(other) for other in others])
            second = Projection(predicted, (), problem.weights, keep)
            if not second.independent.all():
                raise IdentificationError("the instruments do not tell the regressors apart.")
            tests = second.basis * second.weights
            x, y = (v - np.linalg.solve(tests @ others.T, tests @ v) @ others for v in (x, y))
        predicted_x = x - instruments.residualise(x)
        if controls.norm(predicted_x) <= 1e-8 * spread:
            raise IdentificationError("the instruments do not predict it at all.")
        return _Stages(controls, instruments, x, predicted_x, y, y_floor)

    def _linearise(self, stages: _Stages, keep: Mask) -> tuple[float, Linearisation]:
        weights, strength = stages.controls.weights, stages.controls.norm(stages.predicted_x)
        value = float((weights * stages.predicted_x) @ stages.y) / strength**2
        value = snap_to_zero(value, strength, stages.y_floor)
        residuals = stages.y - value * stages.x
        # With spare instruments, a row also acts through the first stage's coefficients.
        explained = residuals - stages.instruments.residualise(residuals)
        pull = stages.predicted_x * residuals + (stages.x - stages.predicted_x) * explained
        root_weights = np.sqrt(self.problem.weights)
        return value, Linearisation(
            keep=keep,
            projection=stages.controls,
            root_weights=root_weights,
            x=stages.x * root_weights,
            loading=stages.predicted_x * root_weights / strength**2,
            residuals=residuals * root_weights,
            pull=pull * self.problem.weights / strength**2,
            n_columns=len(stages.controls.basis) + 1 + len(self.instruments.other_endogenous),
        )
