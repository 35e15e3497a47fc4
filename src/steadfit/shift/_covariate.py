"""Covariate shift: weights from the odds that a row with these features is a new one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier

from steadfit._core.cross_fitting import assign_folds, cross_predict
from steadfit._core.threads import one_thread
from steadfit._core.types import Floats, Ints, Mask
from steadfit.shift._curves import rank_polynomials
from steadfit.shift._drivers import OUTCOME, Explainer, Explanation
from steadfit.shift._mix import Scores
from steadfit.shift._repeats import find_repeats

# Of each table.
_MOST_LEARNING_ROWS = 5_000
_MOST_LEARNING_CELLS = 400_000
_DEGREE = 4
# In deviance: a column that nearly is the predicted outcome can lead by about this much by chance.
_CLEAR_LEAD = 25.0
_FOLDS = 3
_FEWEST_ROWS = 20
# A new row overlaps if this many training rows look at least as new.
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityRatio:
    ratios: Floats
    """The new density of the features over the old, at each training row."""
    overlap: float
    drivers: list[int]
    """The input columns in the simplest account of the change, the clearest first."""
    needs_outcome: bool
    """Whether that account has a term for the outcome."""
    outcome_suffices: bool
    """Whether that term alone accounts for the change about as well."""
    witness: tuple[Floats, Floats]
    """How new each row of either table looks to trees that never saw it."""


def estimate_density_ratio(
    features: Floats, new_features: Floats, sources: Ints, scores: Scores, rng: np.random.Generator
) -> DensityRatio:
    """Smooth terms, blended with boosted trees where those see more, such as interactions."""
    n_obs, n_new = len(features), len(new_features)
    both = np.vstack([features, new_features])
    is_new = np.arange(len(both)) >= n_obs
    most = min(_MOST_LEARNING_ROWS, max(_MOST_LEARNING_CELLS // both.shape[1], 500))
    rows = np.r_[rng.permutation(n_obs)[:most], n_obs + rng.permutation(n_new)[:most]]
    repeats = find_repeats(features, new_features)
    inflation = float(np.where(is_new[rows], repeats.inflation, repeats.new_inflation).mean())
    predicted = np.vstack([scores.old, scores.new])

    def basis(term: int, chosen: Ints | slice) -> Floats:
        if term == OUTCOME and predicted.shape[1] > 1:
            return predicted[chosen, 1:]
        columns = predicted.T if term == OUTCOME else both[:, sources == term].T
        return np.hstack([rank_polynomials(c[chosen], _DEGREE, c[rows]) for c in columns])

    with one_thread("blas"):
        bases = {term: basis(term, rows) for term in [OUTCOME, *np.unique(sources).tolist()]}
        explainer = Explainer({t: b for t, b in bases.items() if b.size}, is_new[rows], inflation)
        best, lead = explainer.simplest(), 0.0
        if bases[OUTCOME].size and best.terms:
            lead = explainer.fit((OUTCOME,)).cost - best.cost
            best = min(best, explainer.simplest((OUTCOME,)), key=lambda each: each.cost)
        smooth = _log_odds(best, (basis(term, slice(None)) for term in best.terms), len(both))
        trees = _boosted(both, is_new, rows, np.r_[repeats.groups, repeats.new_groups], rng)
        # The trees must pay for their place, as any term does.
        members = {OUTCOME: smooth[:, None], 0: trees[:, None]}
        blender = Explainer({t: m[rows] for t, m in members.items()}, is_new[rows], inflation)
        blend = blender.simplest((OUTCOME,))
    odds = _log_odds(blend, (members[term] for term in blend.terms), len(both))
    old, new = odds[:n_obs], odds[n_obs:]
    ratios = np.exp(old - old.max())
    return DensityRatio(
        ratios=ratios / ratios.mean(),
        overlap=_overlap(old, new),
        drivers=[term for term in best.terms if term != OUTCOME],
        needs_outcome=OUTCOME in best.terms,
        outcome_suffices=lead < _CLEAR_LEAD,
        witness=(trees[:n_obs], trees[n_obs:]),
    )


def _log_odds(explanation: Explanation, bases: Iterable[Floats], n_rows: int) -> Floats:
    """Without the intercept. One term's basis is held at a time."""
    odds, start = np.zeros(n_rows), 1
    for basis in bases:
        odds += basis @ explanation.coefficients[start : start + basis.shape[1]]
        start += basis.shape[1]
    return odds


def _boosted(
    both: Floats, is_new: Mask, rows: Ints, copies: Ints, rng: np.random.Generator
) -> Floats:
    """Out-of-fold log odds, less those of the rows learnt from. Copies share a fold."""
    if min(len(np.unique(copies[rows[is_new[rows] == side]])) for side in (0, 1)) < _FEWEST_ROWS:
        return np.zeros(len(both))
    booster = HistGradientBoostingClassifier(
        max_iter=30,
        learning_rate=0.25,
        max_leaf_nodes=int(np.clip(len(rows) // 400, 4, 16)),
        l2_regularization=1.0,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    keep, folds = np.isin(np.arange(len(both)), rows), assign_folds(copies, _FOLDS, rng)
    chances = cross_predict([booster] * _FOLDS, both, is_new.astype(float), folds, keep=keep)
    # A fold with more new rows leaves fewer to learn from, which would pass for a signal.
    learnt = np.array([is_new[keep & (folds != fold)].mean() for fold in range(_FOLDS)])[folds]
    return logit(np.clip(chances, 1e-6, 1 - 1e-6)) - logit(np.clip(learnt, 1e-6, 1 - 1e-6))


def _overlap(old: Floats, new: Floats) -> float:
    """The share of new rows within reach of the old, over the share that chance would leave."""
    count = min(_NEIGHBOURS, len(old) // 100 + 1)
    within = np.mean(new <= np.partition(old, -count)[-count] + 1e-9)
    return min(1.0, float(within / (1 - count / (len(old) + 1))))
