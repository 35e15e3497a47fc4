"""An audit with 10 controls and two effects, in pyfixest fits of the same model.

python -m benchmarks.influence_scale [ROWS ...]
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd

import steadfit

FORMULA = f"y ~ x + {' + '.join(f'z{each}' for each in range(10))} | firm + year"


def simulate(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"z{each}": rng.normal(size=n) for each in range(10)})
    frame["firm"], frame["year"] = rng.integers(0, n // 10, n), rng.integers(0, 50, n)
    effects = rng.normal(size=n // 10)[frame.firm] + rng.normal(size=50)[frame.year]
    frame["x"] = rng.normal(size=n) + effects / 2 + frame.z0 / 2
    frame["y"] = 0.02 * frame.x + frame.z0 + effects + rng.normal(size=n)
    return frame


def main(sizes: list[int]) -> None:
    warnings.simplefilter("ignore")
    audit, seconds = steadfit.audit, {}
    audit(FORMULA, simulate(400_500), findings="none")  # Loads the compiled loops.
    steadfit.influence.most_influential_set(*np.random.default_rng(0).normal(size=(2, 10**6)), 10)
    for n in sizes:
        frame = simulate(n)
        start = time.perf_counter()
        result = audit(FORMULA, frame, cluster="firm")
        seconds[n] = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        found = [result.sign_flip, result.significance_change, result.significant_reversal]
        print(
            f"{n:,} rows: {seconds[n]:.1f} s, peak {peak:.2f} GB, sizes {[f.size for f in found]}"
        )

    import pyfixest

    fits = []
    for _ in range(3):
        start = time.perf_counter()
        pyfixest.feols(FORMULA, frame, vcov={"CRV1": "firm"})
        fits.append(time.perf_counter() - start)
    print(f"pyfixest: {min(fits):.2f} s a fit; the audit costs {seconds[n] / min(fits):.1f} fits")


if __name__ == "__main__":
    main([int(float(size)) for size in sys.argv[1:]] or [100_000, 1_000_000])
