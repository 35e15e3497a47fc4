"""From features, or from calibrated probabilities, to the class shares in the new rows."""

from typing import Any

import numpy as np

from steadfit._core.types import Floats, Ints, Progress, no_progress
from steadfit.shift._classes._change import p_of_no_change
from steadfit.shift._classes._confusion import tabulate
from steadfit.shift._classes._identification import doubts_about, find_blind_spots
from steadfit.shift._classes._likelihood import likeliest_shares, mean_reweighted, reweighted
from steadfit.shift._classes._scorer import balanced_rows, fit_scorer
from steadfit.shift._classes._uncertainty import draw_shares, share_intervals, valid_shares
from steadfit.shift._mix import Mix

METHODS = ("auto", "em", "bbse")

_PSEUDO_COUNT = 0.5
_MOST_CONFUSION_CELLS = 5_000_000
_MOST_CONSENSUS_ROWS = 20_000


def estimate_class_mix(
    features: Floats,
    codes: Ints,
    class_names: list[str],
    new_features: Floats,
    level: float,
    method: str,
    classifier: Any,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Mix:
    """The class shares in `new_features`. `codes` index `class_names`, and every class occurs."""
    scorer, old = fit_scorer(features, codes, len(class_names), classifier, rng, progress)
    new = scorer.probabilities(new_features, rng, progress)
    is_cheap = method != "bbse" and len(new) <= _MOST_CONSENSUS_ROWS
    consensus = scorer.consensus(new_features) if is_cheap else None
    return mix_from_probabilities(old, codes, class_names, new, level, method, rng, consensus)


def mix_from_probabilities(
    old: Floats,
    codes: Ints,
    class_names: list[str],
    new: Floats,
    level: float,
    method: str,
    rng: np.random.Generator,
    consensus: Floats | None = None,
) -> Mix:
    """The same from probabilities at the training shares, which are out-of-fold in `old`.

    `consensus` is a less noisy version of `new` for the likelihood to use.
    """
    n_classes = len(class_names)
    counts = np.bincount(codes)
    old_shares = counts / len(codes)
    rows = balanced_rows(codes, _MOST_CONFUSION_CELLS // n_classes, rng)
    if method == "bbse":
        shares, covariance = _by_confusion(old[rows], codes[rows], new)
        converged = True
    else:
        best = new if consensus is None else consensus
        population, converged = likeliest_shares(
            best, old_shares, _PSEUDO_COUNT if method == "auto" else 0
        )
        shares, covariance = _by_likelihood(
            old[rows], codes[rows], best, population / old_shares, repair=method == "auto"
        )

    spots = find_blind_spots(old, codes)
    # Where the features are blind, an estimate follows noise: assume no change instead.
    shares = valid_shares(shares - spots.projection @ (shares - old_shares))
    predicted = _likeliest_classes(old, old_shares)
    doubts = doubts_about(
        spots, class_names, counts, old.argmax(axis=1) if method == "bbse" else predicted
    )
    unknown = spots.classes
    if not converged:
        doubts.append("The search for the likeliest shares stopped early, so they may be inexact.")
    recall = np.mean(np.bincount(codes, predicted == codes) / counts)
    return Mix(
        grid=np.arange(n_classes, dtype=float),
        curve=shares / old_shares,
        curve_draws=draw_shares(shares, covariance, unknown, rng) / old_shares,
        estimate=shares,
        intervals=share_intervals(shares, covariance, unknown, level),
        p_change=p_of_no_change(old, new, rng),
        strength=max(0.0, float((recall * n_classes - 1) / (n_classes - 1))),
        is_identified=not unknown.any(),
        doubts=tuple(doubts),
    )


def _by_confusion(old: Floats, codes: Ints, new: Floats) -> tuple[Floats, Floats]:
    """BBSE's shares and their covariance."""
    n_classes = old.shape[1]
    confusion = tabulate(np.eye(n_classes)[old.argmax(axis=1)], codes)
    shares = confusion.solve(np.bincount(new.argmax(axis=1), minlength=n_classes) / len(new))
    inverse = confusion.inverse()
    noise = confusion.noise(shares / len(new) + shares**2 / confusion.counts)
    return shares, inverse @ noise @ inverse.T


def _by_likelihood(
    old: Floats, codes: Ints, new: Floats, weights: Floats, *, repair: bool
) -> tuple[Floats, Floats]:
    """The new rows' mean posterior under class `weights`, and its mean squared error matrix.

    That mean is right only if the probabilities are calibrated. The training rows measure its
    bias, and `repair` removes as much of the bias as stands out from their own noise.
    """
    shares = mean_reweighted(new, weights)
    confusion = tabulate(reweighted(old, weights), codes)
    inverse = confusion.inverse()
    training_noise = inverse @ confusion.noise(shares**2 / confusion.counts) @ inverse.T
    covariance = training_noise + inverse @ confusion.noise(shares / len(new)) @ inverse.T
    bias = shares - confusion.solve(shares)
    # The mean and two standard deviations of the squared bias that noise alone would show.
    by_chance = np.trace(training_noise) + 2 * np.sqrt(2 * (training_noise**2).sum())
    trust = max(0.0, 1 - by_chance / max(bias @ bias, 1e-300))
    if repair:
        return shares - trust * bias, covariance
    return shares, covariance + trust * np.outer(bias, bias)


def _likeliest_classes(probabilities: Floats, shares: Floats) -> Ints:
    """Each row's class if all classes were equally common."""
    blocks = np.array_split(probabilities, 1 + len(probabilities) // 50_000)
    return np.concatenate([(block / shares).argmax(axis=1) for block in blocks])
