"""Fit the ensemble: choose a space, find the minorities, choose a correction, grow members."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from steadfit._core.errors import InputError
from steadfit._core.types import Floats, Ints, Progress, no_progress
from steadfit.subgroups._adaptive import _minorities as minorities
from steadfit.subgroups._adaptive import _search as search
from steadfit.subgroups._adaptive._ensemble import AdaptiveHead
from steadfit.subgroups._adaptive._judge import Judge, discover_groups
from steadfit.subgroups._adaptive._members import Recipe, grow_members
from steadfit.subgroups._adaptive._rows import draw_folds, draw_sample
from steadfit.subgroups._adaptive._softmax import fit_softmax
from steadfit.subgroups._adaptive._space import Space, linear_space, row_shapes
from steadfit.subgroups._cells import cell_codes, members_of

# Settings are chosen on at most about this many rows, and not at all on fewer than the least.
SEARCH_ROWS = 6000
LEAST_SEARCH_ROWS = 60
DEFAULT_PENALTY = 2e-3
TABLE_COLUMNS = 128
KERNEL_LEAST_ROWS = 150
KERNEL_LEAST_GAIN = 0.05
SMALL_CLASS_MARGIN = 0.3
MAX_IMBALANCE = 10
STAGE = "Choosing the correction"


def train_adaptive(
    features: np.ndarray,
    codes: Ints,
    n_classes: int,
    groups: Ints | None,
    n_members: int | None,
    strength: float | None,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> AdaptiveHead:
    """Fit prototypes that hold up on the worst group. What is None is chosen on held-out rows.

    A strength of zero balances the classes and nothing else. With `groups`, one gives a class's
    groups equal weight. Without, it scales the emphasis on rows that a shortcut fails.
    """
    _check(codes, n_classes, n_members, strength)
    known = groups is not None
    cells = codes if groups is None else cell_codes(codes, groups)
    emphases = [minorities.known_minorities(cells) if known else minorities.no_emphasis(len(codes))]
    judged = np.bincount(codes)[codes] > 1
    searchable = judged.sum() >= LEAST_SEARCH_ROWS

    progress(STAGE, 0, 3)
    space, penalty = linear_space(features), DEFAULT_PENALTY
    points = space.transform(features, np.float32)
    partitions = [cells] if known else discover_groups(points, codes, rng)
    if searchable:
        sample = draw_sample(cells, SEARCH_ROWS, rng)
        folds = draw_folds(codes[sample], cells[sample], search.N_FOLDS, rng)
        judge = _judge_of(sample[folds >= 0], codes, partitions)
        trial = search.Trial(points[sample], codes[sample], n_classes, folds, judge)
        weights = emphases[0].weights(1.0)[sample] * _thinning(cells, sample)
        kernel, trial, penalty = _choose_space(features, sample, trial, weights, known, rng)
        if kernel is not None:
            space, points = kernel, kernel.transform(features, np.float32)

    progress(STAGE, 1, 3)
    if not known and (searchable if strength is None else strength > 0):
        emphases = _hidden_minorities(features, space, points, codes, penalty, rng)

    progress(STAGE, 2, 3)
    if strength is None and not searchable:
        strength = float(known)
    elif strength is None and known:
        emphasis = minorities.known_minorities(cells[sample])
        strength = search.choose_group_strength(trial, emphasis, penalty)
    elif strength is None:
        strength = search.choose_strength(trial, [e.of(sample) for e in emphases], penalty)
    progress(STAGE, 3, 3)

    judge = _judge_of(np.flatnonzero(judged), codes, partitions)
    recipe = Recipe(emphases, strength, penalty)
    slopes, offsets, logits = grow_members(
        points, codes, cells, n_classes, recipe, judge, n_members, rng, progress
    )
    if searchable:
        shifts = margins = np.zeros(n_classes)
        if strength > 0 and (known or _is_table(features)):
            shifts = (judge if known else Judge(judge.codes, [judge.codes])).offsets(logits)
        elif strength > 0:
            # Among embeddings, the worst group often hides in a class that looks easy.
            margins = _small_class_margins(codes)
        factor = judge.calibration(logits + shifts)
        slopes, offsets = factor * slopes, factor * (offsets + shifts) + margins
    means = np.stack([points[rows].mean(axis=0, dtype=np.float64) for rows in members_of(codes)])
    return AdaptiveHead.from_linear(space, slopes, offsets, means, strength)


def _is_table(features: np.ndarray) -> bool:
    return features.shape[1] <= TABLE_COLUMNS


def _small_class_margins(codes: Ints) -> Floats:
    """A wide model half memorises a small class, and so falls short on that class's new rows."""
    counts = np.bincount(codes)
    return SMALL_CLASS_MARGIN * np.log(np.minimum(counts.max() / counts, MAX_IMBALANCE))


def _check(codes: Ints, n_classes: int, n_members: int | None, strength: float | None) -> None:
    if n_classes < 2 or not np.array_equal(np.unique(codes), np.arange(n_classes)):
        raise InputError("A classifier needs two or more classes, each with a row. Add such rows.")
    if n_members is not None and n_members < 1:
        raise InputError(f"An ensemble cannot have {n_members} members. Ask for one or more.")
    if strength is not None and not 0 <= strength < np.inf:
        raise InputError(f"The strength cannot be {strength}. Give a number from 0 to about 2.")


def _judge_of(rows: Ints, codes: Ints, partitions: list[Ints]) -> Judge:
    return Judge(codes[rows], [partition[rows] for partition in partitions])


def _thinning(cells: Ints, sample: Ints) -> Floats:
    """How many rows of its cell each sampled row stands for."""
    return np.bincount(cells)[cells[sample]] / np.bincount(cells[sample])[cells[sample]]


def _choose_space(
    features: np.ndarray,
    sample: Ints,
    trial: search.Trial,
    weights: Floats,
    known: bool,
    rng: np.random.Generator,
) -> tuple[Space | None, search.Trial, float]:
    """A kernel space if it clearly beats the linear one, with the winner's trial and penalty."""
    penalty, loss = search.choose_penalty(trial, weights, known)
    if _is_table(features) and len(sample) >= KERNEL_LEAST_ROWS:
        kernel = search.choose_kernel(features[sample], trial.codes, trial.n_classes, rng)
        curved = replace(trial, points=kernel.transform(features[sample], np.float32))
        curved_penalty, curved_loss = search.choose_penalty(curved, weights, known)
        if curved_loss < (1 - KERNEL_LEAST_GAIN) * loss - 1e-3:
            return kernel, curved, curved_penalty
    return None, trial, penalty


def _hidden_minorities(
    features: np.ndarray,
    space: Space,
    points: np.ndarray,
    codes: Ints,
    penalty: float,
    rng: np.random.Generator,
) -> list[minorities.Emphasis]:
    n_classes, is_table = int(codes.max()) + 1, _is_table(features)
    seen = points if is_table else row_shapes(space, features)
    shortcut = minorities.shortcut_logits(seen, codes, n_classes)
    if not is_table and n_classes > 2:
        return minorities.many_class_minorities(codes, shortcut)
    trust = _label_trust(points, codes, n_classes, penalty, rng)
    find = minorities.table_minorities if is_table else minorities.two_class_minorities
    return find(points, codes, shortcut, trust)


def _label_trust(
    points: np.ndarray, codes: Ints, n_classes: int, penalty: float, rng: np.random.Generator
) -> Floats:
    folds = draw_folds(codes, codes, search.N_FOLDS, rng)
    weights = search.without_folds(np.ones(len(codes)), codes, folds, range(search.N_FOLDS))
    # A stronger penalty than the members', so that only labels far out of place lose trust.
    fits = fit_softmax(points, codes, n_classes, weights, 3 * penalty, None, search.ROUGH_STEPS)
    logits = search.held_out_logits(points, folds, fits.slopes, fits.offsets)
    probabilities = softmax(logits, axis=1)
    return minorities.label_trust(probabilities[np.arange(len(codes)), codes], n_classes)
