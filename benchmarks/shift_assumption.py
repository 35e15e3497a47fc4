"""The assumption test at 5%: false alarms under pure target shift, and detection otherwise.

python -m benchmarks.shift_assumption [RUNS] [--estimated] [--tables ...]

The test is run on noisy true weights, so that many runs are cheap; `--estimated` uses
`estimate_target_shift` throughout.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import steadfit
from benchmarks.shifts import SHAPES, impose
from benchmarks.tables import PAPER_TABLES, load_table
from steadfit.shift._assumption import check_features


def class_mix(X, codes, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(codes))
    train, pool = rows[:3_000], rows[3_000:]
    ratio = rng.dirichlet(np.ones(codes.max() + 1)) / np.bincount(codes)
    new = rng.choice(pool, 1_000, p=ratio[codes[pool]] / ratio[codes[pool]].sum())
    return X.iloc[train], codes[train], ratio[codes[train]], X.iloc[new]


def culprits(X, y, weights, X_new, is_classes, estimated):
    if estimated:
        outcome = "classes" if is_classes else "continuous"
        return steadfit.estimate_target_shift(X, y, X_new, outcome).violating_features
    arrays = X.to_numpy(float), y.astype(float), weights**0.9, X_new.to_numpy(float)
    found = check_features(
        *arrays, np.arange(X.shape[1]), is_classes, 0.05, np.random.default_rng(0)
    )
    return [X.columns[place] for place in found.culprits]


def main(runs: int, estimated: bool, tables: list[str]) -> None:
    warnings.simplefilter("ignore", steadfit.SteadfitWarning)
    print("| table | false alarms | detected | named first |\n|---|---|---|---|")
    for name in tables:
        X, y = load_table(name)
        is_classes = name not in PAPER_TABLES
        y = pd.factorize(y)[0] if is_classes else y.to_numpy()
        informative = X.corrwith(pd.Series(y), method="spearman").abs().nlargest(2).index
        tally = np.zeros(3)
        for seed in range(runs):
            if is_classes:
                *old, X_new = class_mix(X, y, seed)
            else:
                case = impose(X, y, list(SHAPES)[seed % len(SHAPES)], seed, n_train=3_000)
                *old, X_new = case.X, case.y, case.weights, case.X_new
            moved = informative[seed % 2]
            X_moved = X_new.assign(**{moved: X_new[moved] + X[moved].std()})
            found = culprits(*old, X_moved, is_classes, estimated)
            alarm = culprits(*old, X_new, is_classes, estimated)
            tally += [bool(alarm), bool(found), found[:1] == [moved]]
        print(f"| {name} | {' | '.join(f'{count / runs:.0%}' for count in tally)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=40)
    parser.add_argument("--estimated", action="store_true")
    parser.add_argument("--tables", nargs="+", default=[*PAPER_TABLES, "Letter", "Dry bean"])
    main(**vars(parser.parse_args()))
