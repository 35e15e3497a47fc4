"""Choose the space, the penalty and the strength of the correction on held-out rows."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.subgroups._adaptive._judge import Judge
from steadfit.subgroups._adaptive._minorities import Emphasis
from steadfit.subgroups._adaptive._ridge import LeaveOneOutRidge
from steadfit.subgroups._adaptive._rows import balanced
from steadfit.subgroups._adaptive._softmax import fit_softmax
from steadfit.subgroups._adaptive._space import Space, kernel_space

N_FOLDS = 4
PENALTIES = 1e-2 / 5.0 ** np.arange(6)
HIDDEN_PENALTIES = 1.6e-4 / 5.0 ** np.arange(4)
STRENGTHS = (0.0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.8, 2.1)
GROUP_STRENGTHS = (1.0, 0.5, 0.0)
# What a correction may cost in balanced accuracy, or a quarter of the discovered groups' gain.
ACCURACY_BUDGET = 0.013
SHARPNESSES = (0.15, 0.5, 1.5, 4.5)
N_LANDMARKS = 600


@dataclass(frozen=True)
class Trial:
    """Rows in one space, in folds, with the judge of those that are ever held out."""

    points: np.ndarray
    codes: Ints
    n_classes: int
    folds: Ints
    judge: Judge

    def logits(self, weights: Floats, penalty: float) -> Floats:
        """For each row that is in a fold, from the fit that left that fold out."""
        slopes, offsets = fit_folds(
            self.points, self.codes, self.n_classes, [weights] * N_FOLDS, self.folds, penalty
        )
        return held_out_logits(self.points, self.folds, slopes, offsets)[self.folds >= 0]


def fit_folds(
    points: np.ndarray,
    codes: Ints,
    n_classes: int,
    weights: list[Floats],
    folds: Ints,
    penalty: float,
) -> tuple[Floats, Floats]:
    """One class-balanced fit for each set of weights, the k-th without fold k."""
    kept = [balanced(weight * (folds != fold), codes) for fold, weight in enumerate(weights)]
    return fit_softmax(points, codes, n_classes, np.stack(kept), penalty)


def held_out_logits(points: np.ndarray, folds: Ints, slopes: Floats, offsets: Floats) -> Floats:
    """Zero for a row that no fit left out."""
    logits = np.zeros((len(points), offsets.shape[1]))
    for fold, (slope, offset) in enumerate(zip(slopes, offsets, strict=True)):
        logits[folds == fold] = points[folds == fold] @ slope.T.astype(points.dtype) + offset
    return logits


def choose_kernel(
    features: np.ndarray, codes: Ints, n_classes: int, rng: np.random.Generator
) -> Space:
    """The bandwidth under which a ridge fit, which is cheap, best predicts left-out rows."""
    weights, targets = balanced(np.ones(len(codes)), codes), np.eye(n_classes)[codes]
    n_landmarks = min(N_LANDMARKS, len(codes) // 2)
    chosen = rng.choice(len(codes), n_landmarks, replace=False, p=weights / weights.sum())
    tried: list[tuple[float, Space]] = []
    for sharpness in SHARPNESSES:
        space = kernel_space(features, features[chosen], sharpness)
        ridge = LeaveOneOutRidge(space.transform(features, np.float32), weights, 1e-5)
        loss = float(weights @ ((ridge.predict(targets) - targets) ** 2).sum(axis=1))
        if tried and loss > 0.98 * tried[-1][0]:
            break
        tried.append((loss, space))
    return tried[-1][1]


def choose_penalty(trial: Trial, weights: Floats, by_groups: bool) -> tuple[float, float]:
    """Relax the penalty while that clearly helps on held-out rows; return it and the loss.

    With groups hidden the strongest penalties are not tried, as they favour shortcuts, and the
    log loss decides, as discovered groups also gain from a merely noisier fit.
    """
    chosen, least = PENALTIES[0], np.inf
    for penalty in PENALTIES if by_groups else HIDDEN_PENALTIES:
        logits = trial.logits(weights, penalty)
        loss = 1 - trial.judge.worst_groups(logits) if by_groups else trial.judge.log_loss(logits)
        if loss > (0.97 if by_groups else 0.93) * least - 1e-3:
            break
        chosen, least = penalty, loss
    return float(chosen), float(least)


def choose_group_strength(trial: Trial, emphasis: Emphasis, penalty: float) -> float:
    """Full balance, unless less of it is clearly better for the worst of the given groups."""
    scores = [
        trial.judge.worst_groups(trial.logits(emphasis.weights(strength), penalty))
        for strength in GROUP_STRENGTHS
    ]
    return GROUP_STRENGTHS[int(np.argmax(np.array(scores) >= max(scores) - 0.01))]


def choose_strength(trial: Trial, emphases: list[Emphasis], penalty: float) -> float:
    """The strongest correction that harms neither the discovered groups nor, much, the average.

    Discovered groups dilute a true minority with easier rows, so their own best strength is too
    low. They do show when a correction has begun to fit noise.
    """
    plain = trial.logits(np.ones(len(trial.codes)), penalty)
    recalls, worst = trial.judge.recalls(plain), trial.judge.worst_groups(plain)
    chosen = STRENGTHS[0]
    for strength in STRENGTHS[1:]:
        logits = np.sum([e.share * trial.logits(e.weights(strength), penalty) for e in emphases], 0)
        gain = trial.judge.worst_groups(logits) - worst
        now, budget = trial.judge.recalls(logits), max(ACCURACY_BUDGET, gain / 4)
        too_dear = recalls.mean() - now.mean() > budget
        # The worst class may bear the cost of all classes, and no more.
        too_dear |= recalls.min() - now.min() > len(recalls) * budget
        if too_dear or gain < -ACCURACY_BUDGET:
            break
        chosen = strength
    return chosen
