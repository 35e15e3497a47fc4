"""The predictor behind the signal: boosting, blended with ridge on random Fourier features."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor

from steadfit._core.types import Floats, Ints, Progress

_MAX_WAVES = 500
_FREQUENCIES = (0.25, 0.6, 1.3)
_PENALTIES = np.logspace(-6, 1, 8)
# In standard deviations: a wild cell must not steer the linear part.
_FARTHEST = 8.0


@dataclass(frozen=True, eq=False)
class _Waves:
    """The standardised columns, and cosines of random projections of them."""

    centre: Floats
    scale: Floats
    directions: Floats
    phases: Floats

    def __call__(self, features: Floats) -> Floats:
        standard = np.clip((features - self.centre) / self.scale, -_FARTHEST, _FARTHEST)
        angles = (standard @ self.directions + self.phases).astype(np.float32)
        return np.hstack(
            [
                np.ones((len(features), 1)),
                standard / np.sqrt(standard.shape[1]),
                np.cos(angles) * np.sqrt(2 / len(self.phases)),
            ]
        )


@dataclass(frozen=True, eq=False)
class Blend:
    """One model a fold, which has not seen that fold."""

    boosters: list[HistGradientBoostingRegressor]
    waves: _Waves
    coefficients: Floats
    boosting_share: float

    def predict(self, features: Floats, fold: int) -> Floats:
        trees = self.boosters[fold].predict(features)
        smooth = self.waves(features) @ self.coefficients[fold]
        return np.asarray(self.boosting_share * trees + (1 - self.boosting_share) * smooth)


def fit_blend(
    features: Floats, target: Floats, folds: Ints, rng: np.random.Generator, progress: Progress
) -> Blend:
    """`target` is standardised. The bandwidth, penalty and blend are chosen out of fold."""
    n_folds = int(folds.max()) + 1
    boosters, trees = [], np.empty(len(target))
    for fold in range(n_folds):
        progress("Learning to predict the outcome", fold, n_folds + 1)
        held_out = folds == fold
        boosters.append(_booster(len(target), rng).fit(features[~held_out], target[~held_out]))
        trees[held_out] = boosters[-1].predict(features[held_out])
    ridges = []
    for frequency in _FREQUENCIES:
        waves = _draw_waves(features, frequency, rng)
        ridges.append((waves, *_cross_ridge(waves(features), target, folds)))
    waves, coefficients, smooth = min(ridges, key=lambda ridge: np.sum((ridge[2] - target) ** 2))
    shares = nnls(np.column_stack([trees, smooth]), target)[0]
    progress("Learning to predict the outcome", n_folds + 1, n_folds + 1)
    return Blend(boosters, waves, coefficients, shares[0] / shares.sum() if shares.any() else 0.5)


def _booster(n_rows: int, rng: np.random.Generator) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(
        max_iter=int(np.clip(n_rows // 30, 40, 100)),
        learning_rate=0.15,
        max_leaf_nodes=int(np.clip(n_rows // 100, 6, 31)),
        min_samples_leaf=int(np.clip(n_rows // 20, 2, 10)),
        max_bins=127,
        early_stopping=False,
        random_state=int(rng.integers(2**31)),
    )


def _draw_waves(features: Floats, frequency: float, rng: np.random.Generator) -> _Waves:
    varies = np.ptp(features, axis=0) > 0
    n_waves = min(_MAX_WAVES, max(len(features) // 4, 20))
    directions = rng.normal(size=(features.shape[1], n_waves))
    return _Waves(
        centre=features.mean(axis=0),
        scale=np.where(varies, features.std(axis=0), np.inf),
        directions=directions * frequency * np.sqrt(2 / max(varies.sum(), 1)),
        phases=rng.uniform(0, 2 * np.pi, n_waves),
    )


def _cross_ridge(design: Floats, target: Floats, folds: Ints) -> tuple[Floats, Floats]:
    """Each fold's coefficients and the out-of-fold predictions, at the best penalty."""
    gram, moments = design.T @ design, design.T @ target
    paths, predictions = [], np.empty((len(target), len(_PENALTIES)))
    for fold in range(int(folds.max()) + 1):
        held_out = folds == fold
        part = design[held_out]
        values, vectors = np.linalg.eigh(gram - part.T @ part)
        rotated = vectors.T @ (moments - part.T @ target[held_out])
        paths.append(vectors @ (rotated[:, None] / (values[:, None] + len(target) * _PENALTIES)))
        predictions[held_out] = part @ paths[-1]
    best = np.argmin(np.sum((predictions - target[:, None]) ** 2, axis=0))
    return np.array(paths)[:, :, best], predictions[:, best]
