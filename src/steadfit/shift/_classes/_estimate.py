"""From features, or from calibrated probabilities, to the class shares in the new rows.

Also whether the shares have changed, and which changes would leave no trace in the features.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2, norm

from steadfit._core.messages import first_few
from steadfit._core.types import Floats, Ints, Mask, Progress, no_progress
from steadfit.shift._classes._scorer import balanced_rows, fit_scorer
from steadfit.shift._classes._shares import (
    class_sums,
    likeliest_shares,
    shares_by_confusion,
    shares_by_likelihood,
)
from steadfit.shift._mix import Mix

METHODS = ("auto", "em", "bbse")

_PSEUDO_COUNT = 0.5
_MOST_CONFUSION_CELLS = 5_000_000
_MOST_CONSENSUS_ROWS = 20_000

_DRAWS = 200

_PERMUTATIONS = 999
_ROWS_FOR_CHI_SQUARE = 300

_IDENTIFICATION_LEVEL = 1e-3
# Folds learn from each other's rows, which widens a statistic's spread under pure noise.
_CROSS_FIT_INFLATION = 1.5
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class ClassScores:
    old: Floats
    new: Floats
    consensus: Floats | None
    codes: Ints
    class_names: list[str]
    method: str

    def mix(self, rows: Ints | slice, level: float, rng: np.random.Generator) -> Mix:
        new, consensus = self.new[rows], None if self.consensus is None else self.consensus[rows]
        return mix_from_probabilities(
            self.old, self.codes, self.class_names, new, level, self.method, rng, consensus
        )


def score_classes(
    features: Any,
    codes: Ints,
    class_names: list[str],
    new_features: Any,
    method: str,
    classifier: Any,
    rng: np.random.Generator,
    progress: Progress = no_progress,
    labels: np.ndarray | None = None,
) -> ClassScores:
    """`codes` index `class_names`, and every class occurs."""
    scorer, old = fit_scorer(features, codes, len(class_names), classifier, rng, progress, labels)
    new = scorer.probabilities(new_features, rng, progress)
    is_cheap = method != "bbse" and len(new) <= _MOST_CONSENSUS_ROWS
    consensus = scorer.consensus(new_features) if is_cheap else None
    return ClassScores(old, new, consensus, codes, class_names, method)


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
        shares, covariance = shares_by_confusion(old[rows], codes[rows], new)
        converged = True
    else:
        best = new if consensus is None else consensus
        population, converged = likeliest_shares(
            best, old_shares, _PSEUDO_COUNT if method == "auto" else 0
        )
        shares, covariance = shares_by_likelihood(
            old[rows], codes[rows], best, population / old_shares, repair=method == "auto"
        )

    unknown = _find_unidentified(old, codes)
    # Where the features are blind, an estimate follows noise: assume no change instead.
    shares = _valid_shares(shares - unknown.projection @ (shares - old_shares))
    predicted = _likeliest_classes(old, old_shares)
    doubts = _doubts_about(
        unknown, class_names, counts, old.argmax(axis=1) if method == "bbse" else predicted
    )
    if not converged:
        doubts.append("The search for the likeliest shares stopped early, so they may be inexact.")
    recall = np.mean(np.bincount(codes, predicted == codes) / counts)
    return Mix(
        grid=np.arange(n_classes, dtype=float),
        curve=shares / old_shares,
        curve_draws=_draw_shares(shares, covariance, unknown.classes, rng) / old_shares,
        estimate=shares,
        intervals=_share_intervals(shares, covariance, unknown.classes, level),
        p_change=_p_of_no_change(old, new, rng),
        strength=max(0.0, float((recall * n_classes - 1) / (n_classes - 1))),
        is_identified=not unknown.classes.any(),
        doubts=tuple(doubts),
    )


def _likeliest_classes(probabilities: Floats, shares: Floats) -> Ints:
    """Each row's class if all classes were equally common."""
    blocks = np.array_split(probabilities, 1 + len(probabilities) // 50_000)
    return np.concatenate([(block / shares).argmax(axis=1) for block in blocks])


def _share_intervals(shares: Floats, covariance: Floats, unknown: Mask, level: float) -> Floats:
    """Normal intervals. An `unknown` class may hold anything that the others leave."""
    quantile = norm.ppf((1 + level) / 2)
    margin = quantile * np.sqrt(np.maximum(np.diag(covariance), 0))
    ends = np.column_stack([shares - margin, shares + margin])
    known = ~unknown
    slack = quantile * np.sqrt(max(covariance[np.ix_(known, known)].sum(), 0))
    ends[unknown, 0] = 0
    ends[unknown, 1] = np.maximum(ends[unknown, 1], shares[unknown].sum() + slack)
    return np.clip(ends, 0, 1)


def _draw_shares(
    shares: Floats, covariance: Floats, unknown: Mask, rng: np.random.Generator
) -> Floats:
    """Valid shares, one set a row. The `unknown` classes split their total at random."""
    variances, axes = np.linalg.eigh(covariance)
    spread = axes * np.sqrt(np.clip(variances, 0, 1))
    result = shares + rng.standard_normal((_DRAWS, len(shares))) @ spread.T
    if unknown.any():
        total = result[:, unknown].sum(axis=1, keepdims=True)
        result[:, unknown] = total * rng.dirichlet(np.ones(unknown.sum()), _DRAWS)
    return _valid_shares(result)


def _valid_shares(shares: Floats) -> Floats:
    """Shares that are not negative and sum to 1."""
    clipped = np.maximum(shares, 0)
    return np.asarray(clipped / clipped.sum(axis=-1, keepdims=True))


def _p_of_no_change(old: Floats, new: Floats, rng: np.random.Generator) -> float:
    """Hotelling's test of equal mean probabilities, by permutation when a sample is small."""
    small, large = sorted((old, new), key=len)
    n_small, n_all = len(small), len(old) + len(new)
    mean = (old.sum(axis=0) + new.sum(axis=0)) / n_all
    variances, axes = np.linalg.eigh((old.T @ old + new.T @ new) / n_all - np.outer(mean, mean))
    varies = variances > 1e-10
    if not varies.any():
        return 1.0
    whiten = axes[:, varies] / np.sqrt(variances[varies])

    def statistic(rows: Floats) -> float:
        gap = (rows.mean(axis=0) - mean) @ whiten
        return float(gap @ gap * n_small * (n_all - 1) / len(large))

    observed = statistic(small)
    if n_small >= _ROWS_FOR_CHI_SQUARE:
        return float(chi2.sf(observed, varies.sum()))
    pooled = np.vstack([small, large])
    as_extreme = sum(
        statistic(pooled[rng.choice(n_all, n_small, replace=False)]) >= observed * (1 - 1e-9)
        for _ in range(_PERMUTATIONS)
    )
    return (1 + as_extreme) / (1 + _PERMUTATIONS)


@dataclass(frozen=True, eq=False)
class Unidentified:
    projection: Floats
    """Takes a change in the shares to the part of it that cannot be seen."""
    classes: Mask
    """The classes whose shares are not identified."""
    scarce: Mask
    """Those among them with too few training rows to learn from."""


def _find_unidentified(probabilities: Floats, codes: Ints) -> Unidentified:
    """Bartlett's test for the canonical correlations of labels and predictions that are zero."""
    n_rows, n_classes = probabilities.shape
    counts = np.bincount(codes, minlength=n_classes)
    roots = np.sqrt(counts / n_rows)
    mean = probabilities.mean(axis=0)
    between = roots[:, None] * (class_sums(probabilities, codes) / counts[:, None] - mean)
    total = probabilities.T @ probabilities / n_rows - np.outer(mean, mean)
    explained = between @ np.linalg.solve(total + 1e-6 * np.diag(roots**2), between.T)
    # Shares cannot all grow at once: sort that direction last and drop it.
    squares, axes = np.linalg.eigh(explained + 2 * np.outer(roots, roots))
    evidence = -n_rows * np.cumsum(np.log1p(-np.clip(squares[:-1], 0, 1 - 1e-12)))
    sizes = np.arange(1, n_classes)
    is_noise = evidence < _CROSS_FIT_INFLATION * chi2.isf(_IDENTIFICATION_LEVEL, sizes**2)
    # The sum forgives one strong direction among many blind ones, so bound the largest too.
    edge = (2 * np.sqrt(sizes) + 2) ** 2
    is_noise &= np.diff(evidence, prepend=0) < _CROSS_FIT_INFLATION * edge
    blind = axes[:, : sizes[is_noise].max(initial=0)]
    changes = roots[:, None] * blind
    involvement = (np.linalg.qr(changes)[0] ** 2).sum(axis=1)
    scarce = counts < _FEWEST_ROWS
    involved = involvement > 0.1 * involvement.max()
    return Unidentified(changes @ (blind.T / roots), involved | scarce, scarce)


def _doubts_about(
    unknown: Unidentified, names: list[str], counts: Ints, predicted: Ints
) -> list[str]:
    """A sentence for each kind of class whose share is in doubt."""
    doubts = []
    if unknown.scarce.any():
        doubts.append(
            f"Fewer than {_FEWEST_ROWS} training rows belong to {_listed(names, unknown.scarce)}: "
            "too few to identify a share. Label more rows or merge classes."
        )
    confused = unknown.classes & ~unknown.scarce
    if confused.any():
        doubts.append(
            f"The features do not tell {_listed(names, confused)} from other classes well enough "
            "to identify a share. Add features or training rows, or merge classes."
        )
    unpredicted = (np.bincount(predicted, minlength=len(counts)) == 0) & ~unknown.classes
    if unpredicted.any():
        doubts.append(
            f"No training row was predicted as {_listed(names, unpredicted)}, so the estimate "
            "there rests on small differences in probability."
        )
    return doubts


def _listed(names: list[str], chosen: Mask) -> str:
    quoted = [f"`{names[code]}`" for code in np.flatnonzero(chosen)]
    return ("class " if len(quoted) == 1 else "classes ") + first_few(quoted, 10)
