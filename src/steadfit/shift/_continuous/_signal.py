"""Each row reduced to one number, with the same distribution given the outcome in both tables."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from steadfit._core.cross_fitting import assign_folds
from steadfit._core.types import Floats, Ints, Progress
from steadfit.shift._continuous._learners import Blend, fit_blend
from steadfit.shift._continuous._repeats import Repeats

_FOLDS = 5
_MAX_LEARNING_ROWS = 20_000
_BLOCK_ROWS = 10_000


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
    with threadpool_limits(1):
        blend = fit_blend(features[learning], target[learning], folds[learning], rng, progress)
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
