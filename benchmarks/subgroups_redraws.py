"""The default head's gain over logistic regression, on many redraws of each shift.

One test split leaves a worst group's accuracy uncertain by several points. Here each draw thins
the train and val rows afresh, and scores on those that it left out. No test row is used.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.subgroup_cases import Case, load_case, logistic_baseline
from steadfit import PrototypeEnsembleClassifier

COMMON_ROWS, RARE_ROWS = 1300, 68


def split(case: Case, sizes: dict[str, int], rng: np.random.Generator) -> Case:
    fit = np.zeros(len(case.y), bool)
    for name, size in sizes.items():
        fit[rng.permutation(np.flatnonzero(case.groups == name))[:size]] = True
    parts = case.X, case.y, case.groups
    return Case(*(part[fit] for part in parts), *(part[~fit] for part in parts))


def skew(common: tuple[str, str], rng: np.random.Generator) -> Case:
    case = load_case("unmasked")
    sizes = {name: COMMON_ROWS if name in common else RARE_ROWS for name in np.unique(case.groups)}
    return split(case, sizes, rng)


def subclasses(counts: tuple[int, ...], rng: np.random.Generator) -> Case:
    """Each class deals `counts` among its subclasses at random."""
    case, sizes = load_case("living"), {}
    for label in np.unique(case.y):
        names = rng.permutation(np.unique(case.groups[case.y == label]))
        sizes.update(zip(names, counts, strict=True))
    return split(case, sizes, rng)


SHIFTS: dict[str, Callable[[np.random.Generator], Case]] = {
    "truck-bird": partial(skew, ("truck", "bird")),
    "truck-deer": partial(skew, ("truck", "deer")),
    "airplane-deer": partial(skew, ("airplane", "deer")),
    "airplane-bird": partial(skew, ("airplane", "bird")),
    "rare": partial(subclasses, (300, 300, 150, 30, 15)),
    "unseen": partial(subclasses, (300, 300, 300, 0, 0)),
}


def gain(case: Case) -> float:
    head = PrototypeEnsembleClassifier().fit(case.X, case.y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return case.worst_group(head.predict(case.X_test)) - logistic_baseline(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    draws = parser.parse_args().draws
    for name, draw in SHIFTS.items():
        gains = np.array([gain(draw(np.random.default_rng([1, seed]))) for seed in range(draws)])
        error = gains.std(ddof=1) / draws**0.5
        print(f"{name:14} {gains.mean():+.1f} +- {error:.1f}, least {gains.min():+.1f}", flush=True)


if __name__ == "__main__":
    main()
