"""A model corrected for an estimated shift, and what that is worth on the new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from steadfit._core.options import generator
from steadfit._core.types import Floats, Ints, Mask
from steadfit.shift._estimators import (
    KernelEstimator,
    TargetShiftKernelClassifier,
    TargetShiftKernelRidge,
)
from steadfit.shift._mix import weights_from
from steadfit.shift._powered import around
from steadfit.shift._result import Correction
from steadfit.shift._tables import Options, Tables
from steadfit.shift._view import ShiftResult

_HELD_OUT_SHARE = 0.25
_MAX_TRIAL_ROWS = 20_000
_MIN_HELD_OUT = 10


def kernel_model(tables: Tables, options: Options) -> KernelEstimator:
    kind = TargetShiftKernelRidge if tables.classes is None else TargetShiftKernelClassifier
    return kind(random_state=options.random_state, progress=options.progress)


def fit_corrected(model: Any, X: Any, y: Any, shift: ShiftResult, is_test: Mask | None) -> None:
    """Fit a kernel estimator for the new rows, without the test rows. Rows are those of `shift`."""
    weights = None if is_test is None else ~is_test * _split_weights(shift, is_test)
    model.fit(X, y, sample_weight=weights, shift=shift)


def with_corrections(
    shift: ShiftResult, tables: Tables, model: Any, is_test: Mask | None = None
) -> ShiftResult:
    """Measured on labelled new rows. Without any, forecast only if target shift is the account."""
    rng = generator(model.random_state)
    if shift.labels is None:
        is_credible = shift.diagnosis in ("none", "target") and shift.is_identified
        forecast = _forecast(shift, tables, model, is_test, rng) if is_credible else None
        return replace(shift, correction=forecast)
    balance = np.ones(shift.n_obs) if is_test is None else ~is_test * _split_weights(shift, is_test)
    seen = rng.permutation(np.flatnonzero(balance))[:_MAX_TRIAL_ROWS]
    rows = np.flatnonzero(~np.isnan(tables.new_outcomes))
    if np.ptp(tables.outcomes[seen]) == 0:
        return shift
    plain, *weighted = (
        _losses(
            model,
            tables,
            seen,
            balance * each,
            tables.new_features[rows],
            tables.new_outcomes[rows],
        )
        for each in (1.0, shift.weights, shift.covariate.weights)
    )
    by_outcome, by_features = (_measured(shift, plain, losses) for losses in weighted)
    covariate = replace(shift.covariate, correction=by_features)
    return replace(shift, correction=by_outcome, covariate=covariate)


def _losses(
    model: Any, tables: Tables, seen: Ints, weights: Floats, features: Floats, truth: Floats
) -> Floats:
    """Of a copy of the model that is fitted to the training rows `seen`."""
    fitted = clone(model).fit(tables.features[seen], tables.outcomes[seen], weights[seen])
    predictions = fitted.predict(features)
    return (predictions - truth) ** 2 if tables.classes is None else 1.0 * (predictions != truth)


def _measured(shift: ShiftResult, plain: Floats, weighted: Floats) -> Correction:
    is_classes, changes = shift.classes is not None, weighted - plain
    low, high = around(changes.mean(), changes, shift.n_new, 1 - shift.alpha, is_classes).ends
    before, after, scale = float(plain.mean()), float(weighted.mean()), 1.0
    if not is_classes:
        before, after = before**0.5, after**0.5
        scale = before + after or 1.0  # As a² − b² = (a − b)(a + b).
    return Correction(
        measure="error rate" if is_classes else "RMSE",
        before=before,
        after=after,
        change_interval=(low / scale, high / scale),
        n_held_out=len(changes),
        is_measured=True,
    )


def _forecast(
    shift: ShiftResult, tables: Tables, model: Any, is_test: Mask | None, rng: np.random.Generator
) -> Correction | None:
    """Fit with and without the weights, and score both under them on held-out training rows.

    The interval is a bootstrap over those rows and the weights' uncertainty.
    """
    if is_test is None:
        is_test = rng.permutation(shift.n_obs) < _HELD_OUT_SHARE * shift.n_obs
        balance = np.ones(shift.n_obs)
    else:
        balance = _split_weights(shift, is_test)
    seen, unseen = (
        rng.permutation(np.flatnonzero(rows))[:_MAX_TRIAL_ROWS] for rows in (~is_test, is_test)
    )
    if len(unseen) < _MIN_HELD_OUT or np.ptp(tables.outcomes[seen]) == 0:
        return None
    if not (shift.weights[seen].any() and shift.weights[unseen].any()):
        return None
    is_classes, outcomes = shift.classes is not None, tables.outcomes[unseen]
    losses = np.array(
        [
            _losses(model, tables, seen, weights, tables.features[unseen], outcomes)
            for weights in (np.ones(shift.n_obs), balance * shift.weights)
        ]
    )

    def errors(weights: Floats) -> Floats:
        weights = weights * balance[unseen]
        means = losses @ weights / weights.sum()
        return means if is_classes else np.sqrt(means)

    changes = []
    for curve in shift._mix.curve_draws:
        drawn = weights_from(curve, shift._mix.grid, outcomes, shift._max_weight)
        changes.append(np.diff(errors(rng.exponential(size=len(unseen)) * drawn)))
    before, after = errors(shift.weights[unseen]).tolist()
    low, high = np.quantile(changes, [shift.alpha / 2, 1 - shift.alpha / 2]).tolist()
    return Correction(
        measure="error rate" if is_classes else "RMSE",
        before=before,
        after=after,
        change_interval=(low, high),
        n_held_out=len(unseen),
    )


def _split_weights(shift: ShiftResult, is_test: Mask) -> Floats:
    """Weights that give each side of a user's split the outcome mix of both together.

    The shift's weights start from that mix, and one side may be far from it: test sets are often
    balanced on purpose.
    """
    if shift.bin_edges is None:
        cells = shift._outcomes.astype(np.intp)
    else:
        cells = np.searchsorted(shift.bin_edges[1:-1], shift._outcomes, side="right")
    shares, weights = np.bincount(cells) / len(cells), np.empty(len(cells))
    for side in (is_test, ~is_test):
        own = cells[side]
        weights[side] = shares[own] / (np.bincount(own)[own] / len(own))
    return weights
