"""Grow the ensemble in rounds. Each member leaves out one fold, on which it is judged."""

import warnings
from dataclasses import dataclass

import numpy as np

from steadfit._core.errors import ConvergenceWarning
from steadfit._core.types import Floats, Ints, Progress
from steadfit.subgroups._adaptive._judge import Judge
from steadfit.subgroups._adaptive._minorities import Emphasis
from steadfit.subgroups._adaptive._rows import draw_folds
from steadfit.subgroups._adaptive._search import held_out_logits, loudness, without_folds
from steadfit.subgroups._adaptive._softmax import SoftmaxFits, fit_softmax

ROUND_SIZE = 6
MAX_ROUNDS = 4
LEAST_GAIN = 0.002


@dataclass(frozen=True)
class Recipe:
    emphases: list[Emphasis]
    strength: float
    penalty: float

    def turns(self, round_number: int) -> Ints:
        """The emphasis of each member of a round: each gets its share, spread through the round."""
        share = self.emphases[-1].share
        due = np.floor((np.arange(ROUND_SIZE + 1) + round_number * ROUND_SIZE) * share + 0.49)
        return np.where(np.diff(due) > 0, len(self.emphases) - 1, 0)


def grow_members(
    points: np.ndarray,
    codes: Ints,
    cells: Ints,
    n_classes: int,
    recipe: Recipe,
    judge: Judge,
    n_members: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, Floats, Floats]:
    """Slopes, offsets, and the mean held-out logits of the rows that `judge` knows."""
    n_rounds = MAX_ROUNDS if n_members is None else -(-n_members // ROUND_SIZE)
    slopes, offsets, held_out, best = [], [], [], -np.inf
    converged = True
    for done in range(n_rounds):
        progress("Fitting members", done, n_rounds)
        folds = draw_folds(codes, cells, ROUND_SIZE, rng)
        fits = _fit_round(points, codes, n_classes, recipe, recipe.turns(done), folds)
        slopes.append(fits.slopes)
        offsets.append(fits.offsets)
        held_out.append(held_out_logits(points, folds, fits.slopes, fits.offsets)[folds >= 0])
        converged &= fits.converged
        if n_members is None:
            score = judge.worst_groups(np.mean(held_out, axis=0)) if len(judge.codes) else best
            if score <= best + LEAST_GAIN:
                break
            best = score
    progress("Fitting members", n_rounds, n_rounds)
    if not converged:
        message = "Some members stopped before they converged, so the head may be less accurate."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return np.vstack(slopes)[:n_members], np.vstack(offsets)[:n_members], np.mean(held_out, axis=0)


def _fit_round(
    points: np.ndarray, codes: Ints, n_classes: int, recipe: Recipe, turns: Ints, folds: Ints
) -> SoftmaxFits:
    """Member k leaves out fold k. All are scaled to be equally loud, whatever their emphasis."""
    slopes = np.empty((ROUND_SIZE, n_classes, points.shape[1]))
    offsets, volumes = np.empty((ROUND_SIZE, n_classes)), np.empty(ROUND_SIZE)
    converged = True
    for turn in np.unique(turns):
        emphasis, members = recipe.emphases[turn], np.flatnonzero(turns == turn)
        weights = without_folds(emphasis.weights(recipe.strength), codes, folds, members)
        penalty, start = recipe.penalty * emphasis.stiffness, emphasis.head_start(recipe.strength)
        fits = fit_softmax(points, codes, n_classes, weights, penalty, start)
        slopes[members], offsets[members] = fits.slopes, fits.offsets
        volumes[members] = loudness(points @ fits.slopes.mean(axis=0).T.astype(points.dtype))
        converged &= fits.converged
    factors = (volumes.mean() / volumes)[:, None]
    return SoftmaxFits(slopes * factors[..., None], offsets * factors, converged)
