"""Slow, plain computations that share no code with the package."""

from itertools import combinations

import numpy as np
import pandas as pd


def coefficient(design, outcome, keep):
    """The first column's coefficient on the rows kept, or None if it is not identified."""
    design, outcome = design[keep], outcome[keep]
    rank = np.linalg.matrix_rank(design)
    others = np.linalg.matrix_rank(design[:, 1:]) if design.shape[1] > 1 else 0
    if rank == others or len(outcome) <= rank:
        return None
    return np.linalg.lstsq(design, outcome, rcond=None)[0][0]


def subsets(n, largest):
    for size in range(1, largest + 1):
        for rows in combinations(range(n), size):
            keep = np.ones(n, dtype=bool)
            keep[list(rows)] = False
            yield size, keep


def fewest_to_flip(design, outcome, largest):
    sign = np.sign(coefficient(design, outcome, np.ones(len(outcome), dtype=bool)))
    for size, keep in subsets(len(outcome), largest):
        value = coefficient(design, outcome, keep)
        if value is not None and sign * value < -1e-10:
            return size
    return None


def greedy_to_flip(design, outcome):
    """Rows that greedy removal by exact leave-one-out change needs, refitting at every step."""
    sign = None
    for size in range(len(outcome) - design.shape[1]):
        inverse = np.linalg.pinv(design)
        beta = inverse @ outcome
        sign = sign or np.sign(beta[0])
        if sign * beta[0] < 0:
            return size
        room = 1 - np.einsum("np,pn->n", design, inverse)
        drop = sign * inverse[0] * (outcome - design @ beta) / np.maximum(room, 1e-9)
        row = np.argmax(np.where(room > 1e-9, drop, -np.inf))
        design, outcome = np.delete(design, row, axis=0), np.delete(outcome, row)
    return None


def random_regression(seed, n, controls=2, effect=0.3):
    """A frame, its formula and its design matrix; tails and variances differ by seed."""
    rng = np.random.default_rng(seed)
    z = rng.standard_t([30, 3, 1.5][seed % 3], size=(n, controls))
    x = rng.standard_t([30, 2][seed % 2], size=n) + z.sum(axis=1) * rng.uniform(0, 1)
    if seed % 5 == 0:
        x = (x > np.median(x)).astype(float)
    noise = rng.standard_t([30, 2, 4, 30][seed % 4], size=n) * (1 + (seed % 7 < 3) * np.abs(x))
    frame = pd.DataFrame(z, columns=[f"z{each}" for each in range(controls)])
    formula = " + ".join(["y ~ x", *frame.columns])
    frame = frame.assign(x=x, y=effect * x + z.sum(axis=1) + noise)
    return frame, formula, np.column_stack([x, np.ones(n), z])
