"""Weights, ranks and samples of rows, class by class."""

import numpy as np
from scipy.stats import rankdata

from steadfit._core.types import Floats, Ints
from steadfit.subgroups._cells import members_of


def balanced(weights: Floats, codes: Ints) -> Floats:
    """The weights, rescaled so that each class's sum to one."""
    return weights / np.maximum(np.bincount(codes, weights), 1e-300)[codes]


def margins(scores: Floats, codes: Ints) -> Floats:
    """The score of a row's own class less that of its best rival."""
    rows, rivals = np.arange(len(codes)), scores.copy()
    rivals[rows, codes] = -np.inf
    return scores[rows, codes] - rivals.max(axis=1)


def ranks_in_class(values: Floats, codes: Ints) -> Floats:
    """From near zero for a class's lowest value to one for its highest."""
    ranks = np.empty(len(codes))
    for rows in members_of(codes):
        ranks[rows] = rankdata(values[rows]) / len(rows)
    return ranks


def draw_folds(codes: Ints, cells: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """Folds that share out every class and cell evenly. A class's only row is in none: −1."""
    folds = np.empty(len(codes), np.intp)
    folds[np.lexsort((rng.random(len(codes)), cells, codes))] = np.arange(len(codes)) % n_folds
    folds[np.bincount(codes)[codes] == 1] = -1
    return folds


def draw_sample(cells: Ints, size: int, rng: np.random.Generator) -> Ints:
    """About `size` rows, in proportion, except that small cells are not thinned to nothing."""
    if len(cells) <= size:
        return np.arange(len(cells))
    parts = members_of(cells)
    least = max(size // (4 * len(parts)), 2)
    drawn = [rng.permutation(rows)[: max(len(rows) * size // len(cells), least)] for rows in parts]
    return np.sort(np.concatenate(drawn))
