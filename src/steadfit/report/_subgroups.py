"""An audit of subgroups as a summary."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit.report import _figures as style
from steadfit.report import _wording as words
from steadfit.report._json import public_fields
from steadfit.report._rows import rows_table
from steadfit.report._summary import (
    Block,
    Column,
    Figure,
    Gallery,
    Paragraph,
    Section,
    Summary,
    Table,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steadfit._core.types import Floats, Ints
    from steadfit.subgroups._result import Subgroup, SubgroupResult

_MAX_GROUPS_SHOWN = 12
_MAX_CLASSES_SHOWN = 6


def summarize(result: SubgroupResult) -> Summary:
    kinds = {"Your groups": result.groups, "Discovered groups": result.discovered}
    kinds = {title: groups for title, groups in kinds.items() if groups}
    level = words.level(1 - result.alpha)
    pictures = [
        Figure(
            title=title,
            caption=f"Accuracy, with {level} intervals.",
            draw=partial(_draw_groups, result, groups[:_MAX_GROUPS_SHOWN]),
        )
        for title, groups in kinds.items()
    ]
    answer, *further = _answers(result)
    sections = [
        Section("The picture", pictures),
        Section("The evidence", [_table(title, groups) for title, groups in kinds.items()]),
        Section("In words", _in_words(result)),
        Section(
            "Typical members",
            _examples(result, {group.name: group.typical_rows for group in result.discovered}),
        ),
        Section("The prototypes", _prototypes(result)),
    ]
    return Summary(
        title="Subgroup audit",
        subject=f"{result.target}: {words.counted(result.n_obs, 'row')}",
        answer=answer,
        further_answers=further,
        warnings=result.warnings,
        sections=[section for section in sections if section.blocks],
        guarantees=[
            f"Accuracies are estimates, with {level} intervals for one group at a time. The worst "
            "of several groups tends to look a little worse than it is.",
            "Groups were discovered on half of the rows and scored on the other half. Worse groups "
            "may exist, and a group can be made of mislabelled rows.",
            "The groups were chosen where the first model fails, so any different model tends to "
            "do better there. The average accuracy has no such bias.",
        ],
        settings=result.settings,
        payload=partial(_payload, result),
    )


def _payload(result: SubgroupResult) -> dict[str, Any]:
    return {"cost": result.cost} | public_fields(result)


def _in_words(result: SubgroupResult) -> list[Block]:
    return [
        Paragraph(f"{words.quoted(group.name)}, within its class: {group.description}.")
        for group in result.discovered
        if group.description
    ]


def _figures_of(accuracy: float | None, interval: tuple[float, float] | None) -> str:
    if accuracy is None or interval is None:
        return ""
    return f"{accuracy:.1%} ({interval[0]:.0%} to {interval[1]:.0%})"


def _answers(result: SubgroupResult) -> list[str]:
    sentences = []
    for kind, groups in (("of your groups", result.groups), ("group found", result.discovered)):
        for worst in groups[:1]:
            if groups is result.discovered and worst.interval[1] >= result.accuracy:
                sentences.append(
                    f"No group was found that is clearly worse than the overall accuracy of "
                    f"{result.accuracy:.1%}. The weakest is {words.quoted(worst.name)}, at "
                    f"{_figures_of(worst.accuracy, worst.interval)} on "
                    f"{words.counted(worst.size, 'row')}."
                )
                continue
            sentence = (
                f"The worst {kind} is {words.quoted(worst.name)}, with accuracy "
                f"{_figures_of(worst.accuracy, worst.interval)} on "
                f"{words.counted(worst.size, 'row')}, against {result.accuracy:.1%} overall."
            )
            if worst.repaired_accuracy is not None:
                sentence += f" After the repair it is {worst.repaired_accuracy:.1%}."
            sentences.append(sentence)
    if not sentences:
        sentences.append(f"No failing group was found; accuracy is {result.accuracy:.1%} overall.")
    if result.cost is not None and result.cost_interval is not None:
        sign, word = (-1, "gain") if result.cost < 0 else (1, "cost")
        low, high = sorted(100 * sign * end for end in result.cost_interval)
        sentences.append(
            f"The repair takes average accuracy from {result.accuracy:.1%} to "
            f"{result.repaired_accuracy:.1%}: a {word} of {100 * abs(result.cost):.1f} points "
            f"({low:.1f} to {high:.1f})."
        )
        if result.groups:
            lowest = min(result.groups, key=lambda group: group.repaired_accuracy or 0)
            sentences.append(
                f"After the repair, the worst of your groups is {words.quoted(lowest.name)}, at "
                f"{_figures_of(lowest.repaired_accuracy, lowest.repaired_interval)}."
            )
    return sentences


def _table(title: str, groups: list[Subgroup]) -> Table:
    shown = groups[: 4 * _MAX_GROUPS_SHOWN]
    columns = [
        Column("Group", [group.name for group in shown]),
        Column("Rows scored", [f"{group.size:,}" for group in shown], True),
        Column("Accuracy", [_figures_of(g.accuracy, g.interval) for g in shown], True),
    ]
    if groups[0].repaired_accuracy is not None:
        cells = [_figures_of(g.repaired_accuracy, g.repaired_interval) for g in shown]
        columns.append(Column("After the repair", cells, True))
    return Table(caption=f"{title}, worst first.", columns=columns, total_rows=len(groups))


def _examples(result: SubgroupResult, sets: dict[str, Ints], caption: str = "{}") -> list[Block]:
    blocks: list[Block] = []
    for name, rows in sets.items():
        heading = caption.format(words.quoted(name))
        if result._thumbnail is not None:
            blocks.append(Gallery(heading, [partial(result._thumbnail, row) for row in rows]))
        elif result._data is not None:
            mentioned = [result.target, str(result.settings.get("text"))]
            blocks.append(
                rows_table(
                    result._data,
                    rows,
                    caption=heading,
                    mentioned_in=mentioned,
                    how_to_see_all="",
                    is_detail=True,
                )
            )
    return blocks


def _prototypes(result: SubgroupResult) -> list[Block]:
    if result.member_similarity is None or result.prototype_rows is None:
        return []
    similarity = Figure(
        title="How alike the members are",
        caption="The mean cosine between two members' prototypes of the same class.",
        draw=partial(_draw_similarity, result.member_similarity),
    )
    nearest = dict(list(result.prototype_rows.items())[:_MAX_CLASSES_SHOWN])
    return [similarity, *_examples(result, nearest, "Nearest to each member's prototype of {}")]


def _draw_groups(result: SubgroupResult, groups: list[Subgroup], axes: Axes) -> None:
    places = -np.arange(len(groups))
    views: list[tuple[str, str, float, Any]] = [
        ("Before", style.ACCENTS[0], 0.12, [(g.accuracy, *g.interval) for g in groups])
    ]
    if result.repaired_accuracy is not None:
        after = [(g.repaired_accuracy, *(g.repaired_interval or ())) for g in groups]
        views.append(("After the repair", style.BLUE, -0.12, after))
    axes.axvline(100 * result.accuracy, color=style.INK, linewidth=0.8, label="Average before")
    for label, colour, offset, figures in views:
        accuracy, low, high = 100 * np.array(figures).T
        axes.hlines(places + offset, low, high, color=colour, linewidth=1.2)
        axes.plot(accuracy, places + offset, "o", color=colour, ms=6, label=label)
    axes.set_yticks(places, [style.axis_name(group.name) for group in groups])
    axes.set(xlabel="Accuracy, %", xlim=(-2, 102), ylim=(0.5 - len(groups), 0.5))


def _draw_similarity(similarity: Floats, axes: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    image = axes.imshow(similarity, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes)
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Member", ylabel="Member")
