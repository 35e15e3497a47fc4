"""The new rows as a whole against the training rows: the mix, both weights, and a diagnosis."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit._core.errors import AssumptionWarning
from steadfit._core.messages import warn
from steadfit._core.options import generator
from steadfit._core.types import Floats
from steadfit.shift._batch import Findings, examine
from steadfit.shift._covariate import DensityRatio, estimate_density_ratio
from steadfit.shift._plan import Planner
from steadfit.shift._powered import tabulated
from steadfit.shift._result import ENOUGH_OVERLAP, CovariateShift, Diagnosis, LabelCheck
from steadfit.shift._sentences import rejection
from steadfit.shift._tables import Options, Tables, encode_tables, score_tables
from steadfit.shift._view import ShiftResult

_BINS = 10
# Outcome weights that pass the test may rest on few rows, as when a rare class becomes common.
_LEAST_OVERLAP = 0.5


def shift_for(model: Any, X: Any, y: Any, X_new: Any, outcome: str) -> ShiftResult:
    """The estimate under `model`'s own options, with the warnings that concern its weights."""
    options = Options(outcome=outcome, random_state=model.random_state, progress=model.progress)
    result = compare(encode_tables(X, y, X_new, None, options), options)
    is_covariate = getattr(model, "weighting", None) == "covariate"
    for message in filter(None, [result._caveat("covariate")]) if is_covariate else result.warnings:
        warn(message, AssumptionWarning)
    return result


def compare(tables: Tables, options: Options) -> ShiftResult:
    rng, alpha, outcomes = generator(options.random_state), options.alpha, tables.outcomes
    scores, doubts = score_tables(tables, options, rng)
    ratio = estimate_density_ratio(
        tables.features, tables.new_features, tables.encoder.sources, scores, rng.spawn(1)[0]
    )
    everyone = np.arange(len(tables.new_features))
    found = examine(tables, scores, everyone, options, rng, ratio.witness)
    mix, checks, doubts = found.mix, found.checks, found.doubts + doubts
    n_clipped = int(np.count_nonzero(np.interp(outcomes, mix.grid, mix.curve) > options.max_weight))
    if n_clipped:
        doubts.append(
            f"{n_clipped:,} weights were clipped to {options.max_weight:g}, which biases a "
            "corrected model towards the old mix."
        )
    clipped = np.minimum(ratio.ratios, options.max_weight)
    covariate = CovariateShift(
        **_weight_fields(clipped / clipped.mean()),
        n_clipped=int(np.count_nonzero(ratio.ratios > options.max_weight)),
        overlap=ratio.overlap,
        features=tables.column_names(ratio.drivers),
    )
    labels = _label_check(found, covariate.weights)
    result = ShiftResult(
        target=tables.target,
        outcome=tables.kind,
        n_obs=len(outcomes),
        n_new=len(everyone),
        **_weight_fields(found.weights),
        n_clipped=n_clipped,
        classes=tables.classes,
        **(
            _continuous_fields(found, outcomes, alpha)
            if tables.classes is None
            else _class_fields(found, outcomes)
        ),
        alpha=alpha,
        change_p_value=found.p_change,
        assumption_p_value=found.p_assumption,
        violating_features=tables.column_names(checks.culprits) * (found.p_assumption < alpha),
        violation=checks.violation,
        violation_interval=checks.violation_interval,
        is_testable=checks.is_testable,
        diagnosis=_diagnosis(found, ratio, labels, alpha),
        covariate=covariate,
        labels=labels,
        strength=mix.strength,
        is_identified=mix.is_identified,
        warnings=doubts,
        settings=options.settings(tables.kind),
        _mix=mix,
        _outcomes=outcomes,
        _max_weight=options.max_weight,
        _planner=Planner.of(
            tables, scores, [np.ones(len(outcomes)), found.weights, covariate.weights], 1 - alpha
        ),
    )
    if result.assumption_holds:
        return result
    return replace(result, warnings=[rejection(result), *doubts])


def _diagnosis(
    found: Findings, ratio: DensityRatio, labels: LabelCheck | None, alpha: float
) -> Diagnosis:
    """The simplest account that no test refutes."""
    fits_target = found.p_assumption >= alpha
    if fits_target and found.p_change >= alpha:
        return "none"
    overlaps = ratio.overlap >= ENOUGH_OVERLAP
    fits_covariate = overlaps and (labels is None or labels.covariate_p_value >= alpha)
    if fits_target:
        if ratio.overlap < _LEAST_OVERLAP:
            return "neither"
        is_simpler = found.checks.is_testable and not (
            ratio.needs_outcome or ratio.outcome_suffices
        )
        return "covariate" if fits_covariate and is_simpler else "target"
    if found.checks.p_assumption < alpha:
        if overlaps and ratio.needs_outcome:
            return "mixed"
        return "covariate" if fits_covariate else "neither"
    # Only the labels object, and a covariate shift needs a change in the features.
    return "covariate" if fits_covariate and (ratio.drivers or ratio.needs_outcome) else "neither"


def _label_check(found: Findings, covariate_weights: Floats) -> LabelCheck | None:
    if (labelled := found.labelled) is None:
        return None
    return LabelCheck(
        n_labels=len(labelled.rows),
        margins_alone=labelled.margins_alone(),
        unlabelled_estimates=found.mix.estimate,
        target_p_value=found.p_from_labels,
        covariate_p_value=labelled.p_of_covariate_shift(covariate_weights),
    )


def _weight_fields(weights: Floats) -> dict[str, Any]:
    return {
        "weights": weights,
        "weight_bound": float(weights.max()),
        "effective_sample_size": float(weights.sum() ** 2 / (weights @ weights)),
    }


def _class_fields(found: Findings, codes: Floats) -> dict[str, Any]:
    return {
        "old_proportions": np.bincount(codes.astype(np.intp)) / len(codes),
        "proportions": found.estimates,
        "intervals": found.intervals,
        **dict.fromkeys(("bin_edges", "old_mean", "mean", "mean_interval")),
    }


def _continuous_fields(found: Findings, outcomes: Floats, alpha: float) -> dict[str, Any]:
    """Shares of the training deciles. Each range includes its lower edge."""
    mix, ordered = found.mix, np.sort(outcomes)
    edges = np.append(np.unique(ordered[np.arange(_BINS) * len(ordered) // _BINS]), ordered[-1])
    ordered = ordered[:: max(len(ordered) // 50_000, 1)]
    bins = np.searchsorted(edges[1:-1], ordered, side="right")

    def shares(curve: Floats) -> Floats:
        mass = np.bincount(bins, np.interp(ordered, mix.grid, curve), len(edges) - 1)
        return mass / mass.sum()

    if found.labelled is None:
        proportions, draws = shares(mix.curve), [shares(curve) for curve in mix.curve_draws]
        intervals = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0).T
    else:
        proportions, intervals = tabulated(found.labelled.range_shares(edges))
    return {
        "bin_edges": edges,
        "old_proportions": shares(np.ones(len(mix.grid))),
        "proportions": proportions,
        "intervals": intervals,
        "old_mean": float(outcomes.mean()),
        "mean": float(found.estimates[0]),
        "mean_interval": tuple(np.ravel(found.intervals).tolist()),
    }
