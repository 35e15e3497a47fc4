"""Pictures of rules: their regions, their slopes, and the error against their number."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from steadfit.report import _figures as style
from steadfit.report._summary import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steadfit._core.types import Floats
    from steadfit.rules._result import RulesResult, _Sample

MAX_RULES_SHOWN = 8
_MAX_FEATURES = 12
_COLOURS = (style.BLUE, *style.ACCENTS, "#7a5c00", style.INK)


def largest_rules(result: RulesResult) -> list[int]:
    return sorted(np.argsort(-result.shares, kind="stable")[:MAX_RULES_SHOWN].tolist())


def figures(result: RulesResult) -> list[Figure]:
    found = []
    if result._sample is not None and result.n_rules > 1:
        found.append(
            Figure(
                title="Where each rule applies",
                caption="Training rows, on the features that best tell the rules apart. Borders "
                "can use other features too, so regions may overlap here.",
                draw=partial(_draw_regions, result, result._sample),
            )
        )
    found.append(
        Figure(
            title="What each rule says",
            caption="The change in the prediction for one standard deviation of each feature.",
            draw=partial(_draw_slopes, result),
        )
    )
    if result.rmse_by_n_rules is not None:
        is_cross_fitted = result.settings.get("selection") == "cross-fit"
        found.append(
            Figure(
                title="Error against the number of rules",
                caption="Cross-fitted." if is_cross_fitted else "On the training rows.",
                draw=partial(_draw_errors, result, result.rmse_by_n_rules),
            )
        )
    return found


def _draw_regions(result: RulesResult, sample: _Sample, axes: Axes) -> None:
    from scipy.stats import rankdata

    ranks = rankdata(sample.features, axis=0)
    ranks -= ranks.mean(axis=0)
    counts = np.maximum(np.bincount(sample.routes), 1)
    separation = [(np.bincount(sample.routes, column) ** 2 / counts).sum() for column in ranks.T]
    first, *others = np.argsort(separation)[::-1][:2]
    x = sample.features[:, first]
    y = sample.features[:, others[0]] if others else sample.routes
    for rule, colour in zip(largest_rules(result), _COLOURS, strict=False):
        rows = sample.routes == rule
        axes.scatter(
            x[rows], y[rows], s=9, color=colour, lw=0, label=f"Rule {rule}", rasterized=True
        )
    axes.set_xlabel(style.axis_name(result.feature_names[first]))
    axes.set_ylabel(style.axis_name(result.feature_names[others[0]]) if others else "Rule")


def _draw_slopes(result: RulesResult, axes: Axes) -> None:
    rules = largest_rules(result)
    effects = result.coef[rules] * result.feature_std
    shown = np.argsort(result.shares[rules] @ np.abs(effects), kind="stable")[-_MAX_FEATURES:]
    offsets = np.linspace(0.35, -0.35, len(rules) + 2)[1:-1]
    axes.axvline(0, color=style.INK, linewidth=0.8)
    for rule, effect, offset, colour in zip(rules, effects, offsets, _COLOURS, strict=False):
        places = np.arange(len(shown)) + offset
        axes.plot(effect[shown], places, "o", color=colour, ms=5, label=f"Rule {rule}")
    axes.set_yticks(range(len(shown)), [style.axis_name(result.feature_names[f]) for f in shown])
    axes.set_xlabel(f"Change in {style.axis_name(result.target)}")


def _draw_errors(result: RulesResult, errors: Floats, axes: Axes) -> None:
    counts = np.arange(1, len(errors) + 1)
    axes.plot(counts, errors, "o-", color=style.BLUE)
    axes.plot(
        result.n_rules,
        errors[result.n_rules - 1],
        "o",
        ms=11,
        color=style.ACCENTS[0],
        label="Chosen",
    )
    axes.set_xticks(counts)
    axes.set_xlabel("Rules")
    axes.set_ylabel("RMSE")
