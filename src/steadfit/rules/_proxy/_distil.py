"""A starting codebook that reproduces a trained proxy: Lloyd's algorithm on R_align."""

import numpy as np

from steadfit._core.types import Floats
from steadfit.rules._proxy._folded import nearest_lines
from steadfit.rules._rule_set import apply_lines

_MOST_ROUNDS = 30
_COMPARISON_BUDGET = 1e8
_RIDGE = 1.0
_FEWEST_PROBES = 8000
_MOST_PROBES = 100_000
_MOST_COPIES = 10
_SWAPPED_SHARE = 0.1


def probe_rows(
    features: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Rows at which to ask the proxy, and their weights.

    A small table is extended by copies with a few cells taken from other rows. Without them the
    lines would thread the training rows and leave gaps between.
    """
    rows = rng.permutation(len(features))[:_MOST_PROBES]
    n_copies = min(_MOST_COPIES, _FEWEST_PROBES // len(rows))
    if n_copies < 2:
        return features[rows], weights[rows]
    probes = np.tile(features, (n_copies, 1))
    swapped = rng.random(probes.shape) < _SWAPPED_SHARE
    swapped[: len(features)] = False
    return np.where(swapped, rng.permutation(probes), probes), np.tile(weights, n_copies)


def _ridge_step(design: Floats, residuals: Floats, weights: Floats) -> Floats:
    """A damped least-squares step, which copes with few rows and with collinear columns."""
    weighted = design.T * weights
    gram = weighted @ design + _RIDGE * np.eye(design.shape[1])
    return np.asarray(np.linalg.solve(gram, weighted @ residuals), np.float64)


def _spread_offsets(residuals: Floats, n_rules: int) -> Floats:
    """Levels as dense as the cube root of the residuals' density, as in an optimal quantiser."""
    edges = np.quantile(residuals, np.linspace(0, 1, 65))
    mass = np.concatenate([[0], np.cumsum(np.diff(edges) ** (2 / 3))])
    return np.interp((np.arange(n_rules) + 0.5) / n_rules * mass[-1], mass, edges)


def _lloyd(lines: Floats, design: Floats, values: Floats, weights: Floats) -> tuple[float, Floats]:
    features = design[:, :-1]
    n_rounds = int(np.clip(_COMPARISON_BUDGET / (len(lines) * len(values)), 2, _MOST_ROUNDS))
    for _ in range(n_rounds):
        routes = nearest_lines(lines, features, values)
        groups = np.split(np.argsort(routes, kind="stable"), np.cumsum(np.bincount(routes))[:-1])
        for line, rows in zip(lines, groups, strict=False):
            line += _ridge_step(design[rows], values[rows] - design[rows] @ line, weights[rows])
    return float(weights @ (values - apply_lines(lines, features, routes)) ** 2), lines


def distil_lines(features: Floats, values: Floats, weights: Floats, n_rules: int) -> Floats:
    """The better of two starts: shifted copies of the global line, and flat levels."""
    design = np.column_stack([features, np.ones(len(features))])
    results = []
    for base in (_ridge_step(design, values, weights), np.zeros(design.shape[1])):
        lines = np.tile(base, (n_rules, 1))
        lines[:, -1] += _spread_offsets(values - design @ base, n_rules)
        results.append(_lloyd(lines, design, values, weights))
    return min(results, key=lambda result: result[0])[1]
