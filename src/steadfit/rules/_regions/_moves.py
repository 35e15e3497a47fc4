"""A jump out of a local optimum: give up a weak region, and cut another in two."""

import numpy as np

from steadfit._core.types import Floats
from steadfit.rules._regions._rules import RegionRules
from steadfit.rules._regions._sample import Sample

_FEATURES_TRIED = 4
_CUT_QUANTILES = (0.15, 0.3, 0.5, 0.7, 0.85)
_CUT_STEEPNESS = 3.0


def relocate_region(sample: Sample, rules: RegionRules, rng: np.random.Generator) -> RegionRules:
    """Chance picks among the promising moves, so a rejected one is seldom tried twice.

    Each rule must own one region.
    """
    scores = rules.borders @ sample.design
    residuals = sample.target - rules.lines @ sample.design
    rows = np.arange(len(sample))
    runner_up, winner = np.argsort(scores, axis=0)[-2:]
    extra = sample.weights * (residuals[runner_up, rows] ** 2 - residuals[winner, rows] ** 2)
    worth = np.bincount(winner, extra, minlength=len(scores))
    weak = int(np.argmin(worth * rng.lognormal(sigma=0.7, size=len(worth))))
    regions = np.where(winner == weak, runner_up, winner)

    best_gain, moved = 0.0, rules
    for region in np.unique(regions):
        inside = regions == region
        if inside.sum() < 4 * len(sample.design):
            continue
        gain, tilt = _best_cut(sample.take(inside), residuals[region, inside], rng)
        gain *= sample.weights[inside].sum() * rng.lognormal(sigma=0.5)
        if gain > best_gain:
            lines, borders = rules.lines.copy(), rules.borders.copy()
            lines[weak], borders[weak] = lines[region], borders[region] + tilt
            borders[region] -= tilt
            best_gain, moved = gain, RegionRules(lines, borders, rules.rule_of_region)
    return moved


def _best_cut(region: Sample, residuals: Floats, rng: np.random.Generator) -> tuple[float, Floats]:
    """The threshold on one feature that most lowers the mean error, with a line on either side."""
    root_weights = np.sqrt(region.weights)
    table = np.column_stack([region.design.T, residuals]) * root_weights[:, None]
    whole = table.T @ table
    scale = region.features.std(axis=0) + 1e-6
    centred = (region.features - region.features.mean(axis=0)) / scale
    bends = np.linalg.norm((centred.T * (region.weights * residuals)) @ centred, axis=1)
    bends *= rng.lognormal(sigma=0.5, size=len(bends))

    cuts, below = [], []
    for column in np.argsort(-bends)[:_FEATURES_TRIED]:
        values = region.features[:, column]
        for threshold in np.unique(np.quantile(values, _CUT_QUANTILES, method="lower")):
            lower = values <= threshold
            if not lower.all():
                cuts.append((column, (threshold + values[~lower].min()) / 2))
                below.append(table[lower].T @ table[lower])
    tilt = np.zeros(len(region.design))
    if not cuts:
        return 0.0, tilt
    gains = _explained(np.array(below)) + _explained(whole - below) - _explained(whole[None])
    column, threshold = cuts[int(gains.argmax())]
    tilt[[column, -1]] = 1, -threshold
    return float(gains.max()) / len(region), tilt * _CUT_STEEPNESS / 2 / max(scale[column], 0.1)


def _explained(products: Floats) -> Floats:
    """The sum of squares that a ridge line explains, from products whose last column is y."""
    gram, cross = products[:, :-1, :-1], products[:, :-1, -1:]
    return (cross * np.linalg.solve(gram + np.eye(gram.shape[1]), cross)).sum(axis=(1, 2))
