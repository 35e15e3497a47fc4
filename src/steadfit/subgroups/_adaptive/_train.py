"""Fit the ensemble."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from steadfit._core.types import Ints, Progress, no_progress
from steadfit.subgroups._adaptive._ensemble import AdaptiveHead
from steadfit.subgroups._adaptive._space import standard_space


def train_adaptive(
    features: np.ndarray,
    codes: Ints,
    n_classes: int,
    groups: Ints | None,
    n_members: int | None,
    strength: float | None,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> AdaptiveHead:
    """Members fitted on random reweightings of rows balanced by class, and by any groups."""
    space = standard_space(features)
    points = space.transform(features)
    cells = codes if groups is None else codes + n_classes * groups
    weights = 1 / np.bincount(cells)[cells]
    weights *= len(codes) / n_classes / np.bincount(codes, weights)[codes]
    slopes = np.zeros((n_members or 3, n_classes, space.width))
    offsets = np.zeros(slopes.shape[:2])
    for member in range(len(slopes)):
        fit = LogisticRegression(C=10, max_iter=500)
        fit.fit(points, codes, weights * rng.gamma(4, 0.25, len(codes)))
        slopes[member, -len(fit.coef_) :] = fit.coef_
        offsets[member, -len(fit.coef_) :] = fit.intercept_
        progress("Fitting members", member + 1, len(slopes))
    means = np.stack([points[codes == code].mean(axis=0) for code in range(n_classes)])
    return AdaptiveHead.from_linear(space, slopes, offsets, means, 0.0)
