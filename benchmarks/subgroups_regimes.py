"""The three regimes of group information, on samples of the CIFAR-10 embeddings."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.subgroup_cases import Case, load_case


@dataclass(frozen=True)
class Regime:
    title: str
    case: str
    uses_groups: bool

    def draw(self, n_rows: int, seed: int) -> Case:
        """The same share of every group, with the groups coded as integers."""
        case, rng = load_case(self.case), np.random.default_rng(seed)
        share = min(n_rows / len(case.y), 1)
        names, groups = np.unique(case.groups, return_inverse=True)
        members = [np.flatnonzero(groups == group) for group in range(len(names))]
        kept = np.concatenate([rng.permutation(m)[: round(share * len(m))] for m in members])
        return replace(case, X=case.X[kept], y=case.y[kept], groups=groups[kept])


REGIMES = {
    "balanced": Regime("balanced by group, groups hidden", "unmasked", uses_groups=False),
    "given": Regime("95% skewed, groups pick the epoch", "skewed", uses_groups=True),
    "hidden": Regime("95% skewed, groups hidden", "skewed", uses_groups=False),
}
