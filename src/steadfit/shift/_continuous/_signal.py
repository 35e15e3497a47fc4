"""Each row reduced to one number, with the same distribution given the outcome in both tables."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor

from steadfit._core.blocks import row_blocks
from steadfit._core.cross_fitting import assign_folds
from steadfit._core.threads import one_thread
from steadfit._core.types import Floats, Ints, Progress
from steadfit.shift._repeats import Repeats

_MAX_WAVES = 500
_FREQUENCIES = (0.25, 0.6, 1.3)
_PENALTIES = np.logspace(-6, 1, 8)
# In standard deviations: a wild cell must not steer the linear part.
_FARTHEST = 8.0

_FOLDS = 5
_MAX_LEARNING_ROWS = 20_000
_BLOCK_ROWS = 10_000
# The waves of this many rows stay in the processor's cache.
_CACHED_ROWS = 128


@dataclass(frozen=True, eq=False)
class _FourierFeatures:
    """The standardised columns, and cosines of random projections of them."""

    centre: Floats
    scale: Floats
    directions: Floats
    phases: Floats

    def __call__(self, features: Floats) -> Floats:
        standard = np.clip((features - self.centre) / self.scale, -_FARTHEST, _FARTHEST)
        angles = (standard @ self.directions + self.phases).astype(np.float32)
        design = np.ones((len(features), 1 + len(self.centre) + len(self.phases)))
        _, linear, waves = np.split(design, [1, 1 + len(self.centre)], axis=1)
        np.divide(standard, np.sqrt(len(self.centre)), out=linear)
        np.multiply(np.cos(angles, out=angles), np.sqrt(2 / len(self.phases)), out=waves)
        return design


@dataclass(frozen=True, eq=False)
class Blend:
    """Boosting blended with ridge on random Fourier features. One model leaves out each fold."""

    boosters: list[HistGradientBoostingRegressor]
    waves: _FourierFeatures
    coefficients: Floats
    boosting_share: float

    def predict(self, features: Floats, fold: int) -> Floats:
        trees = self.boosters[fold].predict(features)
        blocks = (features[rows] for rows in row_blocks(len(features), _CACHED_ROWS))
        smooth = np.concatenate([self.waves(block) @ self.coefficients[fold] for block in blocks])
        return np.asarray(self.boosting_share * trees + (1 - self.boosting_share) * smooth)


def _fit_blend(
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
        waves = _draw_fourier_features(features, frequency, rng)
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


def _draw_fourier_features(
    features: Floats, frequency: float, rng: np.random.Generator
) -> _FourierFeatures:
    varies = np.ptp(features, axis=0) > 0
    n_waves = min(_MAX_WAVES, max(len(features) // 4, 20))
    directions = rng.normal(size=(features.shape[1], n_waves))
    return _FourierFeatures(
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


@dataclass(frozen=True, eq=False)
class Signal:
    """Out-of-fold predictions of `target`, a standardised, increasing function of the outcome."""

    target: Floats
    old: Floats
    new: Floats

    @property
    def strength(self) -> float:
        """The out-of-fold R², or 0 if that is negative."""
        if not self.target.any():
            return 0.0
        return max(0.0, 1 - float(np.mean((self.old - self.target) ** 2)))


def learn_signal(
    features: Floats,
    outcome: Floats,
    ranks: Floats,
    new_features: Floats,
    repeats: Repeats,
    rng: np.random.Generator,
    progress: Progress,
) -> Signal:
    # Ranks resolve the crowded part of a skewed outcome, and values resolve its tail.
    tamed = np.clip(outcome, *np.quantile(outcome, [0.002, 0.998]))
    target = _standardised(_standardised(ranks) + _standardised(tamed))
    n_groups = int(repeats.groups.max()) + 1
    if n_groups < _FOLDS or not target.any() or not np.ptp(features, axis=0).any():
        return Signal(target, np.zeros(len(features)), np.zeros(len(new_features)))

    folds = assign_folds(repeats.groups, _FOLDS, rng)
    # One fold's model scores a new row: an average of all five would be less noisy than the old
    # rows' signal, and that would read as a shift towards the middle.
    fold_of_group = rng.integers(_FOLDS, size=max(n_groups, int(repeats.new_groups.max()) + 1))
    fold_of_group[repeats.groups] = folds
    learning = rng.permutation(len(features))[:_MAX_LEARNING_ROWS]
    # At these sizes threads spend longer waiting for each other than working.
    with one_thread("blas"), one_thread("openmp"):
        blend = _fit_blend(features[learning], target[learning], folds[learning], rng, progress)
        old = _score(blend, features, folds, "Scoring the training rows", progress)
        new_folds = fold_of_group[repeats.new_groups]
        new = _score(blend, new_features, new_folds, "Scoring the new rows", progress)
    return Signal(target, old, new)


def _standardised(values: Floats) -> Floats:
    if np.ptp(values) == 0:
        return np.zeros(len(values))
    return np.asarray((values - values.mean()) / values.std())


def _score(blend: Blend, features: Floats, folds: Ints, stage: str, progress: Progress) -> Floats:
    scores, done = np.empty(len(features)), 0
    for fold in range(_FOLDS):
        rows = np.flatnonzero(folds == fold)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows[start : start + _BLOCK_ROWS]
            scores[block] = blend.predict(features[block], fold)
            done += len(block)
            progress(stage, done, len(features))
    # Rounding error must not part equal rows at the edge of a bin.
    return scores.round(6)
