"""The classifiers whose blend is the default: a linear one, a kernel one and a forest."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steadfit._core.types import Floats

_MOST_CENTRES = 200
_MOST_WHITENED_COLUMNS = 100


class Whitener(TransformerMixin, BaseEstimator):
    """Decorrelates standardised columns, so that a penalty spares their small contrasts."""

    def fit(self, features: Floats, codes: object = None) -> Self:
        variances, axes = np.linalg.eigh(features.T @ features / len(features))
        self.rotation_ = axes / np.sqrt(np.maximum(variances, 0) + 1e-4)
        return self

    def transform(self, features: Floats) -> Floats:
        return np.asarray(features @ self.rotation_)


def default_members(n_rows: int, n_columns: int) -> list[Any]:
    """Unfitted classifiers for folds that each learn from at least `n_rows` rows."""
    if n_columns <= min(_MOST_WHITENED_COLUMNS, n_rows / 20):
        linear = make_pipeline(StandardScaler(), Whitener(), LogisticRegression(max_iter=60))
    else:
        linear = make_pipeline(
            StandardScaler(), LogisticRegression(C=min(1, 10 / n_columns), max_iter=60)
        )
    kernel = make_pipeline(
        StandardScaler(),
        Nystroem(gamma=1 / n_columns, n_components=min(_MOST_CENTRES, n_rows)),
        LogisticRegression(C=30, max_iter=60),
    )
    return [linear, kernel, ExtraTreesClassifier(n_estimators=60, min_samples_split=4)]
