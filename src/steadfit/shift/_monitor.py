"""Following the outcome mix over many batches of new rows, from one fit."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit._core.errors import AssumptionWarning, InputError
from steadfit._core.messages import warn
from steadfit._core.options import generator
from steadfit._core.progress import reporting
from steadfit._core.threads import keeping_warning_filters, one_thread
from steadfit._core.types import Progress
from steadfit.features._encoding import as_table
from steadfit.files._frames import as_frame, column_named, columns_like
from steadfit.report import _wording as words
from steadfit.shift._batch import Findings, examine
from steadfit.shift._labelled import as_columns
from steadfit.shift._periods import batches_by
from steadfit.shift._plan import Planner
from steadfit.shift._series import Batch, ShiftSeries, Verdict
from steadfit.shift._tables import Options, Tables, encode_tables, new_table, score_tables


@keeping_warning_filters
def monitor_target_shift(
    X: Any,
    y: Any,
    X_new: Any,
    *,
    by: Any,
    outcome: str = "auto",
    y_new: Any = None,
    method: str = "auto",
    classifier: Any = None,
    alpha: float = 0.05,
    random_state: Any = 0,
    progress: bool | Progress = False,
) -> ShiftSeries:
    """Estimate the outcome mix in each batch of `X_new`, and say in which it has changed.

    Args:
        by: A column of `X_new`, which is then no feature, or a value for each of its rows.
        alpha: The chance of any false alarm in the whole series. Each interval covers 1 − alpha.

    The other arguments are those of `estimate_target_shift`.
    """
    options = Options(
        outcome=outcome,
        method=method,
        classifier=classifier,
        alpha=alpha,
        random_state=random_state,
        progress=progress,
    )
    X, column = _set_apart(by, X, new_table(X_new))
    name = str(column.name)
    periods = batches_by(column, name)
    tables, rng = encode_tables(X, y, X_new, y_new, options), generator(random_state)
    scores, doubts = score_tables(tables, options, rng)
    batches = []
    with reporting(progress) as report, one_thread("blas"):
        for label, rows in periods:
            found = examine(tables, scores, rows, options, rng)
            batches.append(_batch(label, len(rows), found, tables, len(periods), alpha))
            report("Following the batches", len(batches), len(periods))
    doubts += _gathered(batches, name)
    for message in doubts:
        warn(message, AssumptionWarning)
    old = as_columns(tables.outcomes, tables).mean(axis=0)
    return ShiftSeries(
        target=tables.target,
        by=name,
        outcome=tables.kind,
        n_obs=len(tables.outcomes),
        classes=tables.classes,
        old_mean=float(old[0]) if tables.classes is None else None,
        old_proportions=None if tables.classes is None else old,
        alpha=alpha,
        batches=batches,
        warnings=doubts,
        settings=options.settings(tables.kind) | {"by": name, "max_weight": None},
        _planner=Planner.of(tables, scores, [np.ones(len(tables.outcomes))], 1 - alpha),
        _rows=[rows for _, rows in periods],
    )


def _set_apart(by: Any, X: Any, new: pd.DataFrame | np.ndarray) -> tuple[Any, pd.Series]:
    """The features, and the column that names the new rows' batches."""
    if not isinstance(by, str):
        if np.shape(by) != (len(new),):
            raise InputError(
                f"`by` has the shape {np.shape(by)}. Give a column's name, or a value for each of "
                f"the {len(new):,} new rows."
            )
        return X, as_frame(pd.Series(by).to_frame(getattr(by, "name", None) or "batch")).iloc[:, 0]
    frame, old = as_frame(pd.DataFrame(new)), as_table(X)
    name = column_named(frame, by)
    if isinstance(old, pd.DataFrame) and (same := columns_like(old, name)):
        X = old.drop(columns=same)
    return X, frame[name]


def _batch(
    label: Any, n_rows: int, found: Findings, tables: Tables, n_batches: int, alpha: float
) -> Batch:
    # Bonferroni's bound needs no independence, and the batches share the training rows' noise.
    p_change = min(1.0, n_batches * found.p_change)
    p_assumption = min(1.0, n_batches * found.p_assumption)
    is_known, is_classes = found.mix.is_identified or found.labelled, tables.classes is not None
    verdict: Verdict
    if p_assumption < alpha:
        verdict = "more than the mix"
    elif not is_known:
        verdict = "unknown"
    else:
        verdict = "mix changed" if p_change < alpha else "no clear change"
    return Batch(
        label=label,
        n_rows=n_rows,
        n_labels=0 if found.labelled is None else len(found.labelled.rows),
        verdict=verdict,
        mean=None if is_classes else float(found.estimates[0]) if is_known else np.nan,
        mean_interval=None if is_classes else tuple(found.intervals[0].tolist()),
        proportions=found.estimates if is_classes else None,
        intervals=found.intervals if is_classes else None,
        has_changed=p_change < alpha,
        change_p_value=p_change,
        assumption_holds=p_assumption >= alpha,
        assumption_p_value=p_assumption,
        violation=found.checks.violation,
        violating_features=tables.column_names(found.checks.culprits) * (p_assumption < alpha),
        is_testable=found.checks.is_testable,
        warnings=found.doubts,
    )


def _gathered(batches: list[Batch], name: str) -> list[str]:
    """Each kind of doubt once, in the figures of the first batch that has it."""
    kinds: dict[str, tuple[str, list[Any]]] = {}
    for batch in batches:
        for doubt in batch.warnings:
            wording = "".join(filter(str.isalpha, doubt))
            kinds.setdefault(wording, (doubt, []))[1].append(batch.label)
    return [
        doubt
        if len(labels) == len(batches)
        else f"In {words.quoted(name)} {words.listed(labels, 5)}: {doubt}"
        for doubt, labels in kinds.values()
    ]
