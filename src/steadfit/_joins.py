"""Where the methods meet. They pass each other arrays, weights and results, and nothing else."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steadfit._core.errors import InputError
from steadfit.influence._audit import audit
from steadfit.influence._result import AuditResult
from steadfit.tables._formula import parse_formula
from steadfit.tables._frames import as_frame, column_named, numeric_column
from steadfit.tables._supervised import prepare

if TYPE_CHECKING:
    from steadfit.rules import ClusterwiseRegressor, RegionRegressor

_RULE = "(rule)"


def audit_rule(
    model: "RegionRegressor | ClusterwiseRegressor",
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
        options: Those of `audit`.
    """
    if not hasattr(model, "route"):
        raise InputError(f"A {type(model).__name__} has no rules. Give a model made by `rules`.")
    frame, learned = as_frame(data), model.result_
    features, routes = model._encode(frame), model.route(frame)
    if rule not in range(learned.n_rules) or not (routes == rule).any():
        raise InputError(f"No row follows a rule {rule}. Choose from 0 to {learned.n_rules - 1}.")
    own, encoder = features[routes == rule], model._encoder
    in_use = np.ptp(own, axis=0) > 0
    for source in np.unique(encoder.sources[in_use]):
        levels = np.flatnonzero(in_use & encoder.is_indicator & (encoder.sources == source))
        if len(levels) and (own[:, levels].sum(axis=1) == 1).all():
            in_use[levels[0]] = False  # The baseline, which the intercept stands for.
    names = [name for name, used in zip(learned.feature_names, in_use, strict=True) if used]
    if term is None:
        reach = np.abs(learned.coef[rule]) * own.std(axis=0) * in_use * ~encoder.is_indicator
        term = learned.feature_names[int(reach.argmax())] if reach.any() else None

    outcome = column_named(frame, target or learned.target)
    formula = f"`{outcome}` ~ {' + '.join(f'`{name}`' for name in names) or 1}"
    table = frame.assign(**dict(zip(names, features[:, in_use].T, strict=True)), **{_RULE: routes})
    where = options.pop("where", None)
    where = f"`{_RULE}` == {rule}" + (f" and ({where})" if where else "")
    result = audit(formula, table, term=term, where=where, **options)
    return _qualified(
        result,
        f"The rows of rule {rule} are held fixed: a removal does not redraw its borders, and the "
        "standard errors ignore that the borders were learned. The estimate is least squares on "
        "those rows, which can differ from the rule's own regularised coefficient.",
        rule=rule,
    )


def audit_under_shift(
    formula: str, data: Any, new: Any, *, features: Sequence[str] | None = None, **options: Any
) -> AuditResult:
    """Audit an estimate as it would be in a new population whose outcome mix has changed.

    Args:
        formula, data: The regression and its labelled rows.
        new: Unlabelled rows from the new population.
        features: The columns from which to estimate the new mix. By default, the formula's.
        options: Those of `audit`. `weights` multiply the estimated ones.
    """
    from steadfit.shift import estimate_target_shift

    frame = as_frame(data)
    parsed = parse_formula(formula, frame)
    outcomes = {name for alias, name in parsed.aliases.items() if re.search(alias, parsed.outcome)}
    if len(outcomes) != 1:
        raise InputError("Under a shift, the formula's outcome must come from one column.")
    [outcome] = outcomes
    columns = features or [name for name in parsed.aliases.values() if name != outcome]
    if not columns:
        raise InputError("Name the `features` from which to estimate the new mix.")
    table = prepare(frame, outcome, features=columns, where=options.get("where"))
    shift = estimate_target_shift(
        table.features, table.typed_target(), new, random_state=options.get("random_state", 0)
    )
    # A row outside the estimate is outside the fit too, and is counted under its own reason.
    weights = np.ones(len(frame))
    weights[table.record.kept] = shift.weights
    own = options.pop("weights", None)
    if own is not None:
        weights *= numeric_column(frame, column_named(frame, own)) if isinstance(own, str) else own
    result = audit(formula, frame, weights=pd.Series(weights, frame.index), **options)
    return _qualified(
        replace(result, warnings=(*shift.warnings, *result.warnings)),
        f"Rows are weighted to the new mix of `{outcome}` (W = {shift.weight_bound:.3g}). "
        "The weights are estimates and are held fixed: neither a removal nor the standard errors "
        "reflect their uncertainty.",
        weights="target shift" + " times your own" * (own is not None),
    )


def _qualified(result: AuditResult, caveat: str, **settings: Any) -> AuditResult:
    return replace(
        result, warnings=(caveat, *result.warnings), settings={**result.settings, **settings}
    )
