"""The result of monitoring, with its sentences, its table and its picture."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from steadfit._core.types import Floats, Ints
from steadfit.report import _figures as style
from steadfit.report import _wording as words
from steadfit.report._content import Column, Figure, Section, Table, columns_of
from steadfit.report._json import public_fields
from steadfit.report._summary import Displayable, Summary
from steadfit.shift._plan import LabelPlan, Planner
from steadfit.shift._sentences import grade, label_the_drawn, precision

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["no clear change", "mix changed", "more than the mix", "unknown"]
_MOST_CLASSES_DRAWN = 4
_MOST_TICKS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """The attributes mean what a `ShiftResult`'s do. The p-values allow for all the batches."""

    label: Any
    n_rows: int
    n_labels: int
    verdict: Verdict
    mean: float | None
    mean_interval: tuple[float, float] | None
    proportions: Floats | None
    intervals: Floats | None
    has_changed: bool
    change_p_value: float
    assumption_holds: bool
    assumption_p_value: float
    violation: float
    violating_features: list[str]
    is_testable: bool
    warnings: list[str]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShiftSeries(Displayable):
    """The outcome mix and the verdict in each batch of new rows."""

    target: str
    by: str
    outcome: Literal["classes", "continuous"]
    n_obs: int
    classes: np.ndarray | None
    old_mean: float | None
    old_proportions: Floats | None
    alpha: float
    batches: list[Batch]
    label_plan: LabelPlan | None = None
    warnings: list[str]
    settings: Mapping[str, Any]
    _planner: Planner
    _rows: list[Ints]

    @property
    def has_changed(self) -> bool:
        return any(batch.has_changed for batch in self.batches)

    def plan_labels(self, n_labels: int = 100, *, random_state: Any = 0) -> LabelPlan:
        """Draw as many rows to label from each batch. The margins are the widest batch's."""
        return self._planner.plan(n_labels, random_state, self._rows)

    def to_frame(self) -> pd.DataFrame:
        """One row a batch, with the mean or each class's share and the ends of its interval."""
        names = ["mean"] if self.classes is None else [f"share_{name}" for name in self.classes]
        headers = [f"{name}{end}" for name in names for end in ("", "_lower", "_upper")]
        figures = pd.DataFrame(_tracks(self).reshape(len(self.batches), -1), columns=headers)
        facts = pd.DataFrame(map(vars, self.batches)).drop(
            columns=["mean", "mean_interval", "proportions", "intervals"]
        )
        return pd.concat([facts, figures], axis=1).set_index("label").rename_axis(self.by)

    def summary(self) -> Summary:
        target, level = words.quoted(self.target), words.level(1 - self.alpha)
        picture = Figure(
            title="The mix over the batches",
            caption=f"{'The mean' if self.classes is None else 'The shares that moved most'} of "
            f"{target}, with {level} intervals. Dotted lines are the training rows'.",
            draw=partial(_draw, self),
        )
        return Summary(
            title="Target shift",
            subject=f"{target} by {words.quoted(self.by)}",
            answer=_answer(self),
            further_answers=_further_answers(self),
            background=f"Each batch is compared with {words.counted(self.n_obs, 'labelled row')}.",
            warnings=self.warnings,
            sections=[Section("The picture", [picture]), Section("The batches", [_table(self)])],
            guarantees=[
                "If nothing has changed, and the rows are independent draws, the chance of any "
                f"alarm in the whole series is at most {words.level(self.alpha)}.",
                f"Each interval covers its own batch's rows with a chance of {level}. Without "
                "labels it assumes that the features given the outcome have not changed, which "
                "the test can refute and cannot prove.",
            ],
            settings=self.settings,
            payload=lambda: {"has_changed": self.has_changed} | public_fields(self),
        )


def _tracks(series: ShiftSeries) -> Floats:
    """Batches by quantities (the mean, or the shares) by estimate, lower end and upper end."""
    if series.classes is None:
        return np.array([[np.r_[batch.mean, batch.mean_interval]] for batch in series.batches])
    return np.array([np.c_[batch.proportions, batch.intervals] for batch in series.batches])


def _most_moved(series: ShiftSeries) -> list[int]:
    """Of two classes, the second says it all."""
    if series.old_proportions is None or len(series.old_proportions) == 2:
        return [0 if series.classes is None else 1]
    moved = np.abs(_tracks(series)[:, :, 0] - series.old_proportions).max(axis=0)
    return np.argsort(-moved, kind="stable")[:_MOST_CLASSES_DRAWN].tolist()


def _answer(series: ShiftSeries) -> str:
    target, batches = words.quoted(series.target), series.batches
    changed = [batch.label for batch in batches if batch.has_changed]
    beyond = [batch.label for batch in batches if not batch.assumption_holds]
    n_unknown = sum(batch.verdict == "unknown" for batch in batches)
    count = "the one batch" if len(batches) == 1 else f"the {len(batches):,} batches"
    if changed:
        parts = [
            f"The rows differ from the training rows in {len(changed):,} of {count}, first in "
            f"{words.quoted(series.by)} {words.quoted(changed[0])}."
        ]
    else:
        parts = [f"There is no clear change in {count}."] * (n_unknown < len(batches))
    if beyond:
        parts.append(f"More than the mix of {target} has changed in {words.listed(beyond, 3)}.")
    if n_unknown:
        parts.append(f"In {n_unknown:,} of {count}, the data cannot determine the mix of {target}.")
    if not all(batch.n_labels for batch in batches):
        parts.append(
            f"Estimates without labels hold only if the features relate to {target} as they did, "
            "which unlabelled rows cannot show."
        )
    return " ".join(parts)


def _further_answers(series: ShiftSeries) -> list[str]:
    parts = []
    if not any(batch.is_testable or batch.n_labels for batch in series.batches):
        parts.append(
            "With so few features or rows, most other changes would pass for a change in the mix."
        )
    is_classes = series.classes is not None
    if series.label_plan:
        parts.append(label_the_drawn(series.label_plan, is_classes))
    elif not all(batch.n_labels for batch in series.batches):
        parts.append(
            "Next, label 100 rows of a batch, drawn at random (--to-label, or `plan_labels` in "
            f"Python). That {precision(series.plan_labels(), is_classes)}."
        )
    return parts


def _table(series: ShiftSeries) -> Table:
    shown, is_mean = _most_moved(series)[0], series.classes is None
    written = words.number if is_mean else "{:.1%}".format
    lines, verdicts = [], []
    for batch, (value, low, high) in zip(series.batches, _tracks(series)[:, shown], strict=True):
        verdict: str = batch.verdict
        if batch.violating_features:
            verdict += f" ({grade(batch.violation)}, {batch.violation:.2f})"
        rows = f"{batch.n_rows:,}" + f" ({batch.n_labels:,} labelled)" * bool(batch.n_labels)
        ends = f"{written(low)} to {written(high)}"
        lines.append([str(batch.label), rows, written(value), ends])
        verdicts.append(verdict)
    name = "Mean" if series.classes is None else f"Share of {series.classes[shown]}"
    old = series.old_mean if series.old_proportions is None else series.old_proportions[shown]
    headers = [series.by, "Rows", name, f"{words.level(1 - series.alpha)} interval"]
    return Table(
        caption=f"The training rows had {written(old)}. Where more than the mix has changed "
        "(brackets give by how many standard deviations), rely only on an estimate with labels."
        + " The JSON has every class."
        * (not is_mean),
        columns=[*columns_of(headers, lines), Column("Verdict", verdicts)],
        is_printed_whole=True,
    )


def _draw(series: ShiftSeries, axes: Axes) -> None:
    tracks = _tracks(series) * (1 if series.classes is None else 100)
    old = np.r_[series.old_mean if series.old_proportions is None else 100 * series.old_proportions]
    places = np.arange(len(tracks))
    verdicts = np.array([batch.verdict for batch in series.batches])
    for verdict, shade in (("mix changed", style.BLUE), ("more than the mix", style.ACCENTS[0])):
        if len(marked := places[verdicts == verdict]):
            axes.broken_barh(
                [(place - 0.5, 1) for place in marked],
                (0, 1),
                transform=axes.get_xaxis_transform(),
                facecolor=shade,
                alpha=0.1 if shade == style.BLUE else 0.25,
                label=verdict.capitalize(),
            )
    colours = (style.BLUE, *style.ACCENTS[1:])
    for shown, colour, marker in zip(_most_moved(series), colours, style.MARKERS, strict=False):
        values, low, high = tracks[:, shown].T
        name = None if series.classes is None else style.axis_name(f" {series.classes[shown]}")
        axes.axhline(old[shown], color=colour, linewidth=0.9, linestyle=":")
        axes.vlines(places, low, high, color=colour, linewidth=1.2)
        axes.plot(places, values, marker=marker, color=colour, ms=3.5, linewidth=1, label=name)
    ticks = places[:: (len(places) - 1) // _MOST_TICKS + 1]
    labels = [style.axis_name(str(series.batches[place].label)) for place in ticks]
    axes.set_xticks(ticks, labels, rotation=30, ha="right")
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_xlabel(style.axis_name(series.by))
    axes.set_ylabel(style.axis_name(series.target) if series.classes is None else "Share, %")
