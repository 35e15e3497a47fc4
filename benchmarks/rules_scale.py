"""CG-CLR on a large simulated table: time and peak memory of the fit, and prediction speed."""

import argparse
import resource
import time

import numpy as np

import steadfit
from benchmarks._timing import verdict

NOISE = 0.1


def simulate(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_rows, n_columns))
    signal = np.sin(2 * features[:, 0]) + features[:, 1] * features[:, 2] + np.abs(features[:, 3])
    return features, rng.normal(signal, NOISE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--rules", type=int, help="by default the coverage budget")
    parser.add_argument("--max-epochs", type=int)
    options = parser.parse_args()

    model = steadfit.ClusterwiseRegressor(
        options.rules or "coverage", max_epochs=options.max_epochs
    )
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(*simulate(options.rows, options.columns, 0))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{options.rows:,} rows, {model.n_rules_} rules: {wall:.0f} s, {cpu:.0f} CPU s")
    print(f"Peak memory {gigabytes:.2f} GB, under 4 {verdict(gigabytes < 4)}")

    features, target = simulate(100_000, options.columns, 1)
    for mode in ("codebook", "proxy"):
        model.set_params(prediction=mode)
        wall, cpu = time.perf_counter(), time.process_time()
        errors = model.predict(features) - target
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(
            f"The {mode} predicts {len(target) / wall:,.0f} rows a second "
            f"({len(target) / cpu:,.0f} a CPU second), "
            f"at least 100,000 {verdict(wall <= 1)}"
        )
        print(f"Test RMSE {np.sqrt(np.mean(errors**2)):.3f}, with noise {NOISE}")


if __name__ == "__main__":
    main()
