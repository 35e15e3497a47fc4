"""What both rule regressors do around their learners: units, K, guards, diagnostics and state."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit._core.errors import AssumptionWarning, InputError
from steadfit._core.options import generator, require_choice, settings_of
from steadfit._core.progress import reporting
from steadfit._core.types import Floats, Ints, Mask, Progress, no_progress
from steadfit.rules import _diagnostics as diagnostics
from steadfit.rules._descriptions import describe_rules
from steadfit.rules._result import RulesResult, _Sample
from steadfit.rules._rule_set import Data, OneLine, RuleSet, Training, predict
from steadfit.rules._scaling import Scaling
from steadfit.rules._seeding import fit_line
from steadfit.rules._selection import Selection, by_cross_fit, by_f_test, coverage_budget
from steadfit.tables._estimator import TableEstimator, checked_weights, numeric_target

if TYPE_CHECKING:
    from steadfit.report._summary import Summary

TRIAL_EFFORT = 0.3
_ROWS_DESCRIBED = 50_000
_ROWS_PICTURED = 3_000


class RuleRegressor(RegressorMixin, TableEstimator, ABC):
    n_rules: int | str
    max_rules: int
    selection: str
    alpha: float
    random_state: Any
    progress: bool | Progress

    @abstractmethod
    def _train(
        self,
        data: Data,
        n_rules: int,
        rng: np.random.Generator,
        progress: Progress,
        effort: float,
    ) -> Training:
        """Learn two or more rules from standardised features, target and weights."""

    @abstractmethod
    def _rules_from(self, state: dict[str, Any]) -> RuleSet: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rules. `X` may be a frame with text columns and missing cells."""
        self._check_options()
        if hasattr(self, "result_"):
            del self.result_
        features = self._learn_encoding(X)
        target = numeric_target(y, len(features))
        weights = checked_weights(sample_weight, len(features))
        if not weights.all():
            features, target, weights = (each[weights > 0] for each in (features, target, weights))
        if np.ptp(target) == 0:
            raise InputError(
                f"The target is {target[0]:g} in all {len(target):,} sample(s), so there is "
                "nothing to learn. Check the column and the filter."
            )
        weights = weights / weights.mean()
        self._scaling = scaling = Scaling.fit(features, target, weights)
        data = scaling.standardise(features), scaling.standardise_target(target), weights
        rng = generator(self.random_state)

        with reporting(self.progress) as progress:
            selection = self._select(data, rng, progress)
            if selection.n_rules == 1:
                training = Training(OneLine(fit_line(*data)[None]))
            else:
                training = self._train(data, selection.n_rules, rng, progress, 1.0)
            held_out = training.held_out if selection.held_out is None else selection.held_out
            if held_out is None:
                held_out = self._hold_out(data, selection.n_rules, rng)
        self._rules, self.loss_curve_ = training.rules, training.losses
        name = getattr(y, "name", None) or "y"
        self._adopt(self._describe(data, features, str(name), selection, held_out, rng))
        for message in self.result_.warnings:
            warnings.warn(message, AssumptionWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Floats:
        """The prediction of each row's rule. Warns of rows that the guard had to hold back."""
        prediction, extrapolated = self._evaluate(self._encode(X))
        _warn_of_guard(extrapolated)
        return prediction

    def route(self, X: Any) -> Ints:
        """The number of each row's rule, from 0."""
        features = self._encode(X)
        return self._rules.route(self._scaling.standardise(features))

    def extrapolated(self, X: Any) -> Mask:
        """The rows whose features or prediction the guard holds near the training range."""
        return self._evaluate(self._encode(X))[1]

    def contributions(self, X: Any) -> pd.DataFrame:
        """Each row's prediction as a sum: one column a feature, the intercept, and the guard."""
        features = self._encode(X)
        lines = self._scaling.restore_lines(self._row_lines(self._scaling.standardise(features)))
        lines[:, :-1] *= self._scaling.hold(features)
        total = lines.sum(axis=1)
        return pd.DataFrame(
            np.column_stack([lines, self._scaling.hold_target(total) - total]),
            columns=[*self.result_.feature_names, "(intercept)", "(guard)"],
            index=X.index if isinstance(X, pd.DataFrame) else None,
        )

    def summary(self) -> "Summary":
        """The rules and their diagnostics, to print or to show in a notebook."""
        check_is_fitted(self)
        return self.result_.summary()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _check_options(self) -> None:
        is_count = isinstance(self.n_rules, Integral) and self.n_rules >= 1
        if not is_count and self.n_rules not in ("auto", "coverage"):
            raise InputError(
                f'`n_rules` must be "auto", "coverage" or at least 1; got {self.n_rules!r}.'
            )
        require_choice("selection", self.selection, ("cross-fit", "f-test"))
        if not 0 < self.alpha < 1 or self.max_rules < 1:
            raise InputError("`alpha` must lie between 0 and 1, and `max_rules` be at least 1.")

    def _quick_learner(self, data: Data, rng: np.random.Generator) -> Callable[[int], RuleSet]:
        """Rules for two or more K on the same rows, at a fraction of a real fit's effort."""
        return lambda n_rules: self._train(data, n_rules, rng, no_progress, TRIAL_EFFORT).rules

    def _trial(
        self, data: Data, rng: np.random.Generator, seen: Ints, unseen: Ints
    ) -> Callable[[int], Floats]:
        """For any K, predictions for `unseen` by a quick, guarded fit on `seen`."""
        features, target, weights = (each[seen] for each in data)
        part = features, target, weights / weights.mean()
        guard, learner = Scaling.fit(*part), cache(partial(self._quick_learner, part, rng))

        def predictions(n_rules: int) -> Floats:
            rules = OneLine(fit_line(*part)[None]) if n_rules == 1 else learner()(n_rules)
            return guard.hold_target(predict(rules, guard.hold(data[0][unseen])))

        return predictions

    def _select(self, data: Data, rng: np.random.Generator, progress: Progress) -> Selection:
        features, target, weights = data
        n_rows, n_features = features.shape
        budget = coverage_budget(n_rows, n_features)
        if self.n_rules != "auto":
            n_rules = budget if self.n_rules == "coverage" else int(self.n_rules)
            if n_rules > 1 and n_rows < n_rules * (n_features + 1):
                raise InputError(
                    f"{n_rows:,} rows are too few for {n_rules:,} rules of {n_features + 1:,} "
                    f"coefficients each. Ask for at most {max(n_rows // (n_features + 1), 1):,}."
                )
            return Selection(n_rules, np.empty(0))
        most = min(self.max_rules, budget)
        if most == 1:
            return Selection(1, np.empty(0))
        trial = partial(self._trial, data, rng)
        if self.selection == "f-test":
            return by_f_test(trial, target, weights, n_features, most, self.alpha)
        return by_cross_fit(trial, target, weights, most, self.alpha, rng, progress)

    def _hold_out(self, data: Data, n_rules: int, rng: np.random.Generator) -> Floats:
        held_out = np.full(len(data[1]), np.nan)
        rows = rng.permutation(len(held_out))[: 4 * _ROWS_DESCRIBED]
        unseen, seen = np.split(rows, [len(rows) // 4])
        if len(unseen) and len(seen) >= n_rules:
            held_out[unseen] = self._trial(data, rng, seen, unseen)(n_rules)
        return held_out

    def _describe(
        self,
        data: Data,
        raw: Floats,
        target_name: str,
        selection: Selection,
        held_out: Floats,
        rng: np.random.Generator,
    ) -> RulesResult:
        (features, target, weights), scaling, rules = data, self._scaling, self._rules
        n_rules, unit, routes = len(rules.lines), scaling.scale[-1], rules.route(features)
        rule_rmse, rmse = diagnostics.errors_by_rule(held_out - target, weights, routes, n_rules)
        varies = (scaling.high > scaling.low)[:-1]
        stability, fidelity = diagnostics.stability_and_fidelity(
            rules, features, ~self._encoder.is_indicator & varies, rng
        )
        doubts = []
        if min(stability, fidelity) < diagnostics.TRUSTWORTHY:
            doubts.append(
                f"These lines are not explanations: after a small step {stability:.0%} of rows "
                f"keep their rule, and slope fidelity is {fidelity:.2f}. Use them to predict, and "
                "use a few rules with explicit regions to explain."
            )
        lines, borders = scaling.restore_lines(rules.lines), getattr(rules, "borders", None)
        some = rng.permutation(len(raw))[:_ROWS_DESCRIBED]
        shares = np.bincount(routes, weights, n_rules) / weights.sum()
        return RulesResult(
            target=target_name,
            feature_names=list(self._encoder.feature_names),
            n_rules=n_rules,
            n_obs=len(target),
            coef=lines[:, :-1],
            intercept=lines[:, -1],
            shares=shares,
            usual_ranges=diagnostics.usual_ranges(raw[some], routes[some], n_rules),
            borders=None if borders is None else scaling.on_raw_features(borders),
            rule_of_region=getattr(rules, "rule_of_region", None),
            rule_rmse=rule_rmse * unit,
            held_out_rmse=float(rmse * unit),
            target_std=float(unit),
            feature_std=scaling.scale[:-1] * varies,
            stability=stability,
            slope_fidelity=fidelity,
            rmse_by_n_rules=selection.errors * unit if len(selection.errors) else None,
            warnings=doubts,
            settings=settings_of(self),
            _descriptions=describe_rules(self._encoder, raw, routes, shares),
            _sample=_Sample(raw[some[:_ROWS_PICTURED]], routes[some[:_ROWS_PICTURED]]),
        )

    def _adopt(self, result: RulesResult) -> None:
        self.result_, self.n_rules_ = result, result.n_rules
        self.coef_, self.intercept_ = result.coef, result.intercept
        self.stability_, self.slope_fidelity_ = result.stability, result.slope_fidelity

    def _row_lines(self, standard: Floats) -> Floats:
        """The line that predicts each row."""
        return self._rules.lines[self._rules.route(standard)]

    def _evaluate(self, features: Floats) -> tuple[Floats, Mask]:
        """The guarded predictions, and the rows that the guard touched."""
        free = np.empty(len(features))
        for start in range(0, len(features), _ROWS_DESCRIBED):
            rows = slice(start, start + _ROWS_DESCRIBED)
            standard = self._scaling.standardise(features[rows])
            lines = self._row_lines(standard)
            free[rows] = np.einsum("np,np->n", lines[:, :-1], standard) + lines[:, -1]
        free = self._scaling.restore_target(free)
        prediction = self._scaling.hold_target(free)
        return prediction, self._scaling.is_outside(features) | (prediction != free)

    def _prediction_columns(self, X: Any) -> dict[str, Any]:
        features = self._encode(X)
        prediction, extrapolated = self._evaluate(features)
        _warn_of_guard(extrapolated)
        routes = self._rules.route(self._scaling.standardise(features))
        return {"prediction": prediction, "rule": routes, "extrapolated": extrapolated}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "scaling": vars(self._scaling),
            "rules": self._rules.state(),
            "result": {
                name: each for name, each in vars(self.result_).items() if name != "_sample"
            },
            "loss_curve": self.loss_curve_,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._scaling, self.loss_curve_ = Scaling(**state["scaling"]), state["loss_curve"]
        self._adopt(RulesResult(**state["result"]))
        rules = state["rules"]
        self._rules = OneLine(**rules) if set(rules) == {"lines"} else self._rules_from(rules)


def _warn_of_guard(extrapolated: Mask) -> None:
    if extrapolated.any():
        warnings.warn(
            f"{extrapolated.sum():,} of {len(extrapolated):,} rows lie well outside the training "
            "range and were held near it. `extrapolated` marks them.",
            AssumptionWarning,
            stacklevel=3,
        )
