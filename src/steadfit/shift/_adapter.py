"""A user's own model, refitted for the new outcome mix."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from steadfit._core.errors import InputError
from steadfit.shift._estimate import estimate_target_shift
from steadfit.tables._estimator import checked_weights


class TargetShiftAdapter(MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator`, or a pipeline's last step, under the estimated target-shift weights.

    Attributes:
        estimator_: The fitted copy.
        shift_: The estimate of the shift, or None if `fit` had no `X_new`.
    """

    def __init__(self, estimator: Any, *, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_new: Any = None) -> Self:
        last, keyword = self.estimator, "sample_weight"
        path = []
        while isinstance(last, Pipeline):
            name, last = last.steps[-1]
            path.append(name)
        if not has_fit_parameter(last, keyword):
            raise InputError(
                f"{type(last).__name__} takes no `sample_weight`, so it cannot be reweighted. "
                "For a classifier, use the result's `adjust_probabilities` instead."
            )
        self.shift_ = None
        if X_new is not None:
            outcome = "classes" if is_classifier(self.estimator) else "continuous"
            self.shift_ = estimate_target_shift(
                X, y, X_new, outcome, random_state=self.random_state
            )
            sample_weight = self.shift_.weights * checked_weights(sample_weight, self.shift_.n_obs)
        options = {} if sample_weight is None else {"__".join([*path, keyword]): sample_weight}
        self.estimator_ = clone(self.estimator).fit(X, y, **options)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_is_fitted(self, "estimator_")
        return self.estimator_.score(X, y, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
