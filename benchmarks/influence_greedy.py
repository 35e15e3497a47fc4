"""Rows to flip the sign on random regressions, beside greedy exact leave-one-out removal.

python -m benchmarks.influence_greedy
"""

from collections import Counter

import numpy as np

import steadfit
from tests.influence.reference import greedy_to_flip, random_regression


def main() -> None:
    tally: Counter[str] = Counter()
    sizes = [30] * 100 + [100] * 100 + [500] * 60 + [3_000] * 12 + [20_000] * 3
    for seed, n in enumerate(sizes):
        frame, formula, design = random_regression(seed, n, seed % 6, effect=6 / np.sqrt(n))
        ours = steadfit.audit(formula, frame, findings="sign_flip").sign_flip.size or np.inf
        greedy = greedy_to_flip(design, frame.y.to_numpy()) or np.inf
        tally["fewer" if ours < greedy else "equal" if ours == greedy else "more"] += 1
    print({name: tally[name] for name in ("fewer", "equal", "more")})


if __name__ == "__main__":
    main()
