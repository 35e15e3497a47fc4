"""What `shift` says, against the truth: on natural shifts, and on imposed ones of each kind.

python -m benchmarks.shift_verdicts {natural,kinds,outcomes,speed,alarms} [--runs N] [--tables ...]
"""

import argparse
import time
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import steadfit
from benchmarks.natural_shifts import natural_shifts
from benchmarks.shifts import SHAPES, impose, impose_kind
from benchmarks.tables import PAPER_TABLES, TABLES, load_table
from steadfit.shift._compare import compare
from steadfit.shift._correction import kernel_model, with_corrections
from steadfit.shift._labelled import Labelled, as_columns
from steadfit.shift._tables import Options, encode_tables, score_tables

N_LABELS = 100


def _hidden_but(tables, rows):
    outcomes = np.full(len(tables.new_outcomes), np.nan)
    outcomes[rows] = tables.new_outcomes[rows]
    return replace(tables, new_outcomes=outcomes)


def _true_change(model, case, weights):
    """In the loss on all new rows, from fitting under the weights."""
    losses = []
    for each in (None, weights):
        found, truth = model.fit(case.X, case.y, each).predict(case.X_new), case.y_new.to_numpy()
        losses.append(
            np.mean(found != truth if case.outcome == "classes" else (found - truth) ** 2)
        )
    return losses[1] / losses[0] - 1


def natural(options):
    """Classes are scored on the share of the one that is most common in the new rows."""
    records, rng = {}, np.random.default_rng(0)
    for name, case in natural_shifts().items():
        settings = Options(outcome=case.outcome)
        known = encode_tables(case.X, case.y, case.X_new, case.y_new, settings)
        blind, model = _hidden_but(known, []), kernel_model(known, settings)
        result = with_corrections(compare(blind, settings), blind, model)
        truths = as_columns(known.new_outcomes, known).mean(axis=0)
        place, everyone = int(truths.argmax()), np.arange(len(case.y_new))
        scores, draws = score_tables(blind, settings, rng)[0], []
        for _ in range(options.runs or 2_000):
            rows = rng.choice(everyone, N_LABELS, replace=False)
            labelled = Labelled(_hidden_but(known, rows), scores, everyone, 0.95)
            found = labelled.estimates()[place]
            is_covered = found.ends[0] <= truths[place] <= found.ends[1]
            draws.append((is_covered, found.width, 2 * labelled.margins_alone()[place]))
        covered, widths, alone = np.transpose(draws)
        answer, forecast = result.summary().answer, result.correction
        records[name] = {
            "diagnosis": result.diagnosis,
            "violation": result.violation,
            "overlap": result.covariate.overlap,
            "qualified": "cannot" in answer or "do not rely" in answer or "If that" in answer,
            "promised": forecast is not None and forecast.change_interval[1] < 0,
            "true change": _true_change(model, case, result.weights),
            "coverage": covered.mean(),
            "width": widths.mean() / alone.mean(),
            "widest": np.max(widths / alone),
            "over plan": widths.mean() / 2 / result.plan_labels(N_LABELS).margin,
        }
    table = pd.DataFrame.from_dict(records, orient="index")
    print(table.round(3).to_string())
    print(f"false promises: {(table.promised & (table['true change'] > 0)).sum()}")
    print(f"median width: {table.width.median():.2f} of the labels' own")


def kinds(options):
    records = []
    for name in options.tables or TABLES:
        X, y = load_table(name)
        y = y.astype(float) if y.dtype.kind == "i" else y
        for seed, kind in product(range(options.runs or 12), ("target", "covariate", "mixed")):
            case = impose_kind(X, y, kind, seed)
            result = steadfit.estimate_target_shift(case.X, case.y, case.X_new, random_state=seed)
            weights = result.covariate.weights
            fit = np.corrcoef(weights, case.weights)[0, 1] if np.ptp(weights) else 0.0
            records.append((name, kind, result.diagnosis, result.assumption_holds, fit))
    found = pd.DataFrame(records, columns=["table", "kind", "named", "holds", "correlation"])
    found["right"] = found.kind == found.named
    print(pd.crosstab(found.kind, found.named))
    print(found.pivot_table("right", "table", "kind", margins=True).round(3))
    print(
        f"target shift rejected where it held: {1 - found.holds[found.kind == 'target'].mean():.1%}"
    )
    fits = found.correlation[found.kind == "covariate"]
    print(f"covariate weights against the true: median {fits.median():.3f}, least {fits.min():.3f}")


def outcomes(options):
    records = []
    for name in options.tables or [*PAPER_TABLES, "Kin8nm", "Diamonds"]:
        X, y = load_table(name)
        for seed, shape in product(range(options.runs or 3), SHAPES):
            case = impose(X, y, shape, seed, n_train=3_000)
            record = {"table": name, "shape": shape}
            for label, new in (("weighted", case.X_new), ("unweighted", None)):
                model = steadfit.TargetShiftKernelRidge().fit(case.X, case.y, X_new=new)
                low, high = model.predict_outcome_interval(case.X_new, level=0.9)
                record[label] = np.mean((low <= case.y_new) & (case.y_new <= high))
            records.append(record)
    found = pd.DataFrame(records)
    print(found.pivot_table("weighted", "table", "shape").round(3))
    print(found.describe().round(3))
    print(f"single runs within 87% to 94%: {found.weighted.between(0.87, 0.94).mean():.0%}")


def _simulated(rng, n_rows, n_classes):
    level = rng.normal(size=n_rows)
    X = np.outer(level, np.linspace(0.2, 1, 10)) + rng.normal(size=(n_rows, 10))
    return X, np.digitize(level, np.linspace(-1, 1, n_classes - 1)) if n_classes else level


def speed(options):
    rng, months = np.random.default_rng(0), np.repeat(np.arange(24), 10_000)
    steadfit.estimate_target_shift(*_simulated(rng, 100, 0), np.zeros((100, 10)))  # The imports.
    for n_train, n_classes in product((2_000, 10_000, 50_000), (0, 3)):
        (X, y), (X_new, _) = (_simulated(rng, n, n_classes) for n in (n_train, len(months)))
        seconds = []
        for n_rows, by in ((10_000, None), (10_000, months[:10_000]), (len(months), months)):
            start = time.perf_counter()
            if by is None:
                steadfit.estimate_target_shift(X, y, X_new[:n_rows])
            else:
                steadfit.monitor_target_shift(X, y, X_new[:n_rows], by=by)
            seconds.append(time.perf_counter() - start)
        print(
            f"{n_train:,} training rows, {n_classes or 'no'} classes: {seconds[2]:.1f} s, "
            f"{seconds[2] / seconds[0]:.1f} times one estimate, and "
            f"{seconds[2] / seconds[1]:.1f} times a series of one batch"
        )


def alarms(options):
    """Series of 24 batches: simulated ones of 10,000 rows, and tables dealt out at random."""
    for name in options.tables or ["continuous", "classes", *TABLES]:
        found = []
        for seed in range(options.runs or (100 if name not in TABLES else 20)):
            rng = np.random.default_rng(seed)
            if name in TABLES:
                X, y = load_table(name)
                order = rng.permutation(len(y))
                X, y = X.iloc[order], y.iloc[order].astype(float if y.dtype.kind in "if" else str)
            else:
                X, y = _simulated(rng, 243_000, 3 * (name == "classes"))
            by = np.arange(len(y) - 3_000) % 24
            series = steadfit.monitor_target_shift(X[:3_000], y[:3_000], X[3_000:], by=by)
            found.append(series.has_changed)
        print(f"{name}: {sum(found)} of {len(found)} series", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (natural, kinds, outcomes, speed, alarms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", steadfit.SteadfitWarning)
    parts[arguments.part](arguments)
