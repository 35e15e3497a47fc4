"""Out-of-fold predictions: each row is predicted by a learner that never saw its fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from steadfit._core.errors import ConvergenceError, IdentificationError, InputError
from steadfit._core.types import Floats, Ints, Mask

# Below this, boosting's threads spend longer waiting for each other than working.
_ROWS_WORTH_THREADS = 50_000


def assign_folds(groups: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each row. `groups` are codes from 0, and a group stays in one fold."""
    return (rng.permutation(int(groups.max()) + 1) % n_folds)[groups]


def seeded(learner: Any, seed: int) -> Any:
    """An unfitted copy in which every `random_state` left open is `seed`."""
    learner = clone(learner)
    unset = [
        name
        for name, value in learner.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return learner.set_params(**dict.fromkeys(unset, seed))


def cross_predict(
    learners: Sequence[Any],
    features: Floats,
    target: Floats,
    folds: Ints,
    *,
    keep: Mask,
    weights: Floats | None = None,
) -> Floats:
    """E[target | features] for every row, from `learners[fold]` fitted on the other folds.

    Only the rows kept are learnt from. A classifier gives the mean under its probabilities.
    """
    predictions = np.empty(len(target))
    with threadpool_limits(1 if len(target) < _ROWS_WORTH_THREADS else None, user_api="openmp"):
        for fold, learner in enumerate(learners):
            held_out = folds == fold
            training = keep & ~held_out
            if not training.any():
                raise IdentificationError("all rows are in one fold of the cross-fit.")
            if np.ptp(target[training]) == 0:
                # Classifiers refuse a single class.
                predictions[held_out] = target[training][0]
                continue
            options = {}
            if weights is not None:
                cure = "Choose a learner that does, or leave out `weights`."
                options[weight_keyword(learner, cure)] = weights[training]
            try:
                fitted = clone(learner).fit(features[training], target[training], **options)
                predictions[held_out] = _expectation(fitted, features[held_out])
            except ValueError as error:
                raise IdentificationError(
                    f"{type(learner).__name__} failed on {np.count_nonzero(training):,} rows: "
                    f"{error}"
                ) from error
    if not np.isfinite(predictions).all():
        raise ConvergenceError(
            f"{type(learners[0]).__name__} predicted values that are not finite. "
            "Scale the controls or choose another learner."
        )
    return predictions


def _expectation(fitted: Any, features: Floats) -> Floats:
    if is_classifier(fitted):
        return np.asarray(fitted.predict_proba(features) @ fitted.classes_)
    return np.ravel(fitted.predict(features))


def weight_keyword(learner: Any, cure: str) -> str:
    """The keyword of `learner.fit` that takes weights. `cure` ends the refusal if there is none."""
    if isinstance(learner, Pipeline):
        name, last = learner.steps[-1]
        return f"{name}__{weight_keyword(last, cure)}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    # Searches over parameters hand their keywords on to the estimator inside.
    if hasattr(learner, "cv") and hasattr(learner, "estimator"):
        return weight_keyword(learner.estimator, cure)
    raise InputError(f"{type(learner).__name__} takes no sample weights. {cure}")
