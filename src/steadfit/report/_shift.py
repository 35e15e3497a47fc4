"""A target shift as a summary."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit.report import _figures as style
from steadfit.report import _wording as words
from steadfit.report._json import public_fields
from steadfit.report._summary import Column, Figure, Paragraph, Section, Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steadfit._core.types import Ints
    from steadfit.shift._result import Correction, ShiftResult

_MAX_CLASSES_SHOWN = 30


def summarize(result: ShiftResult) -> Summary:
    level = words.level(1 - result.alpha)
    pictures = [
        Figure(
            title="The old and the new mix",
            caption=f"Shares of {words.quoted(result.target)}, with {level} intervals.",
            draw=partial(_draw_mix, result),
        ),
        Figure(
            title="The weights",
            caption=f"How much more common each outcome has become, with a {level} band.",
            draw=partial(_draw_weights, result),
        ),
    ]
    further = [_tests(result)]
    if result.correction:
        further.insert(0, _correction(result, result.correction))
    return Summary(
        title="Target shift",
        subject=f"{result.target}: {result.n_obs:,} labelled rows, {result.n_new:,} new",
        answer=_answer(result),
        further_answers=further,
        warnings=result.warnings,
        sections=[
            Section("The picture", pictures),
            Section("The evidence", [_shares(result), Paragraph(_cost(result))]),
        ],
        guarantees=[
            "Everything here is estimated, and assumes that the features given the outcome have "
            "not changed. The test can refute that assumption, and cannot prove it.",
            "The intervals for class shares and for the mean cover the new rows at hand. Those for "
            "the population that they came from would be wider.",
            "No outcome of the new rows was read.",
        ],
        settings=result.settings,
        payload=partial(_payload, result),
    )


def _payload(result: ShiftResult) -> dict[str, Any]:
    verdicts = {"has_changed": result.has_changed, "assumption_holds": result.assumption_holds}
    return verdicts | public_fields(result)


def _answer(result: ShiftResult) -> str:
    target = words.quoted(result.target)
    if not result.assumption_holds:
        names = ", ".join(map(words.quoted, result.violating_features[:3]))
        return (
            f"More than the mix of {target} has changed (see {names}), "
            "so do not rely on reweighting."
        )
    if not result.is_identified:
        return f"These data cannot determine all of the new mix of {target}."
    opening = (
        f"The mix of {target} has changed"
        if result.has_changed
        else f"There is no clear change in the mix of {target}"
    )
    level = words.level(1 - result.alpha)
    if result.classes is None:
        return (
            f"{opening}: its mean was {words.number(result.old_mean)} and is now about "
            f"{words.number(result.mean)} "
            f"({level} interval {words.interval(result.mean_interval)})."
        )
    most = np.argmax(np.abs(result.proportions - result.old_proportions))
    low, high = result.intervals[most]
    return (
        f"{opening}: the share of {words.quoted(result.classes[most])} was "
        f"{result.old_proportions[most]:.1%} and is now about {result.proportions[most]:.1%} "
        f"({level} interval {low:.1%} to {high:.1%})."
    )


def _correction(result: ShiftResult, correction: Correction) -> str:
    return (
        f"Correcting the model takes its estimated {correction.measure} on the new rows from "
        f"{words.number(correction.before)} to {words.number(correction.after)} (change "
        f"{words.interval(correction.change_interval)}; {correction.n_held_out:,} held-out rows)."
    ) + " This too assumes pure target shift." * (not result.assumption_holds)


def _tests(result: ShiftResult) -> str:
    return (
        f"P-values: {words.p_value(result.change_p_value, result.alpha)} for no change at all, and "
        f"{words.p_value(result.assumption_p_value, result.alpha)} for a change in the mix alone."
    )


def _cost(result: ShiftResult) -> str:
    return (
        f"The largest weight (W) is {result.weight_bound:.3g}. Weighted, the {result.n_obs:,} "
        f"training rows are worth {result.effective_sample_size:,.0f}. The features predict the "
        f"outcome with strength {result.strength:.2f} out of 1."
    )


def _labels(result: ShiftResult) -> list[str]:
    if result.bin_edges is None:
        return [str(name) for name in np.asarray(result.classes)]
    edges = [words.number(edge) for edge in result.bin_edges]
    return [f"{low} to {high}" for low, high in pairwise(edges)]


def _shown(result: ShiftResult) -> Ints:
    moved = np.abs(result.proportions - result.old_proportions)
    return np.sort(np.argsort(-moved, kind="stable")[:_MAX_CLASSES_SHOWN])


def _shares(result: ShiftResult) -> Table:
    shown, labels = _shown(result), _labels(result)
    return Table(
        caption="The share of each outcome.",
        columns=[
            Column(result.target, [labels[place] for place in shown]),
            Column("Old", [f"{share:.1%}" for share in result.old_proportions[shown]], True),
            Column("New", [f"{share:.1%}" for share in result.proportions[shown]], True),
            Column(
                f"{words.level(1 - result.alpha)} interval",
                [f"{low:.1%} to {high:.1%}" for low, high in result.intervals[shown]],
                True,
            ),
        ],
        total_rows=len(labels),
        how_to_see_all="These moved most; the JSON has all.",
    )


def _name_rows(result: ShiftResult, axes: Axes) -> None:
    labels = [style.axis_name(_labels(result)[place]) for place in _shown(result)]
    axes.set_yticks(range(len(labels)), labels, fontsize=10 if len(labels) < 16 else 7)
    axes.set_ylabel(style.axis_name(result.target))


def _draw_mix(result: ShiftResult, axes: Axes) -> None:
    shown = _shown(result)
    places = np.arange(len(shown))
    axes.barh(
        places + 0.2, 100 * result.old_proportions[shown], 0.4, color=style.MUTED, label="Old"
    )
    axes.barh(places - 0.2, 100 * result.proportions[shown], 0.4, color=style.BLUE, label="New")
    axes.hlines(places - 0.2, *(100 * result.intervals[shown].T), color=style.INK, linewidth=1.2)
    _name_rows(result, axes)
    axes.set_xlabel("Share, %")


def _draw_weights(result: ShiftResult, axes: Axes) -> None:
    mix = result._mix
    low, high = np.quantile(mix.curve_draws, [result.alpha / 2, 1 - result.alpha / 2], axis=0)
    if result.classes is None:
        axes.axhline(1, color=style.INK, linewidth=0.8)
        axes.fill_between(mix.grid, low, high, color=style.BLUE, alpha=0.14, lw=0)
        axes.plot(mix.grid, mix.curve, color=style.BLUE, linewidth=1.8)
        axes.set(xlabel=style.axis_name(result.target), ylabel="Weight", ylim=(0, None))
        return
    shown = _shown(result)
    axes.axvline(1, color=style.INK, linewidth=0.8)
    axes.hlines(range(len(shown)), low[shown], high[shown], color=style.BLUE, linewidth=1.2)
    axes.plot(mix.curve[shown], range(len(shown)), "o", color=style.BLUE, ms=5)
    _name_rows(result, axes)
    axes.set_xlabel("Weight")
