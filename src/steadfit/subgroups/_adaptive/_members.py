"""Grow the ensemble in rounds. Each member leaves out one fold, on which it is judged."""

from dataclasses import dataclass

import numpy as np

from steadfit._core.types import Floats, Ints, Progress
from steadfit.subgroups._adaptive._judge import Judge
from steadfit.subgroups._adaptive._minorities import Emphasis
from steadfit.subgroups._adaptive._rows import draw_folds
from steadfit.subgroups._adaptive._search import fit_folds, held_out_logits

ROUND_SIZE = 6
MAX_ROUNDS = 4
LEAST_GAIN = 0.002


@dataclass(frozen=True)
class Recipe:
    emphases: list[Emphasis]
    strength: float
    penalty: float

    def weights(self, round_number: int) -> list[Floats]:
        """Row weights for one round: each emphasis gets its share, spread through the round."""
        options = [emphasis.weights(self.strength) for emphasis in self.emphases]
        share = self.emphases[-1].share
        due = np.floor((np.arange(ROUND_SIZE + 1) + round_number * ROUND_SIZE) * share + 0.49)
        return [options[-1 if step else 0] for step in np.diff(due)]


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
    for done in range(n_rounds):
        progress("Fitting members", done, n_rounds)
        folds = draw_folds(codes, cells, ROUND_SIZE, rng)
        fit = fit_folds(points, codes, n_classes, recipe.weights(done), folds, recipe.penalty)
        slopes.append(fit[0])
        offsets.append(fit[1])
        held_out.append(held_out_logits(points, folds, *fit)[folds >= 0])
        if n_members is None:
            score = judge.worst_groups(np.mean(held_out, axis=0)) if len(judge.codes) else best
            if score <= best + LEAST_GAIN:
                break
            best = score
    progress("Fitting members", n_rounds, n_rounds)
    return np.vstack(slopes)[:n_members], np.vstack(offsets)[:n_members], np.mean(held_out, axis=0)
