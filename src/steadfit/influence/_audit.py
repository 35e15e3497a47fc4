"""The audit: the fewest rows that overturn an estimate."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from steadfit._core.errors import AssumptionWarning, DataWarning, InputError
from steadfit._core.threads import blas_threads_for
from steadfit._core.types import Progress, no_progress
from steadfit.influence._findings import Investigation
from steadfit.influence._models.variance import resolve_vcov
from steadfit.influence._options import Options
from steadfit.influence._presentation import Presenter
from steadfit.influence._quantity import choose_quantity, coefficient_columns
from steadfit.influence._result import AuditResult, Move
from steadfit.influence._setup import Setup, doubts, set_up
from steadfit.tables._design import OUTSIDE_FILTER, build_design
from steadfit.tables._dropped import RowRecord
from steadfit.tables._formula import parse_formula
from steadfit.tables._frames import as_frame


def audit(
    model: Any,
    data: Any = None,
    *,
    term: str | Mapping[str, float] | None = None,
    weights: Any = None,
    cluster: Any = None,
    unit: Any = None,
    vcov: str | None = None,
    alpha: float = 0.05,
    threshold: float = 0.0,
    findings: str | Sequence[str] = "all",
    effort: str | float = "normal",
    k: int | None = None,
    share: float | None = None,
    where: str | None = None,
    random_state: int | None = 0,
    progress: Progress | None = None,
) -> AuditResult:
    """Find the fewest rows whose removal overturns an estimate."""
    options = Options(
        alpha=alpha,
        threshold=threshold,
        findings=findings,
        effort=effort,
        k=k,
        share=share,
        random_state=random_state,
    )
    if data is None:
        raise InputError("A formula needs `data`: a pandas or polars frame.")
    frame = as_frame(data)
    is_list = isinstance(cluster, list | tuple) and len(cluster) != len(frame)
    clusters = [] if cluster is None else list(cluster) if is_list else [cluster]
    vcov = resolve_vcov(vcov, len(clusters))
    formula = parse_formula(model, frame)
    design = build_design(
        formula, frame, weights=weights, clusters=clusters, unit=unit, where=where
    )
    setup = set_up(design, choose_quantity(term, coefficient_columns(design)), vcov)
    settings = {
        "weights": weights if weights is None or isinstance(weights, str) else "given as values",
        "where": where,
    }
    with blas_threads_for(design.regressors.values.size * len(design.regressors.names)):
        return investigate(setup, frame, model, options, settings, progress or no_progress)


def investigate(
    setup: Setup,
    frame: pd.DataFrame,
    formula: str,
    options: Options,
    settings: Mapping[str, Any],
    progress: Progress,
) -> AuditResult:
    design, problem = setup.design, setup.model.problem
    move_size = options.move_size(problem.n_units, "units" if design.units else "rows")
    messages = _warn(setup)
    investigation = Investigation(
        setup.model,
        setup.fit,
        options.alpha,
        options.threshold,
        options.effort_factor(),
        np.random.default_rng(options.random_state),
        progress,
    )
    presenter = Presenter(setup, frame.index, options.alpha, options.threshold)
    verdicts = {name: getattr(investigation, name) for name in options.wanted()}
    found = {name: presenter.finding(verdict) for name, verdict in verdicts.items()}

    def move(side: int, direction: Literal["decrease", "increase"]) -> Move | None:
        if move_size is None:
            return None
        best = investigation.searcher.furthest(side, move_size, f"Largest {direction}")
        if best is None:
            raise InputError(
                f"No removal of {move_size:,} was found that leaves `{setup.quantity.name}` "
                "identified. Choose a smaller k."
            )
        return presenter.move(best, direction)

    return AuditResult(
        formula=formula,
        outcome=design.outcome_name,
        term=setup.quantity.name,
        estimator=setup.estimator,
        **presenter.figures(setup.fit.estimate),
        alpha=options.alpha,
        vcov=problem.vcov,
        n_clusters=setup.fit.estimate.n_clusters,
        unit=design.units.name if design.units else None,
        n_units=problem.n_units,
        sign_flip=found.get("sign_flip"),
        significance_change=found.get("significance_change"),
        significant_reversal=found.get("significant_reversal"),
        largest_decrease=move(1, "decrease"),
        largest_increase=move(-1, "increase"),
        dropped_rows=design.record.dropped,
        dropped_columns=setup.dropped_columns,
        warnings=messages,
        settings={
            "term": setup.quantity.name,
            "vcov": problem.vcov,
            "cluster": [cluster.name for cluster in design.clusters] or None,
            "unit": design.units.name if design.units else None,
            **settings,
            **vars(options),
            "findings": options.wanted(),
        },
        _data=frame,
        _curve=presenter.curve(
            [verdict.best for verdict in verdicts.values() if verdict.best], investigation.side
        ),
        _scatter=presenter.scatter(),
    )


def _warn(setup: Setup) -> tuple[str, ...]:
    record = setup.design.record
    unusable = {reason: rows for reason, rows in record.dropped.items() if reason != OUTSIDE_FILTER}
    left_out = []
    if unusable:
        left_out.append(f"Rows left out: {RowRecord(record.kept, unusable).describe()}.")
    if setup.dropped_columns:
        names = ", ".join(f"`{name}`" for name in setup.dropped_columns)
        left_out.append(f"Redundant columns left out: {names}.")
    doubtful = doubts(setup)
    for category, messages in ((DataWarning, left_out), (AssumptionWarning, doubtful)):
        for message in messages:
            warnings.warn(message, category, stacklevel=4)
    return (*left_out, *doubtful)
