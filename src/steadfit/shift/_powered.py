"""A mean from a few random labels and many predictions: prediction-powered inference.

The labels are regressed on the predictions, and the regression is averaged over all rows. Random
labels make that right whatever has shifted; good predictions only make it precise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from steadfit._core.types import Floats, Ints

# On the features, from none of their slopes to nearly free ones.
_PENALTIES = (1e9, 100.0, 30.0, 10.0, 3.0)
# The best of several leave-one-out errors flatters, so the features must gain more than this.
_CLEAR_GAIN = 1.05


@dataclass(frozen=True)
class Interval:
    estimate: float
    below: float
    above: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.estimate - self.below, self.estimate + self.above

    @property
    def width(self) -> float:
        return self.below + self.above

    def at_most(self, width: float) -> "Interval":
        factor = width / self.width if self.width > width else 1.0
        return Interval(self.estimate, factor * self.below, factor * self.above)


def tabulated(found: list[Interval]) -> tuple[Floats, Floats]:
    """The estimates, and their intervals' ends."""
    return np.array([each.estimate for each in found]), np.array([each.ends for each in found])


def powered_mean(
    labels: Floats,
    rows: Ints,
    predictions: Floats,
    level: float,
    miss: float,
    features: Floats | None = None,
) -> Interval:
    """The mean over all rows of what `labels` gives for `rows`.

    `miss` is an error that the labels may have been too few to show. `features` are those of the
    labelled rows, scaled, and centred over all rows.
    """
    if len(rows) == len(predictions):
        return Interval(float(labels.mean()), 0.0, 0.0)
    mean, gaps = predictions.mean(), labels - predictions[rows]
    columns = [np.ones(len(rows)), (predictions[rows] - mean) / (predictions.std() or 1.0)]
    design = np.column_stack(columns if features is None else [*columns, features])
    gram = design.T @ design
    fits: list[tuple[float, float, Floats]] = []
    for penalty in _PENALTIES[: 1 if features is None else None]:
        # One imagined row holds the slope at 1 where the labelled rows' predictions barely vary.
        ridge = np.r_[0.0, 1.0, np.full(design.shape[1] - 2, penalty)]
        solver = np.linalg.solve(gram + np.diag(ridge), design.T)
        coefficients = solver @ (gaps - gaps.mean())
        leverage = np.einsum("ij,ji->i", design, solver)
        errors = (gaps - gaps.mean() - design @ coefficients) / (1 - leverage)
        fits.append((errors @ errors * (_CLEAR_GAIN if fits else 1), coefficients[0], errors))
    _, offset, errors = min(fits, key=lambda fit: fit[0])
    return around(mean + gaps.mean() + offset, errors, len(predictions), level, miss)


def around(estimate: float, errors: Floats, n_rows: int, level: float, miss: float) -> Interval:
    """A score interval, as Wilson's is for a share, for a mean over `n_rows` from some `errors`.

    A true mean beyond the estimate means that large errors on that side were missed, and they
    would have raised the variance too. Their size is that of the errors seen, with one more `miss`.
    """
    errors = errors - errors.mean()
    miss = max(miss, float(np.abs(errors).max()))
    if miss == 0:
        return Interval(float(estimate), 0.0, 0.0)
    errors = errors / miss
    squares, cubes = errors @ errors, np.sum(errors**3)
    below, above = (
        miss
        * margin(
            squares / (len(errors) - 1),
            (1 + side * cubes) / (1 + squares),
            len(errors),
            n_rows,
            level,
        )
        for side in (-1, 1)
    )
    return Interval(float(estimate), below, above)


def margin(variance: float, growth: float, n_labels: int, n_rows: float, level: float) -> float:
    """The d that solves d² = t² (1/n − 1/N) (variance + growth · d)."""
    scale = stdtrit(max(n_labels - 1, 1), (1 + level) / 2) ** 2 * (1 / n_labels - 1 / n_rows)
    return float(scale * growth / 2 + np.sqrt((scale * growth / 2) ** 2 + scale * variance))
