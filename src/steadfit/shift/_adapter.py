"""A user's own model, refitted for the new outcome mix."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadfit._core.adapters import Adapter
from steadfit._core.errors import AssumptionWarning, InputError
from steadfit._core.learners import is_frozen, weight_keyword
from steadfit._core.messages import warn
from steadfit._core.options import require_choice
from steadfit._core.threads import keeping_warning_filters
from steadfit._core.types import Progress
from steadfit.features._estimator import checked_weights
from steadfit.shift._compare import shift_for
from steadfit.shift._result import WEIGHTINGS

_CURE = "Choose a model that takes them or, for a classifier, use `adjust_probabilities`."


@dataclass(eq=False, repr=False)
class TargetShiftAdapter(Adapter):
    """Fits `estimator`, or a pipeline's last step, under the estimated weights of a shift.

    Args:
        estimator: A scikit-learn estimator, pipeline or search whose `fit` takes sample weights.
            A frozen classifier stays as it is, and its probabilities move from the mix of `y`.
        weighting: "target", for a changed mix of outcomes, or "covariate", for one of features.
        random_state: The seed of the estimate of the shift.
        progress: True for a bar on standard error, or a callback (stage, done, total).

    Attributes:
        estimator_: The fitted copy.
        shift_: The estimate of the shift, or None if `fit` had no `X_new`.
    """

    estimator: Any
    _: KW_ONLY
    weighting: str = "target"
    random_state: Any = 0
    progress: bool | Progress = False
    _caveat = ""

    @keeping_warning_filters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_new: Any = None) -> Self:
        """Fit for the unlabelled rows `X_new`."""
        require_choice("weighting", self.weighting, WEIGHTINGS)
        can_move = is_frozen(self.estimator) and hasattr(self.estimator, "predict_proba")
        if not can_move or sample_weight is not None or self.weighting == "covariate":
            weight_keyword(self.estimator, _CURE)
        self.shift_ = None
        if X_new is not None:
            outcome = "classes" if is_classifier(self.estimator) else "continuous"
            self.shift_ = shift_for(self, X, y, X_new, outcome)
            own = checked_weights(sample_weight, self.shift_.n_obs)
            sample_weight = own * self.shift_._weights(self.weighting)
            if can_move and list(self.estimator.classes_) != list(np.asarray(self.shift_.classes)):
                raise InputError(
                    "The frozen classifier's classes are not those of y. Give the same."
                )
        self._fit_copy(X, y, sample_weight, _CURE)
        self._caveat = (self.shift_ and self.shift_._caveat(self.weighting)) or ""
        self._moves_probabilities = can_move and X_new is not None
        return self

    @keeping_warning_filters
    def predict(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        if self._moves_probabilities:
            return self.estimator_.classes_[self.predict_proba(X).argmax(axis=1)]
        return super().predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    @keeping_warning_filters
    def predict_proba(self, X: Any) -> Any:
        chances = super().predict_proba(X)
        if self._moves_probabilities and self.shift_ is not None:
            return self.shift_.adjust_probabilities(chances)
        return chances

    @keeping_warning_filters
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_is_fitted(self, "estimator_")
        if self._moves_probabilities:
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _fitted(self) -> Any:
        fitted = super()._fitted()
        if self._caveat:
            warn(self._caveat, AssumptionWarning)
        return fitted
