"""The fewest columns whose change accounts for the new rows, and whether the outcome is one.

If rows are drawn in proportion to a(x₁)·b(x₂)·v(y), the log odds that a row is new are
log a(x₁) + log b(x₂) + log E[v(y) | x]. So they are fitted as a sum of smooth terms: one for each
column, and one in the predicted outcome. A term stays only if it pays for its parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, expit

from steadfit._core.types import Floats, Mask

OUTCOME = -1
# The chance that a term without any effect pays its price.
_TERM_LEVEL = 1e-4
_MOST_TERMS = 12
# Keeps the coefficients finite where no training row is like the new ones.
_PENALTY = 0.5
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class Explanation:
    terms: tuple[int, ...]
    coefficients: Floats
    """The intercept, then those of the terms in order."""
    cost: float
    """The deviance, plus the price of the terms."""


class Explainer:
    """`bases` holds each term's columns, for the rows of both tables."""

    def __init__(self, bases: dict[int, Floats], is_new: Mask, inflation: float) -> None:
        self._bases, self._is_new, self._inflation = bases, is_new, inflation
        self._prices = {term: chdtri(basis.shape[1], _TERM_LEVEL) for term, basis in bases.items()}

    def simplest(self, required: tuple[int, ...] = ()) -> Explanation:
        """Add columns while they pay, then drop those that later ones have made needless."""
        best = self.fit(required)
        while len(best.terms) < _MOST_TERMS and (term := self._most_promising(best)) is not None:
            if (wider := self.fit((*best.terms, term))).cost >= best.cost:
                break
            best = wider
        for term in best.terms[len(required) : -1]:
            narrower = self.fit(tuple(other for other in best.terms if other != term))
            best = narrower if narrower.cost < best.cost else best
        return best

    def fit(self, terms: tuple[int, ...]) -> Explanation:
        """Logistic regression by Newton's method."""
        design = self._design(terms)

        def deviance(coefficients: Floats) -> float:
            margins = np.where(self._is_new, -1, 1) * (design @ coefficients)
            return 2 * np.logaddexp(0, margins).sum() + _PENALTY * coefficients @ coefficients

        coefficients = np.zeros(design.shape[1])
        loss = deviance(coefficients)
        for _ in range(_MOST_STEPS):
            chances = expit(design @ coefficients)
            slope = design.T @ (self._is_new - chances) - _PENALTY * coefficients
            step = np.linalg.solve(_curvature(design, chances), slope)
            if step @ slope < 0.01:
                break
            while (trial := deviance(coefficients + step)) > loss:
                step /= 2
            coefficients, loss = coefficients + step, trial
        cost = loss / self._inflation + sum(self._prices[term] for term in terms)
        return Explanation(terms, coefficients, float(cost))

    def _design(self, terms: tuple[int, ...]) -> Floats:
        return np.column_stack([np.ones(len(self._is_new)), *(self._bases[t] for t in terms)])

    def _most_promising(self, current: Explanation) -> int | None:
        """The column with the largest score statistic, less its price."""
        design = self._design(current.terms)
        chances = expit(design @ current.coefficients)
        weighted = design.T * (chances * (1 - chances))
        inverse, gains = np.linalg.inv(_curvature(design, chances)), {}
        for term in self._bases.keys() - {OUTCOME, *current.terms}:
            basis = self._bases[term]
            slope, shared = basis.T @ (self._is_new - chances), weighted @ basis
            own = _curvature(basis, chances) - shared.T @ inverse @ shared
            gains[term] = slope @ np.linalg.solve(own, slope) / self._inflation - self._prices[term]
        return max(gains, key=gains.__getitem__, default=None)


def _curvature(design: Floats, chances: Floats) -> Floats:
    return (design.T * (chances * (1 - chances))) @ design + _PENALTY * np.eye(design.shape[1])
