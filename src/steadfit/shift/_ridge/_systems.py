"""The linear systems of min Σ w_i (f(x_i) + b − y_i)² + penalty · ‖f‖², exact and Nyström.

Both are (matrix + penalty · I) solution = right-hand side, with the intercept b projected out.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from steadfit._core.types import Floats, Ints, Progress, no_progress
from steadfit.shift._ridge._kernels import Expansion, Kernel
from steadfit.shift._ridge._sample import Sample

# A centre is dropped when the others leave less than this share of its variance unexplained.
_REDUNDANT = 1e-10
# The normal equations keep enough digits while the square of the largest unexplained share is at
# most this many times the smallest share: five digits at the least automatic penalty.
_MOST_SPREAD = 1e4

_solve = partial(solve_triangular, lower=True, check_finite=False)

# Multiplies by an R with RᵀR = (matrix + penalty · I)⁻¹.
Root = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Leave-one-out residuals of some rows, for any penalty, from one eigendecomposition.

    With g = 1 / (eigenvalues + penalty), the residual of each row is
    (residuals + basis (g · loadings)) / (slack + squares g). Above and below the line stand
    its residual in the fit and 1 − its leverage or, if `is_dual`, both over the penalty.
    """

    sample: Sample
    eigenvalues: Floats
    basis: Floats
    loadings: Floats
    squares: Floats
    residuals: Floats
    slack: Floats
    is_dual: bool = False
    training_error: Callable[[Floats], Floats] | None = None
    """The mean squared residual of all rows at each penalty, if `sample` holds only some."""

    def __call__(self, penalties: Floats) -> Floats:
        """Rows by penalties by outputs."""
        residuals, slack = self._fraction(penalties)
        return residuals / slack

    def errors(self, penalties: Floats) -> Floats:
        """The weighted mean squared leave-one-out residual at each penalty."""
        residuals, slack = self._fraction(penalties)
        squares = np.square(residuals) + self.sample.scatter[:, None, None]
        errors = self.sample.mean((squares / np.square(slack)).mean(axis=2))
        if self.training_error is None:
            return errors
        # The sample need only tell what leaving a row out adds, which varies far less.
        added = errors - self.sample.mean(np.square(residuals).mean(axis=2))
        return self.training_error(penalties) + added

    def _fraction(self, penalties: Floats) -> tuple[Floats, Floats]:
        gains = 1 / (self.eigenvalues[:, None] + penalties)
        shrunk = (gains[:, :, None] * self.loadings[:, None]).reshape(len(gains), -1)
        fitted = (self.basis @ shrunk).reshape(len(self.basis), len(penalties), -1)
        slack = np.maximum(self.slack[:, None] + self.squares @ gains, np.finfo(float).eps ** 4)
        scale, left = penalties if self.is_dual else np.ones(1), 1 / self.sample.counts[:, None]
        slack = 1 - left + left * slack * scale
        return (self.residuals[:, None] + fitted) * scale[:, None], slack[:, :, None]


class System(Protocol):
    matrix: Floats
    """Symmetric; only its lower triangle is read."""
    own_right_side: Floats
    """The right-hand side of the sample's own targets."""
    size: float
    """A typical trace of the weighted kernel matrix, which sets the range of useful penalties."""

    def right_side(self, targets: Floats) -> Floats: ...

    def expansion(self, solution: Floats, targets: Floats) -> Expansion: ...

    def left_out(self, eigenvalues: Floats, eigenvectors: Floats) -> LeaveOneOut: ...

    def leverages(self, rows: Ints, root: Root, penalty: float) -> Floats:
        """How far each of these rows' fitted values follows its own target."""


class Exact:
    """With D = diag(√w), the coefficients are D (DKD + penalty · I)⁻¹ D y."""

    def __init__(self, sample: Sample, kernel: Kernel, fit_intercept: bool) -> None:
        self._sample, self._kernel, self._fit_intercept = sample, kernel, fit_intercept
        self._roots = np.sqrt(sample.weights)[:, None]
        matrix = kernel(sample.rows, sample.rows)
        self.size = float(sample.weights @ matrix.diagonal())
        self._kernel_means = sample.mean(matrix)
        if fit_intercept:
            matrix -= self._kernel_means
            matrix -= (self._kernel_means - sample.mean(self._kernel_means))[:, None]
        matrix *= self._roots
        matrix *= self._roots.T
        self.matrix = matrix
        self.own_right_side = self.right_side(sample.targets)

    def right_side(self, targets: Floats) -> Floats:
        return self._roots * (targets - self._fit_intercept * self._sample.mean(targets))

    def expansion(self, solution: Floats, targets: Floats) -> Expansion:
        coefficients = self._roots * self._without_intercept(solution)
        intercept = self._sample.mean(targets) - self._kernel_means @ coefficients
        return Expansion(
            self._kernel, self._sample.rows, coefficients, self._fit_intercept * intercept
        )

    def left_out(self, eigenvalues: Floats, eigenvectors: Floats) -> LeaveOneOut:
        basis = self._without_intercept(eigenvectors)
        return LeaveOneOut(
            self._sample,
            eigenvalues,
            basis=basis / self._roots,
            loadings=basis.T @ self.own_right_side,
            squares=basis**2,
            residuals=np.zeros_like(self.own_right_side),
            slack=np.zeros(len(basis)),
            is_dual=True,
        )

    def leverages(self, rows: Ints, root: Root, penalty: float) -> Floats:
        units = 1.0 * (np.arange(len(self._sample))[:, None] == rows)
        return 1 - penalty * np.square(root(self._without_intercept(units))).sum(axis=0)

    def _without_intercept(self, columns: Floats) -> Floats:
        if not self._fit_intercept:
            return columns
        return columns - self._roots * (self._roots.T @ columns / self._sample.weights.sum())


class Nystrom:
    """Ridge regression on the features L⁻¹ k(centres, x), where LLᵀ is the centres' kernel.

    `order` ranks the rows at random: the first become centres, and the last `n_validating`
    validate.
    """

    def __init__(
        self,
        sample: Sample,
        kernel: Kernel,
        fit_intercept: bool,
        order: np.ndarray,
        n_centres: int,
        n_validating: int,
        progress: Progress = no_progress,
    ) -> None:
        self._sample, self._kernel, self._fit_intercept = sample, kernel, fit_intercept
        self._validating = order[-n_validating:]
        candidates = sample.rows[order[:n_centres]]
        among = kernel(candidates, candidates)
        self.size = float(sample.weights.sum() * among.diagonal().mean())
        kept, self._factor = _independent_centres(among)
        self._centres = candidates[kept]
        self._accumulate(progress)

    def right_side(self, targets: Floats) -> Floats:
        weighted = self._sample.weights[:, None] * self._centred(targets)
        blocks = self._kernel.blocks(self._sample.rows, self._centres)
        sums = sum(values.T @ weighted[block] for block, values in blocks)
        return _solve(self._factor, sums)

    def expansion(self, solution: Floats, targets: Floats) -> Expansion:
        intercept = self._fit_intercept * self._sample.mean(targets) - self._means @ solution
        coefficients = _solve(self._factor, solution, trans="T")
        return Expansion(self._kernel, self._centres, coefficients, intercept)

    def left_out(self, eigenvalues: Floats, eigenvectors: Floats) -> LeaveOneOut:
        chosen = self._sample[self._validating]
        rotation = _solve(self._factor, eigenvectors, trans="T")
        basis = self._kernel(chosen.rows, self._centres) @ rotation
        basis -= self._means @ eigenvectors
        squares = np.square(basis)
        squares *= -chosen.weights[:, None]
        loadings, centred = (
            eigenvectors.T @ self.own_right_side,
            self._centred(self._sample.targets),
        )
        total = self._sample.weights.sum()
        variance = self._sample.mean(np.square(centred).mean(axis=1))

        def training_error(penalties: Floats) -> Floats:
            gains = 1 / (eigenvalues[:, None] + penalties)
            explained = np.square(loadings).mean(axis=1) @ (gains * (1 + penalties * gains))
            return np.maximum(variance - explained / total, 0)

        return LeaveOneOut(
            chosen,
            eigenvalues,
            basis=basis,
            loadings=-loadings,
            squares=squares,
            residuals=centred[self._validating],
            slack=1 - self._fit_intercept * chosen.weights / total,
            training_error=training_error if len(chosen) < len(self._sample) else None,
        )

    def leverages(self, rows: Ints, root: Root, penalty: float) -> Floats:
        chosen = self._sample[rows]
        features = _solve(self._factor, self._kernel(self._centres, chosen.rows), overwrite_b=True)
        features -= self._means[:, None]
        through_intercept = self._fit_intercept / self._sample.weights.sum()
        return chosen.weights * (np.square(root(features)).sum(axis=0) + through_intercept)

    def leading(self, n_centres: int) -> "Nystrom":
        """The system of the centres that explain most, which is a corner of this one."""
        part, kept = copy(self), slice(n_centres)
        part.matrix, part.own_right_side = self.matrix[kept, kept], self.own_right_side[kept]
        part._factor, part._centres = self._factor[kept, kept], self._centres[kept]
        part._means = self._means[kept]
        return part

    def _centred(self, targets: Floats) -> Floats:
        if not self._fit_intercept:
            return targets
        # Twice, because a small penalty magnifies what rounding leaves of a large mean.
        centred = targets - self._sample.mean(targets)
        return centred - self._sample.mean(centred)

    def _accumulate(self, progress: Progress) -> None:
        """Sums the normal equations, which would lose their digits if they were whitened last.

        Whitening every block in full would double the work. So each block is cleared of the few
        leading centres, which hold nearly all the variance, and the rest is whitened once.
        """
        sample, factor = self._sample, self._factor
        shares = np.square(factor.diagonal() / factor[0, 0])
        n_leading = int(np.count_nonzero(shares**2 > _MOST_SPREAD * shares[-1])) or 1
        whitener, _ = lapack.dtrtri(factor[:n_leading, :n_leading], lower=1)
        explained = np.asfortranarray(factor[n_leading:, :n_leading])
        roots, total = np.sqrt(sample.weights)[:, None], sample.weights.sum()
        sides = roots * np.column_stack([np.ones(len(sample)), self._centred(sample.targets)])
        gram = np.zeros(factor.shape, order="F")
        sums = np.zeros((len(factor), sides.shape[1]))
        for block, values in self._kernel.blocks(sample.rows, self._centres):
            progress("Fitting", block.start, len(sample))
            values *= roots[block]
            # In Fortran order, both parts are contiguous and so are overwritten in place.
            head, tail = values[:, :n_leading], values[:, n_leading:]
            blas.dtrmm(1.0, whitener, head, side=1, lower=1, trans_a=1, overwrite_b=1)
            if tail.size:
                blas.dgemm(-1.0, head, explained, 1.0, tail, trans_b=1, overwrite_c=1)
            gram = blas.dsyrk(1.0, values, 1.0, gram, trans=1, lower=1, overwrite_c=1)
            sums += values.T @ sides[block]
        rest = factor.copy(order="F")
        rest[:, :n_leading] = np.eye(len(factor), n_leading)
        gram, _ = lapack.dsygst(gram, rest, lower=1, overwrite_a=1)
        sums = _solve(rest, sums)
        self._means = self._fit_intercept * sums[:, 0] / total
        self.matrix = blas.dsyr(-total, self._means, a=gram, lower=True, overwrite_a=True)
        self.own_right_side = sums[:, 1:]


def _independent_centres(among: Floats) -> tuple[np.ndarray, Floats]:
    """The centres worth keeping, by falling unexplained variance, and their Cholesky factor."""
    largest = among.diagonal().max()
    if largest == 0:
        return np.arange(1), np.ones((1, 1))
    factor, pivots, rank, _ = lapack.dpstrf(among, tol=_REDUNDANT * largest, lower=True)
    return pivots[:rank] - 1, np.triu(factor[:rank, :rank].T).T
