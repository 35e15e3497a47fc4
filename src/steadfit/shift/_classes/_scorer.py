"""Calibrated class probabilities that are distributed alike for training rows and new ones."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit._core.cross_fitting import seeded
from steadfit._core.errors import InputError
from steadfit._core.types import Floats, Ints, Progress, no_progress
from steadfit.shift._classes._calibration import Blend, fit_blend
from steadfit.shift._classes._members import default_members

_FOLDS = 5
_MOST_LEARNING_ROWS = 12_000
_MOST_LEARNING_CELLS = 6_000_000
_BLOCK_CELLS = 2_000_000
# Probabilities are logged above two floors: forests give exact zeros that mean only "small".
_FLOORS = (1e-6, 1e-2)
# The default members fit their own intercepts, and a second free fit mostly adds noise.
_DEFAULT_BIAS_PENALTY = 100.0


@dataclass(frozen=True, eq=False)
class Fold:
    """The classifiers fitted without one fold, and the class shares that they saw."""

    members: list[Any]
    shares: Floats

    def scores(self, features: Floats) -> Floats:
        """Log likelihood ratios, of shape (member and floor, row, class); 0 for an unseen class."""
        seen = np.flatnonzero(self.shares)
        scores = np.zeros((len(self.members), len(_FLOORS), len(features), len(self.shares)))
        if len(seen) > 1:
            for member, slots in zip(self.members, scores, strict=True):
                ratios = _predict(member, features) / (self.shares[seen] * len(seen))
                for floor, slot in zip(_FLOORS, slots, strict=True):
                    slot[:, seen] = np.log(ratios + floor) + np.log(len(seen))
        return scores.reshape(-1, *scores.shape[2:])


@dataclass(frozen=True, eq=False)
class Scorer:
    """Cross-fitted classifiers and their calibration."""

    folds: list[Fold]
    blend: Blend

    def probabilities(
        self,
        features: Floats,
        rng: np.random.Generator,
        progress: Progress = no_progress,
        assignment: Ints | None = None,
    ) -> Floats:
        """p(class | row) at the training shares, each row from one fold's classifiers.

        An average over folds would be sharper than anything seen on the training rows.
        """
        if assignment is None:
            assignment = rng.integers(len(self.folds), size=len(features))
        block = self._block_rows(features)
        result = np.empty((len(features), len(self.blend.biases)))
        for index, fold in enumerate(self.folds):
            rows = np.flatnonzero(assignment == index)
            for start in range(0, len(rows), block):
                part = rows[start : start + block]
                result[part] = self.blend.probabilities(fold.scores(features[part]))
            progress("Scoring rows", index + 1, len(self.folds))
        return result

    def consensus(self, features: Floats) -> Floats:
        """The probabilities from the mean score of all folds, which is less noisy than one's."""
        blocks = np.array_split(features, 1 + len(features) // self._block_rows(features))
        means = (np.mean([fold.scores(block) for fold in self.folds], axis=0) for block in blocks)
        return np.vstack([self.blend.probabilities(scores) for scores in means])

    def _block_rows(self, features: Floats) -> int:
        return max(2, _BLOCK_CELLS // max(features.shape[1], 6 * len(self.blend.biases), 200))


def fit_scorer(
    features: Floats,
    codes: Ints,
    n_classes: int,
    classifier: Any,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> tuple[Scorer, Floats]:
    """A scorer for new rows, and the training rows' out-of-fold probabilities."""
    if classifier is not None and not hasattr(classifier, "predict_proba"):
        raise InputError(
            f"{type(classifier).__name__} has no `predict_proba`. Pass a classifier that has, "
            "or wrap it in scikit-learn's CalibratedClassifierCV."
        )
    n_columns = features.shape[1]
    rows = balanced_rows(codes, min(_MOST_LEARNING_ROWS, _MOST_LEARNING_CELLS // n_columns), rng)
    n_folds = min(_FOLDS, len(rows))
    assignment = rng.integers(n_folds, size=len(codes))
    assignment[rows] = np.arange(len(rows)) % n_folds
    fewest = len(rows) - np.count_nonzero(assignment[rows] == 0)
    members = default_members(int(fewest), n_columns) if classifier is None else [classifier]

    folds = []
    scores = np.empty((len(members) * len(_FLOORS), len(rows), n_classes))
    for index in range(n_folds):
        held_out = assignment[rows] == index
        learning = rng.permutation(rows[~held_out])
        with warnings.catch_warnings():
            if classifier is None:
                # The default members stop early on purpose, and are calibrated afterwards.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
            folds.append(_fit_fold(members, features[learning], codes[learning], n_classes, rng))
        scores[:, held_out] = folds[-1].scores(features[rows[held_out]])
        progress("Fitting classifiers", index + 1, n_folds)

    bias_penalty = _DEFAULT_BIAS_PENALTY if classifier is None else 0
    blend = fit_blend(scores, codes[rows], np.bincount(codes, minlength=n_classes), bias_penalty)
    scorer = Scorer(folds, blend)
    assignment[rows] = -1
    probabilities = scorer.probabilities(features, rng, progress, assignment)
    probabilities[rows] = blend.probabilities(scores)
    return scorer, probabilities


def balanced_rows(codes: Ints, most: int, rng: np.random.Generator) -> Ints:
    """About `most` random rows, grouped by class. Only the largest classes are thinned."""
    counts = np.bincount(codes)
    ascending = np.sort(counts)
    smaller = np.cumsum(ascending) - ascending
    cap = max(_FOLDS, int(np.max((most - smaller) / np.arange(len(counts), 0, -1))))
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    place_in_class = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(order[place_in_class < cap])


def _fit_fold(
    members: list[Any], features: Floats, codes: Ints, n_classes: int, rng: np.random.Generator
) -> Fold:
    shares = np.bincount(codes, minlength=n_classes) / len(codes)
    copies = [seeded(member, int(rng.integers(2**31))) for member in members]
    if np.count_nonzero(shares) > 1:
        for member in copies:
            try:
                member.fit(features, codes)
            except ValueError as error:
                raise _failure(member, f"failed on {len(codes):,} rows: {error}") from error
    return Fold(copies, shares)


def _predict(member: Any, features: Floats) -> Floats:
    try:
        probabilities = np.asarray(member.predict_proba(features), dtype=float)
    except ValueError as error:
        raise _failure(member, f"failed to predict: {error}") from error
    if not np.isfinite(probabilities).all():
        raise _failure(member, "gave probabilities that are not finite")
    return probabilities


def _failure(member: Any, cause: str) -> InputError:
    return InputError(
        f"{type(member).__name__} {cause.rstrip('.')}. "
        "Check the features or choose another `classifier`."
    )
