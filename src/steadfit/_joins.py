"""Where the methods meet. They pass each other arrays, weights and results, and nothing else.

Each function imports the methods that it joins, so that none loads a third one's libraries.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steadfit._core.errors import AssumptionWarning, InputError
from steadfit._core.threads import keeping_warning_filters
from steadfit.files._frames import as_frame, column_named, numeric_column

if TYPE_CHECKING:
    from steadfit.influence import AuditResult
    from steadfit.rules import ClusterwiseRegressor, RegionRegressor
    from steadfit.shift import ShiftResult

_RULE = "(rule)"


@keeping_warning_filters
def audit_rule(
    model: RegionRegressor | ClusterwiseRegressor,
    data: Any,
    rule: int,
    *,
    term: str | None = None,
    target: str | None = None,
    **options: Any,
) -> AuditResult:
    """Audit a coefficient of one learned rule, with the rule's rows held fixed.

    Args:
        model: A fitted rule regressor.
        data: A frame with its features and its target.
        rule: The rule's number, from 0.
        term: A feature's name. By default the numeric one that moves the rule's prediction most.
        target: The target's column, if it is not called as it was in the fit.
        options: Those of `audit`. They read the columns of `data` as given, not as encoded.
    """
    from steadfit.formulas._where import filter_rows
    from steadfit.influence import audit
    from steadfit.rules._regression import rule_regression

    if not hasattr(model, "route"):
        raise InputError(f"A {type(model).__name__} has no rules. Give a model made by `rules`.")
    if not hasattr(model, "result_"):
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit first.")
    frame, where = as_frame(data), options.pop("where", None)
    among = np.ones(len(frame), dtype=bool) if where is None else filter_rows(frame, where)
    regression = rule_regression(model, frame, rule, among)
    outcome = column_named(frame, target or model.result_.target)
    caveats = [
        f"The rows of rule {rule} are held fixed: a removal does not redraw its borders, and the "
        "standard errors ignore that the borders were learned. The estimate is least squares on "
        "those rows, which can differ from the rule's own regularised coefficient."
    ]
    if not regression.explains(numeric_column(frame, outcome)):
        caveats.append(
            f"Rule {rule} predicts `{outcome}` far worse here than in its fit, so this may not be "
            "the rule's coefficient. If the model was fitted to a transformed target, such as a "
            "logarithm, add that as a column and name it in `target`."
        )
        warnings.warn(caveats[-1], AssumptionWarning, stacklevel=3)

    for name in options.keys() & {"weights", "cluster", "unit"}:
        options[name] = _as_given(options[name], frame, replaced=list(regression.regressors))
    term = regression.strongest if term is None else term
    regressors = {_quotable(name): values for name, values in regression.regressors.items()}
    result = audit(
        f"`{outcome}` ~ {' + '.join(f'`{name}`' for name in regressors) or 1}",
        frame.assign(**regressors, **{_RULE: np.where(regression.is_member, rule, -1)}),
        term=_quotable(term) if isinstance(term, str) and term in regression.regressors else term,
        where=f"`{_RULE}` == {rule}",
        **options,
    )
    return _qualified(result, caveats, rule=rule, where=where)


@keeping_warning_filters
def audit_under_shift(
    formula: str,
    data: Any,
    new: Any,
    *,
    features: Sequence[str] | None = None,
    outcome: str = "auto",
    **options: Any,
) -> AuditResult:
    """Audit an estimate as it would be in a new population whose outcome mix has changed.

    Args:
        formula, data: The regression and its labelled rows.
        new: Unlabelled rows from the new population.
        features: The columns from which to estimate the new mix. By default, the formula's.
        outcome: "classes" or "continuous", as for `estimate_target_shift`.
        options: Those of `audit`. `weights` multiply the estimated ones, and `where` filters
            `data` only.
    """
    from steadfit.features._training_table import training_table
    from steadfit.formulas._commands._read import language_of
    from steadfit.formulas._design import row_values
    from steadfit.influence import audit
    from steadfit.shift import estimate_target_shift

    if not isinstance(formula, str):
        raise InputError("Under a shift the regression is refitted. Give a formula, not a model.")
    if language_of(formula):
        raise InputError(
            "A Stata command or an R call states its own weights, so a shift cannot weight it. "
            "Write the model as a formula such as `y ~ x`."
        )
    frame, own = as_frame(data), options.pop("weights", None)
    target, others = _columns_of(formula, frame)
    if not (features or others):
        raise InputError("Name the `features` from which to estimate the new mix.")
    # A row outside the estimate is outside the fit too, and is counted under its own reason.
    weights = np.ones(len(frame))
    if own is not None:
        column = row_values(own, frame, "weights")
        weights *= numeric_column(column.to_frame(str(column.name)), str(column.name))
    table = training_table(frame, target, features=features or others, where=options.get("where"))
    shared = {name: options[name] for name in options.keys() & {"random_state", "progress"}}
    shift = estimate_target_shift(
        table.features, table.typed_target(), new, outcome=outcome, **shared
    )
    weights[table.record.kept] *= shift.weights
    result = audit(formula, frame, weights=pd.Series(weights, frame.index), **options)
    caveat = (
        f"Rows are weighted to the new mix of `{target}` (W = {shift.weight_bound:.3g}). "
        "The weights are estimates and are held fixed: neither a removal nor the standard errors "
        "reflect their uncertainty."
    )
    if str(options.get("vcov")).lower() == "iid":
        caveat += " iid standard errors mistake them for precisions: use the default, HC1."
    label = "target shift" + " times your own" * (own is not None)
    return _qualified(result, [caveat, *shift.warnings], weights=label)


def with_new_class_mix(model: Any, X: Any, y: pd.Series, X_new: Any) -> tuple[Any, ShiftResult]:
    """A copy of a fitted ensemble or backbone model for the class mix of `X_new`, and that mix."""
    from steadfit.shift._compare import shift_for

    if hasattr(model, "head_"):
        (vectors, usable), (new_vectors, _) = model.embed(X), model.embed(X_new)
        moved = copy(model)
        moved.head_, shift = with_new_class_mix(model.head_, vectors, y[usable], new_vectors)
        return moved, shift
    # A class that only test rows have has no probability to move.
    known = y.isin(model.classes_).to_numpy()
    shift = shift_for(model, X[known], y[known], X_new, "classes")
    moved = model.with_class_mix(shift.proportions)
    moved._caveat = shift._caveat()
    return moved, shift


def _columns_of(formula: str, frame: pd.DataFrame) -> tuple[str, list[str]]:
    """The column of a formula's outcome, and its other columns."""
    from steadfit.formulas._formula import parse_formula

    parsed = parse_formula(formula, frame)
    outcomes = [parsed.aliases[alias] for alias in parsed.factors[parsed.outcome].aliases]
    if len(set(outcomes)) != 1:
        raise InputError("Under a shift, the formula's outcome must come from one column.")
    return outcomes[0], [name for name in parsed.aliases.values() if name != outcomes[0]]


def _as_given(option: Any, frame: pd.DataFrame, replaced: list[str]) -> Any:
    """An option with the user's own cells in place of any name that a regressor takes over."""
    if isinstance(option, list | tuple) and len(option) != len(frame):
        return [_as_given(each, frame, replaced) for each in option]
    if isinstance(option, str) and (name := column_named(frame, option)) in replaced:
        return frame[name]
    return option


def _quotable(name: str) -> str:
    """A level may hold a backtick, which a formula cannot quote."""
    return name.replace("`", "'")


def _qualified(result: AuditResult, caveats: list[str], **settings: Any) -> AuditResult:
    return replace(
        result, warnings=(*caveats, *result.warnings), settings={**result.settings, **settings}
    )
