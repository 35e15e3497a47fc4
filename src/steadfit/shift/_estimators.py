"""Kernel ridge regression and classification, weighted for a changed outcome mix."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import ClassifierMixin, RegressorMixin

from steadfit._core.errors import InputError
from steadfit._core.messages import warn
from steadfit._core.options import (
    generator,
    require_choice,
    require_count,
    require_fraction,
    require_switch,
)
from steadfit._core.progress import reporting
from steadfit._core.threads import keeping_warning_filters
from steadfit._core.types import Floats, Progress
from steadfit.features._estimator import (
    TableEstimator,
    checked_weights,
    class_target,
    numeric_target,
    probability_columns,
)
from steadfit.report import _wording as words
from steadfit.shift._compare import shift_for
from steadfit.shift._result import WEIGHTINGS
from steadfit.shift._ridge._calibration import best_sharpness, per_class, probabilities
from steadfit.shift._ridge._conformal import Errors
from steadfit.shift._ridge._fit import Fit, Settings, fit_ridge
from steadfit.shift._ridge._kernels import KERNELS, Expansion, Kernel
from steadfit.shift._ridge._sample import Scaling
from steadfit.shift._view import ShiftResult

_DEFAULT_LEVEL = 0.95
_OUTCOME_LEVEL = 0.9
_N_DRAWS = 30
_OLDER_FILE = "This model's file is older than intervals for outcomes."


@dataclass(eq=False, repr=False, kw_only=True)
class KernelEstimator(TableEstimator, ABC):
    _outcome: ClassVar[str]

    weighting: str = "target"
    kernel: str = "gaussian"
    regularization: float | str = "auto"
    bandwidth: float | str = "auto"
    degree: int = 3
    fit_intercept: bool = True
    standardize: bool = True
    solver: str = "auto"
    n_centres: int = 1_000
    random_state: Any = 0
    progress: bool | Progress = False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_function")

    @keeping_warning_filters
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_new: Any = None, shift: Any = None
    ) -> Self:
        """Fit for the unlabelled rows `X_new`, or with known weights.

        `shift` is a result of `estimate_target_shift` on the same X and y, in place of `X_new`.
        Its weights multiply `sample_weight`.
        """
        settings, rng = self._settings(), generator(self.random_state)
        if X_new is not None and shift is not None:
            raise InputError("Both `X_new` and `shift` were given. Give one of them.")
        # A refit that fails must not leave the old function behind a new encoding.
        for name in ("_function", "shift_"):
            self.__dict__.pop(name, None)
        features = self._learn_encoding(X)
        targets = self._targets(y, len(features))
        weights, draws = checked_weights(sample_weight, len(features)), None
        if X_new is not None:
            shift = shift_for(self, X, y, X_new, self._outcome)
        if shift is not None:
            weights, draws = _shifted_weights(shift, weights, self.weighting)
        with reporting(self.progress) as progress:
            fit = fit_ridge(
                features,
                targets,
                weights,
                settings,
                weight_draws=draws,
                is_classes=self._outcome == "classes",
                rng=rng,
                progress=progress,
            )
        self._calibrate(fit)
        self.shift_ = shift
        if isinstance(shift, ShiftResult):
            self._caveat = shift._caveat(self.weighting)
        self.regularization_, self.solver_ = fit.regularization, fit.solver
        # The centres may be the caller's own array.
        function = replace(fit.function, centres=fit.function.centres.copy())
        changes = fit.changes and replace(fit.changes, centres=function.centres)
        self._set_fitted(fit.scaling, function, changes)
        return self

    def predict_interval(self, X: Any, level: float = _DEFAULT_LEVEL) -> Floats:
        """Lower and upper ends, on the last axis, of the prediction or the decision function.

        They cover the uncertainty of the estimated weights only: not the noise in a new outcome,
        nor the error of the fit under known weights.
        """
        require_fraction("level", level)
        rows = self._scaled(X)
        return self._interval(rows, self._function(rows), level)

    @abstractmethod
    def _targets(self, y: Any, n_rows: int) -> Floats:
        """What the kernel is fitted to, one column an output."""

    @abstractmethod
    def _calibrate(self, fit: Fit) -> None:
        """Learn whatever depends on the left-out predictions."""

    def _scaled(self, X: Any) -> Floats:
        features = self._encode(X)
        return self._scaling(features)

    def _scores(self, X: Any) -> Floats:
        rows = self._scaled(X)
        return self._function(rows)

    def _interval(self, rows: Floats, values: Floats, level: float) -> Floats:
        if self._changes is None:
            raise InputError(
                "This model's weights were not estimated from the outcome mix, so their "
                "uncertainty is unknown. Fit it with `X_new` or `shift`, and weighting='target'."
            )
        n_draws = len(self._changes.intercept) // values.shape[1]
        changes = self._changes(rows).reshape(*values.shape, n_draws)
        margins = stdtrit(n_draws, (1 + level) / 2) * np.sqrt((changes**2).mean(axis=2))
        ends = np.stack([values - margins, values + margins], axis=-1)
        return ends[:, 0] if values.shape[1] == 1 else ends

    def _settings(self) -> Settings:
        require_choice("weighting", self.weighting, WEIGHTINGS)
        require_choice("kernel", self.kernel, KERNELS)
        require_choice("solver", self.solver, ("auto", "exact", "nystrom"))
        for name in ("degree", "n_centres"):
            require_count(name, getattr(self, name))
        for name in ("fit_intercept", "standardize"):
            require_switch(name, getattr(self, name))
        return Settings(
            kernel=self.kernel,
            regularization=_positive_or_auto("regularization", self.regularization),
            bandwidth=_positive_or_auto("bandwidth", self.bandwidth),
            degree=int(self.degree),
            fit_intercept=bool(self.fit_intercept),
            standardize=bool(self.standardize),
            solver=self.solver,
            n_centres=int(self.n_centres),
        )

    def _set_fitted(self, scaling: Scaling, function: Expansion, changes: Expansion | None) -> None:
        self._scaling, self._function, self._changes = scaling, function, changes
        self.bandwidth_, self.n_centres_ = function.kernel.bandwidth, len(function.centres)

    def _state(self) -> dict[str, Any]:
        state, changes = super()._state(), self._changes
        return state | {
            "scaling": vars(self._scaling),
            "kernel": vars(self._function.kernel),
            "centres": self._function.centres,
            "function": (self._function.coefficients, self._function.intercept),
            "changes": changes and (changes.coefficients, changes.intercept),
            "regularization": self.regularization_,
            "solver": self.solver_,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.regularization_, self.solver_ = state["regularization"], state["solver"]
        self.shift_ = None
        kernel, centres = Kernel(**state["kernel"]), state["centres"]
        self._set_fitted(
            Scaling(**state["scaling"]),
            Expansion(kernel, centres, *state["function"]),
            state["changes"] and Expansion(kernel, centres, *state["changes"]),
        )


def _shifted_weights(shift: Any, weights: Floats, weighting: str) -> tuple[Floats, Floats | None]:
    if not (hasattr(shift, "weights") and hasattr(shift, "weight_draws")):
        raise InputError(
            f"`shift` must be a result of estimate_target_shift; got a {type(shift).__name__}. "
            "Give known weights as `sample_weight`."
        )
    if len(shift.weights) != len(weights):
        raise InputError(
            f"`shift` was estimated on {len(shift.weights):,} training rows, but X has "
            f"{len(weights):,}. Give the same rows to both."
        )
    if weighting == "covariate":
        return checked_weights(weights * shift.covariate.weights, len(weights)), None
    product = checked_weights(weights * shift.weights, len(weights))
    return product, weights * shift.weight_draws(_N_DRAWS)


def _positive_or_auto(name: str, value: Any) -> float | None:
    if isinstance(value, str) and value == "auto":
        return None
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"`{name}` must be a positive number or 'auto'; got {value!r}.")
    return float(value)


class TargetShiftKernelRidge(RegressorMixin, KernelEstimator):
    """Kernel ridge regression, weighted for a changed distribution of the outcome.

    Minimises (1/n) Σ w_i (f(x_i) + b − y_i)² + λ‖f‖², with the intercept b unpenalised.

    Args:
        weighting: The weights that `X_new` or `shift` gives: "target", for a changed mix of
            outcomes, or "covariate", for a changed mix of features.
        kernel: "gaussian", "matern", "polynomial" or "linear".
        regularization, bandwidth: λ and the kernel's length: a positive number, or "auto" to
            minimise the weighted leave-one-out error.
        degree: Of the polynomial kernel.
        fit_intercept: Whether there is a b.
        standardize: Scale each column robustly. The Gaussian and Matérn kernels also draw in its
            tails.
        solver: "exact", "nystrom", or "auto", which is exact up to 2,000 distinct rows.
        n_centres: The most rows that the Nyström solver builds the function from.
        random_state: The seed of everything random.
        progress: True for a bar on standard error, or a callback (stage, done, total).

    Attributes:
        regularization_, bandwidth_, solver_, n_centres_: What the fit used.
        shift_: The estimated shift, or None. It is not saved.
    """

    _outcome = "continuous"
    _errors: Errors | None = None

    def predict(self, X: Any) -> Floats:
        return self._scores(X)[:, 0]

    def predict_outcome_interval(
        self, X: Any, level: float = _OUTCOME_LEVEL
    ) -> tuple[Floats, Floats]:
        """The lower and the upper ends of an interval for each row's own outcome.

        They hold a share `level` of the outcomes of rows that are like the weighted training rows.
        """
        require_fraction("level", level)
        return self._outcome_interval(self.predict(X), level)

    def _outcome_interval(self, predictions: Floats, level: float) -> tuple[Floats, Floats]:
        if self._errors is None:
            raise InputError(f"{_OLDER_FILE} Fit it again.")
        margins = self._errors.margins(predictions, level)
        if np.isinf(margins).any():
            warn(
                f"The weighted training rows are too few to bound {words.level(level)} of "
                "outcomes, so those intervals are infinite. Lower the level, or add rows."
            )
        return predictions - margins, predictions + margins

    def _targets(self, y: Any, n_rows: int) -> Floats:
        return numeric_target(y, n_rows)[:, None]

    def _calibrate(self, fit: Fit) -> None:
        self._errors = fit.errors

    def _prediction_columns(self, X: Any) -> dict[str, Any]:
        # Encoded once, so that a warning about these rows is given and counted once.
        rows = self._scaled(X)
        values = self._function(rows)
        columns = {"prediction": values[:, 0]}
        if self._changes is not None:
            columns["lower"], columns["upper"] = self._interval(rows, values, _DEFAULT_LEVEL).T
        if self._errors is not None:
            ends = self._outcome_interval(values[:, 0], _OUTCOME_LEVEL)
            columns["outcome_lower"], columns["outcome_upper"] = ends
        return columns

    def _column_notes(self) -> list[str]:
        """What `steadfit predict` says of its columns, whose names go in the braces."""
        notes = [
            f"`{{outcome_lower}}` to `{{outcome_upper}}` should hold {words.level(_OUTCOME_LEVEL)} "
            "of outcomes, if these rows are like the weighted training rows."
        ]
        if self._errors is None:
            notes = [f"{_OLDER_FILE} Fit it again to get them."]
        elif self._caveat:
            notes[0] += " Given the warning, they may hold far fewer."
        if self._changes is not None:
            notes.append(
                "`{lower}` to `{upper}` is no interval for the outcome: it shows only how far the "
                f"prediction could move with the estimated weights ({words.level(_DEFAULT_LEVEL)})."
            )
        return notes

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"errors": self._errors and vars(self._errors)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._errors = Errors(**state["errors"]) if state.get("errors") else None


class TargetShiftKernelClassifier(ClassifierMixin, KernelEstimator):
    """Kernel ridge classification, weighted for changed class shares.

    Fits ±1 for two classes, and otherwise one such function for each class against the rest.
    The parameters and attributes are those of `TargetShiftKernelRidge`, and `classes_`.
    """

    _outcome = "classes"

    def decision_function(self, X: Any) -> Floats:
        """One score a row for two classes, positive for the second; otherwise one a class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = per_class(self._scores(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated on weighted leave-one-out predictions; they keep the order of the scores."""
        return probabilities(self._scores(X), self._sharpness)

    def _targets(self, y: Any, n_rows: int) -> Floats:
        self.classes_, codes = class_target(y, n_rows)
        if len(self.classes_) < 2:
            raise InputError("The target holds only one class. Give rows of two classes or more.")
        signs = np.where(codes[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        return signs[:, 1:] if len(self.classes_) == 2 else signs

    def _calibrate(self, fit: Fit) -> None:
        assert fit.validated is not None
        assert fit.left_out_predictions is not None
        rows = fit.validated
        self._sharpness = best_sharpness(
            fit.left_out_predictions, rows.targets, rows.weights, rows.counts.sum()
        )

    def _prediction_columns(self, X: Any) -> dict[str, Any]:
        chances = self.predict_proba(X)
        return probability_columns(self.classes_[chances.argmax(axis=1)], self.classes_, chances)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": self.classes_, "sharpness": self._sharpness}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.classes_, self._sharpness = state["classes"], state["sharpness"]
