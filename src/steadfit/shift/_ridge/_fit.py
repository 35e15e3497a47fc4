"""One weighted kernel ridge fit: choose, factorise, solve, and follow changes of the weights.

The penalty and the bandwidth minimise the weighted leave-one-out error. Each search ends at the
vertex of a parabola, so a small change of weights moves it only a little.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh, solve_triangular

from steadfit._core.errors import ConvergenceError
from steadfit._core.types import Floats, Ints, Progress
from steadfit.shift._ridge._conformal import Errors, left_out_errors
from steadfit.shift._ridge._kernels import RADIAL, Expansion, Kernel
from steadfit.shift._ridge._sample import Sample, Scaling, merge_repeats
from steadfit.shift._ridge._systems import Exact, LeaveOneOut, Nystrom, Root, System

_MOST_EXACT_ROWS = 2_000
# The bandwidth is chosen on a smaller model, since each candidate needs its own factorisation.
_PILOT_EXACT_ROWS = 700
_PILOT_ROWS = 4_000
_PILOT_CENTRES = 400
# Rows that are left out in turn: to choose the penalty, and where their predictions are used.
_TUNING_ROWS = 1_500
_PREDICTED_ROWS = 5_000
# The penalty is chosen on this share of the centres, or this many if that is more. The others
# barely move it, and would make the eigendecomposition five times as dear.
_TUNING_SHARE = 0.6
_FEWEST_TUNING_CENTRES = 600
_DRAW_CELLS = 2**23

_DECADES = np.arange(-9.0, 2.0)
_FINE_STEP = 0.25
_BANDWIDTH_STEP = 1.6
_MOST_STEPS = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    kernel: str
    regularization: float | None
    bandwidth: float | None
    degree: int
    fit_intercept: bool
    standardize: bool
    solver: str
    n_centres: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    scaling: Scaling
    function: Expansion
    changes: Expansion | None
    """How the function moves under each draw of the weights: all draws of output 0, then of 1."""
    regularization: float
    solver: str
    validated: Sample | None
    """The rows that were validated on, if any were."""
    left_out_predictions: Floats | None
    errors: Errors | None
    """For intervals around a regression's predictions."""


@dataclass(frozen=True, eq=False)
class _Inverse:
    """Of the system's matrix + penalty · I."""

    solve: Callable[[Floats], Floats]
    root: Root


def fit_ridge(
    features: Floats,
    targets: Floats,
    weights: Floats,
    settings: Settings,
    *,
    weight_draws: Floats | None,
    is_classes: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    """Minimises (1/n) Σ w_i (f(x_i) + b − y_i)² + λ‖f‖² for each column of `targets`."""
    sample, summing = merge_repeats(features, targets, weights)
    if settings.standardize:
        scaling = Scaling.fit(sample.rows, squeezes_tails=settings.kernel in RADIAL)
        sample = replace(sample, rows=scaling(sample.rows))
    else:
        scaling = Scaling(np.zeros(features.shape[1]), np.ones(features.shape[1]), False)
    order = rng.permutation(len(sample))
    penalty = None if settings.regularization is None else len(features) * settings.regularization
    bandwidth = settings.bandwidth or _choose_bandwidth(sample, settings, penalty, order, progress)
    kernel = Kernel(settings.kernel, bandwidth, settings.degree)

    solver = settings.solver
    if solver == "auto":
        solver = "exact" if len(sample) <= _MOST_EXACT_ROWS else "nystrom"
    n_validating = _PREDICTED_ROWS if is_classes else _TUNING_ROWS
    system: System = (
        Exact(sample, kernel, settings.fit_intercept)
        if solver == "exact"
        else Nystrom(
            sample,
            kernel,
            settings.fit_intercept,
            order,
            settings.n_centres,
            n_validating,
            progress,
        )
    )
    validated = predictions = None
    if is_classes:
        left_out, penalty, inverse = _validate(system, penalty)
        validated = left_out.sample
        predictions = validated.targets - left_out(np.array([penalty]))[:, 0]
    elif penalty is None:
        penalty, inverse = _tune(system)
    else:
        inverse = _cholesky_inverse(system.matrix, penalty)
    function = system.expansion(inverse.solve(system.own_right_side), sample.targets)

    errors = None
    if not is_classes:
        leverages = partial(system.leverages, root=inverse.root, penalty=penalty)
        errors = left_out_errors(targets[:, 0], weights, sample, summing, function, leverages, rng)

    changes = None
    if weight_draws is not None:
        # To first order, new weights w′ add the fit of the targets (w′ − w) / w · residual.
        residuals = targets - summing.T @ function(sample.rows)
        steps = (weight_draws - weights).T
        parts = []
        width = max(1, _DRAW_CELLS // steps.size)
        for start in range(0, targets.shape[1], width):
            pulls = residuals[:, start : start + width, None] * steps[:, None]
            moved = summing @ pulls.reshape(len(pulls), -1) / sample.weights[:, None]
            parts.append(system.expansion(inverse.solve(system.right_side(moved)), moved))
        changes = replace(
            function,
            coefficients=np.hstack([part.coefficients for part in parts]),
            intercept=np.hstack([part.intercept for part in parts]),
        )
    progress("Fitting", len(sample), len(sample))
    return Fit(
        scaling=scaling,
        function=function,
        changes=changes,
        regularization=settings.regularization or penalty / len(features),
        solver=solver,
        validated=validated,
        left_out_predictions=predictions,
        errors=errors,
    )


def _validate(system: System, penalty: float | None) -> tuple[LeaveOneOut, float, _Inverse]:
    values, vectors = eigh(system.matrix, driver="evd")
    values = np.maximum(values, 0)
    left_out = system.left_out(values, vectors)
    penalty = penalty or _best_penalty(left_out, system.size or 1.0)
    penalised = (values + penalty)[:, None]
    inverse = _Inverse(
        solve=lambda side: vectors @ (vectors.T @ side / penalised),
        root=lambda side: vectors.T @ side / np.sqrt(penalised),
    )
    return left_out, penalty, inverse


def _tune(system: System) -> tuple[float, _Inverse]:
    """The best penalty, and the inverse under it."""
    n_centres = max(_FEWEST_TUNING_CENTRES, round(_TUNING_SHARE * len(system.matrix)))
    if isinstance(system, Nystrom) and n_centres < len(system.matrix):
        penalty = _validate(system.leading(n_centres), None)[1]
        # Where rounding outweighs the penalty, only the eigendecomposition can solve.
        with suppress(ConvergenceError):
            return penalty, _cholesky_inverse(system.matrix.copy(order="F"), penalty)
    return _validate(system, None)[1:]


def _cholesky_inverse(matrix: Floats, penalty: float) -> _Inverse:
    """Overwrites the matrix."""
    matrix[np.diag_indices_from(matrix)] += penalty
    try:
        factor = cho_factor(matrix, lower=True, overwrite_a=True)
    except LinAlgError as error:
        raise ConvergenceError(
            "The kernel matrix is singular at this `regularization`. Raise it, or use 'auto'."
        ) from error
    root = partial(solve_triangular, factor[0], lower=True, check_finite=False)
    return _Inverse(partial(cho_solve, factor), root)


def _choose_bandwidth(
    sample: Sample, settings: Settings, penalty: float | None, order: Ints, progress: Progress
) -> float:
    if settings.kernel == "linear":
        return 1.0
    pilot = sample[order[:_PILOT_ROWS]]
    is_exact = settings.solver != "nystrom" and len(pilot) <= _PILOT_EXACT_ROWS
    n_centres = min(_PILOT_CENTRES, settings.n_centres)
    if penalty is not None:
        penalty *= pilot.weights.sum() / sample.weights.sum()
    tried = count()

    def error_at(bandwidth: float) -> float:
        done = next(tried)
        progress("Choosing the bandwidth", done, max(5, done + 1))
        kernel = Kernel(settings.kernel, bandwidth, settings.degree)
        system: System = (
            Exact(pilot, kernel, settings.fit_intercept)
            if is_exact
            else Nystrom(
                pilot,
                kernel,
                settings.fit_intercept,
                np.arange(len(pilot)),
                n_centres,
                _TUNING_ROWS,
            )
        )
        left_out, chosen, _ = _validate(system, penalty)
        return float(left_out.errors(np.array([chosen]))[0])

    return _best_bandwidth(error_at, float(np.sqrt(pilot.rows.var(axis=0).sum())) or 1.0)


def _best_penalty(left_out: LeaveOneOut, size: float) -> float:
    """The best of a coarse grid, then of a fine one around it."""
    coarse = _DECADES[_last_minimum(left_out.errors(size * 10**_DECADES))]
    fine = coarse + _FINE_STEP * np.arange(-4, 5)
    fine = fine[fine >= _DECADES[0]]
    errors = left_out.errors(size * 10**fine)
    best = _last_minimum(errors)
    offset = _vertex(*errors[best - 1 : best + 2]) if 0 < best < len(fine) - 1 else 0.0
    return float(size * 10 ** (fine[best] + _FINE_STEP * offset))


def _best_bandwidth(error_at: Callable[[float], float], start: float) -> float:
    """Walks downhill from `start`, until a step gains less than a thousandth."""
    error = cache(lambda step: error_at(start * _BANDWIDTH_STEP**step))
    step, direction = 0, -1 if error(-1) < error(0) else 1
    while abs(step) < _MOST_STEPS and error(step + direction) < 0.999 * error(step):
        step += direction
    offset = _vertex(error(step - 1), error(step), error(step + 1))
    return float(start * _BANDWIDTH_STEP ** (step + offset))


def _last_minimum(errors: Floats) -> int:
    """Among errors equal up to rounding, the one with the most regularisation."""
    return int(np.flatnonzero(errors <= errors.min() * (1 + 1e-6))[-1])


def _vertex(before: float, here: float, after: float) -> float:
    curvature = before - 2 * here + after
    if curvature <= 1e-4 * here:
        return 0.0
    return float(np.clip((before - after) / (2 * curvature), -0.5, 0.5))
