"""Estimated weights for a continuous outcome, against the true weights and against skada's.

python -m benchmarks.shift_continuous {kept,coverage,skada,scale} [--tables ...] [--seeds N]
"""

import argparse
import resource
import time
from itertools import product

import numpy as np
import pandas as pd

import steadfit
from benchmarks.shifts import SHAPES, impose
from benchmarks.tables import PAPER_TABLES, load_table
from steadfit.shift._continuous._estimate import score_continuous


def shifted_tables(options):
    for table in options.tables:
        X, y = load_table(table)
        X = pd.get_dummies(X).astype(float)
        for seed, shape in product(range(options.seeds), options.shapes):
            yield table, seed, shape, impose(X, y, shape, seed, options.rows)


def estimate(X, y, X_new, seed):
    rng = np.random.default_rng(seed)
    mix = score_continuous(np.asarray(X), y, np.asarray(X_new), rng).mix(slice(None), 0.95, rng)
    return mix, np.interp(y, mix.grid, mix.curve)


def kept(options):
    """The share of the true weights' relative reduction in MSE, summed over tables and seeds."""
    records, unweighted = [], {}
    for table, seed, shape, data in shifted_tables(options):

        def fit(weights, data=data):
            return steadfit.TargetShiftKernelRidge().fit(data.X, data.y, sample_weight=weights)

        def mse(model, data=data):
            return np.mean((model.predict(data.X_new) - data.y_new) ** 2)

        # The shapes of one table and seed share their training rows.
        if (table, seed) not in unweighted:
            unweighted = {(table, seed): fit(None)}
        before = mse(unweighted[table, seed])
        ours = 1 - mse(fit(estimate(data.X, data.y, data.X_new, seed)[1])) / before
        true = 0.0 if shape == "none" else 1 - mse(fit(data.weights)) / before
        records.append({"table": table, "shape": shape, "true": true, "ours": ours})
        print(f"{table}, seed {seed}, {shape}: true {true:.2%}, ours {ours:.2%}", flush=True)
    results = pd.DataFrame(records)
    shares = []
    for shape, rows in results.groupby("shape", sort=False):
        if shape == "none":
            print(
                f"none: MSE {-rows.ours.mean():+.2%} on average, {-rows.ours.min():+.2%} at worst"
            )
            continue
        sums = rows.groupby("table")[["true", "ours"]].sum()
        if sums.true.sum() <= 0:
            print(f"{shape}: the true weights gain nothing, so there is no share to keep")
            continue
        by_table = (sums.ours / sums.true)[sums.true > 0]
        shares.append(sums.ours.sum() / sums.true.sum())
        worst = f"{by_table.idxmin()}, {by_table.min():.1%}"
        print(f"{shape}: keeps {shares[-1]:.1%} (worst table: {worst})")
    if shares:
        print(f"average: {np.mean(shares):.1%}")


def coverage(options):
    records = []
    for table, seed, shape, data in shifted_tables(options):
        mix, weights = estimate(data.X, data.y, data.X_new, seed)
        low, high = mix.intervals[0]
        records.append(
            {
                "table": table,
                "shape": shape,
                "covered": low <= data.y_new.mean() <= high,
                "change found": mix.p_change < 0.05,
                "doubted": bool(mix.doubts),
                "weight RMSE": np.sqrt(np.mean((weights - data.weights) ** 2)),
            }
        )
    results = pd.DataFrame(records)
    for key in ("table", "shape"):
        print(results.groupby(key).mean(numeric_only=True).round(3), end="\n\n")
    print(f"covered: {results.covered.mean():.1%} of {len(results)}")


def skada(options):
    from skada import MMDTarSReweightAdapter

    X, y = load_table("Power plant")
    X, y = (X - X.mean()) / X.std(), (y - y.mean()) / y.std()
    for shape in options.shapes:
        data = impose(X, y, shape, 0, options.peer_rows, options.peer_rows)

        def theirs(data=data):
            adapter = MMDTarSReweightAdapter(gamma=1 / X.shape[1])
            adapter.fit(
                np.vstack([data.X, data.X_new]),
                np.append(data.y, np.full(len(data.X_new), np.nan)),
                sample_domain=np.repeat([1, -1], [len(data.X), len(data.X_new)]),
            )
            return adapter.source_weights_ / adapter.source_weights_.mean()

        def ours(data=data):
            return estimate(data.X, data.y, data.X_new, 0)[1]

        for name, run in (("steadfit", ours), ("skada", theirs)):
            start = time.process_time()
            weights = run()
            seconds = time.process_time() - start
            error = np.sqrt(np.mean((weights - data.weights) ** 2))
            line = f"{shape}, {name}: {seconds:.2f} CPU s, RMSE {error:.3f}"
            if shape != "none":
                line += f", correlation {np.corrcoef(weights, data.weights)[0, 1]:.3f}"
            print(line, flush=True)


def scale(options):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=20) / 2
    for n_rows in options.sizes:
        y, y_new = rng.normal(size=n_rows), rng.normal(0.5, size=n_rows // 10)
        X, X_new = (
            np.outer(part, loadings) + rng.normal(size=(len(part), 20)) for part in (y, y_new)
        )
        start = time.process_time()
        mix, weights = estimate(X, y, X_new, 0)
        print(
            f"{n_rows:,} rows, a tenth as many new: {time.process_time() - start:.1f} CPU s, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, "
            f"weight RMSE {np.sqrt(np.mean((weights - np.exp(y / 2 - 1 / 8)) ** 2)):.3f}, "
            f"mean {y_new.mean():.4f}, interval {mix.intervals[0].round(4)}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kept, coverage, skada, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tables", nargs="+", default=PAPER_TABLES)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rows", type=int, default=3_000)
    parser.add_argument("--peer-rows", type=int, default=1_000, help="skada takes minutes on 1,000")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
