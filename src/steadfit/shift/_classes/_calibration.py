"""A log-linear blend of classifiers, which is also their temperature and bias calibration."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from steadfit._core.types import Floats, Ints

# Keeps the powers finite when the classes are separable.
_PENALTY = 0.1


@dataclass(frozen=True, eq=False)
class Blend:
    """p(class | x) ∝ exp(Σ power · score + bias), for scores of shape (member, row, class)."""

    powers: Floats
    biases: Floats

    def probabilities(self, scores: Floats) -> Floats:
        return np.asarray(softmax(np.tensordot(self.powers, scores, 1) + self.biases, axis=1))


def fit_blend(scores: Floats, codes: Ints, counts: Ints, bias_penalty: float) -> Blend:
    """The most likely blend of out-of-fold `scores`, moved to classes of the sizes `counts`."""
    n_members, n_rows, n_classes = scores.shape
    rows = np.arange(n_rows)
    seen = np.maximum(np.bincount(codes, minlength=n_classes), 0.5)
    # Without a common scale the search takes several times as many steps.
    scale = np.r_[np.full(n_members, np.sqrt(n_rows)), np.sqrt(seen + bias_penalty)]
    penalties = _PENALTY + np.r_[np.zeros(n_members), np.full(n_classes, bias_penalty)]

    def loss(scaled: Floats) -> tuple[float, Floats]:
        parameters = scaled / scale
        logits = np.tensordot(parameters[:n_members], scores, 1) + parameters[n_members:]
        logs = log_softmax(logits + np.log(seen), axis=1)
        residuals = np.exp(logs)
        residuals[rows, codes] -= 1
        gradient = np.r_[np.tensordot(scores, residuals, 2), residuals.sum(axis=0)]
        value = penalties @ parameters**2 / 2 - logs[rows, codes].sum()
        return value, (gradient + penalties * parameters) / scale

    start = np.r_[np.full(n_members, 1 / n_members), np.zeros(n_classes)]
    # A negative power would learn from the folds' slight bias against their own labels.
    bounds = [(0, None)] * n_members + [(None, None)] * n_classes
    best = minimize(loss, start * scale, jac=True, method="L-BFGS-B", bounds=bounds).x / scale
    return Blend(best[:n_members], best[n_members:] + np.log(counts))
