"""Training rows, with what every stage needs to know about them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadfit._core.types import Floats, Ints, Mask
from steadfit.rules._regions._rules import RegionRules
from steadfit.rules._rule_set import predict

# Keeps logarithms and ratios of errors finite on data without noise.
ERROR_FLOOR = 1e-9


@dataclass(frozen=True, eq=False)
class Sample:
    features: Floats
    target: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Ints | Mask) -> "Sample":
        weights = self.weights[rows]
        return Sample(self.features[rows], self.target[rows], weights / weights.mean())

    def at_most(self, n_rows: int, rng: np.random.Generator) -> "Sample":
        if len(self) <= n_rows:
            return self
        return self.take(rng.choice(len(self), n_rows, replace=False))

    def error(self, rules: RegionRules) -> float:
        """The weighted mean squared error."""
        residuals = self.target - predict(rules, self.features)
        return float(self.weights @ residuals**2) / len(self) + ERROR_FLOOR

    def typical_error(self, rules: RegionRules) -> float:
        """On the scale of `error`, but a lone row across a jump cannot outweigh the rest."""
        roots = np.sqrt(np.abs(self.target - predict(rules, self.features)))
        return float(self.weights @ roots / len(self)) ** 4 + ERROR_FLOOR

    @cached_property
    def effective_size(self) -> float:
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    @cached_property
    def design(self) -> NDArray[np.float32]:
        """One column a row, ending in a 1: the layout and precision that make a softmax quick."""
        design = np.ones((self.features.shape[1] + 1, len(self)), dtype=np.float32)
        design[:-1] = self.features.T
        return design

    @cached_property
    def spread(self) -> Floats:
        """Each feature's spread without its extremes, which in a skewed column hide the rest."""
        low, high = np.quantile(self.features, [0.01, 0.99], axis=0)
        spread = np.clip(self.features, low, high).std(axis=0)
        return np.where(spread > 1e-6, np.maximum(spread, 0.02), 1.0)
