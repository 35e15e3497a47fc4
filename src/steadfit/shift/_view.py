"""The result as users get it: its facts, with the sentences and figures that show them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.report import _figures as style
from steadfit.report import _wording as words
from steadfit.report._content import Figure, Paragraph, Section, Table, columns_of
from steadfit.report._json import public_fields
from steadfit.report._summary import Displayable, Summary
from steadfit.shift._result import ShiftFacts
from steadfit.shift._sentences import answer, further_answers, model_caveat

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CLASSES_SHOWN = 30


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShiftResult(ShiftFacts, Displayable):
    """The outcome mix of unlabelled new rows, and weights that give the training rows that mix."""

    def summary(self) -> Summary:
        return _summarize(self)

    def _weights(self, weighting: str) -> Floats:
        return self.weights if weighting == "target" else self.covariate.weights

    def _caveat(self, weighting: str = "target") -> str | None:
        return model_caveat(self, weighting)


def _summarize(result: ShiftFacts) -> Summary:
    target, compared = words.quoted(result.target), words.counted(result.n_obs, "labelled row")
    if result.labels is None:
        background = (
            f"The new rows' {target} was not read. Its mix is inferred from their other columns, "
            f"by comparison with {compared}."
        )
    else:
        background = (
            f"{target} was read in {result.labels.n_labels:,} of the new rows, and predicted in "
            f"all of them by a model of {compared}. The labels correct the predictions."
        )
    return Summary(
        title="Target shift",
        subject=f"{target} in {words.counted(result.n_new, 'new row')}",
        answer=answer(result),
        further_answers=further_answers(result),
        background=background,
        warnings=result.warnings,
        sections=[
            Section("The picture", _figures(result)),
            Section(
                "The evidence", [_shares(result), _weightings(result), Paragraph(_cost(result))]
            ),
        ],
        guarantees=_guarantees(result),
        settings=result.settings,
        payload=partial(_payload, result),
    )


def _guarantees(result: ShiftFacts) -> list[str]:
    diagnosis = (
        "The kind of shift is the simplest account that no test refutes. Any change in unlabelled "
        "rows can also be told as a covariate shift."
    )
    if result.labels is not None:
        return [
            "The mean and the shares are estimated, with intervals for the new rows at hand. They "
            "assume only that the labelled rows were drawn at random, and labelled correctly.",
            "The intervals are approximate. A few rows with outcomes far beyond all those seen "
            "can put the mean outside them.",
            "The weights do not use the labels, and so can be judged on them.",
            diagnosis,
        ]
    return [
        "Everything here is estimated, and assumes that the features given the outcome have "
        "not changed. The test can refute that assumption, and cannot prove it.",
        "The interval for the mean covers the new rows at hand. Those for the shares cover the "
        "population that the rows came from."
        if result.classes is None
        else "The intervals for the shares cover the new rows at hand. Those for the "
        "population that the rows came from would be wider.",
        diagnosis,
    ]


def _payload(result: ShiftFacts) -> dict[str, Any]:
    verdicts = {"has_changed": result.has_changed, "assumption_holds": result.assumption_holds}
    return verdicts | public_fields(result)


def _weightings(result: ShiftFacts) -> Table:
    lines = [
        [
            name,
            f"{kind.weight_bound:.3g}",
            f"{kind.n_clipped:,}",
            f"{kind.effective_sample_size:,.0f}",
        ]
        for name, kind in (("Target shift", result), ("Covariate shift", result.covariate))
    ]
    return Table(
        caption=f"What the {result.n_obs:,} training rows are worth under each kind of weights.",
        columns=columns_of(["Weights for", "Largest (W)", "Clipped", "Effective rows"], lines),
    )


def _cost(result: ShiftFacts) -> str:
    return (
        f"{result.covariate.overlap:.0%} of the new rows have training rows like them. The "
        f"features predict the outcome with a strength of {result.strength:.2f} out of 1; the "
        "nearer to 1, the better they reveal the mix."
    )


def _shares(result: ShiftFacts) -> Table:
    labels = _outcome_labels(result)
    lines = [
        [
            labels[place],
            f"{result.old_proportions[place]:.1%}",
            f"{result.proportions[place]:.1%}",
            "{:.1%} to {:.1%}".format(*result.intervals[place]),
        ]
        for place in _most_moved(result)
    ]
    names = [result.target, "Old", "New", f"{words.level(1 - result.alpha)} interval"]
    return Table(
        caption="The share of each outcome."
        if result.assumption_holds or result.labels
        else "The share of each outcome if only the mix had changed, which the test rejects.",
        columns=columns_of(names, lines),
        total_rows=len(labels),
        how_to_see_all="These moved most; the JSON has all.",
    )


def _figures(result: ShiftFacts) -> list[Figure]:
    level = words.level(1 - result.alpha)
    return [
        Figure(
            title="The old and the new mix",
            caption=f"Shares of {words.quoted(result.target)}. The new ones are estimates, with "
            f"{level} intervals.",
            draw=partial(_draw_mix, result),
        ),
        Figure(
            title="The weights",
            caption=f"Each outcome's new share over its old one, with {level} intervals. Above 1, "
            "it has become more common." + " They do not use the labels." * bool(result.labels),
            draw=partial(_draw_weights, result),
        ),
    ]


def _outcome_labels(result: ShiftFacts) -> list[str]:
    if result.bin_edges is None:
        return [str(name) for name in np.asarray(result.classes)]
    edges = [words.number(edge) for edge in result.bin_edges]
    ranges = [f"{low} to {high}" for low, high in pairwise(edges)]
    if result.labels and len(ranges) > 1:  # Labels can lie beyond the training outcomes.
        ranges[0], ranges[-1] = f"below {edges[1]}", f"{edges[-2]} or more"
    return ranges


def _most_moved(result: ShiftFacts) -> Ints:
    moved = np.abs(result.proportions - result.old_proportions)
    return np.sort(np.argsort(-moved, kind="stable")[:_MAX_CLASSES_SHOWN])


def _name_rows(result: ShiftFacts, axes: Axes) -> None:
    names = _outcome_labels(result)
    labels = [style.axis_name(names[place]) for place in _most_moved(result)]
    axes.set_yticks(range(len(labels)), labels, fontsize=10 if len(labels) < 16 else 7)
    axes.set_ylabel(style.axis_name(result.target))
    axes.set_ylim(len(labels) - 0.5, -0.5)  # From the top, as in the table.


def _draw_mix(result: ShiftFacts, axes: Axes) -> None:
    shown = _most_moved(result)
    places = np.arange(len(shown))
    axes.barh(
        places - 0.2, 100 * result.old_proportions[shown], 0.4, color=style.MUTED, label="Old"
    )
    axes.barh(places + 0.2, 100 * result.proportions[shown], 0.4, color=style.BLUE, label="New")
    axes.hlines(places + 0.2, *(100 * result.intervals[shown].T), color=style.INK, linewidth=1.2)
    _name_rows(result, axes)
    axes.set_xlabel("Share, %")


def _draw_weights(result: ShiftFacts, axes: Axes) -> None:
    mix = result._mix
    low, high = np.quantile(mix.curve_draws, [result.alpha / 2, 1 - result.alpha / 2], axis=0)
    if result.classes is None:
        axes.axhline(1, color=style.INK, linewidth=0.8)
        axes.fill_between(mix.grid, low, high, color=style.BLUE, alpha=0.14, lw=0)
        axes.plot(mix.grid, mix.curve, color=style.BLUE, linewidth=1.8)
        axes.set(xlabel=style.axis_name(result.target), ylabel="Weight", ylim=(0, None))
        return
    shown = _most_moved(result)
    axes.axvline(1, color=style.INK, linewidth=0.8)
    axes.hlines(range(len(shown)), low[shown], high[shown], color=style.BLUE, linewidth=1.2)
    axes.plot(mix.curve[shown], range(len(shown)), "o", color=style.BLUE, ms=5)
    _name_rows(result, axes)
    axes.set_xlabel("Weight")
