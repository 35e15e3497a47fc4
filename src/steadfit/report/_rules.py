"""Rules as a summary."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit.report import _wording as words
from steadfit.report._json import public_fields
from steadfit.report._rules_figures import MAX_RULES_SHOWN, figures, largest_rules
from steadfit.report._summary import Block, Column, Paragraph, Section, Summary, Table

if TYPE_CHECKING:
    from steadfit._core.types import Floats
    from steadfit.rules._result import RulesResult

_MAX_FEATURES = 60


def summarize(result: RulesResult) -> Summary:
    evidence: list[Block] = [_overview(result), *_in_words(result), _coefficients(result)]
    if result.borders is not None and result.rule_of_region is not None:
        evidence.append(_borders(result, result.borders, result.rule_of_region.tolist()))
    if result.n_rules > MAX_RULES_SHOWN:
        evidence.append(Paragraph(f"The {MAX_RULES_SHOWN} largest are shown; the JSON has all."))
    return Summary(
        title="Local linear rules",
        subject=f"{result.target} from {words.counted(len(result.feature_names), 'feature')}",
        answer=_answer(result),
        further_answers=_diagnostics(result),
        warnings=result.warnings,
        sections=[Section("The picture", figures(result)), Section("The evidence", evidence)],
        guarantees=[
            "Errors are estimated on rows that the fit had not seen. They assume that new rows "
            "resemble these, and that rows are independent.",
            "The lines describe how the target varies with the features. They are not causal "
            "effects, and collinear features share their slopes arbitrarily.",
            "Rows well outside the training range are held near it, and marked as extrapolated.",
        ],
        settings=result.settings,
        payload=partial(_payload, result),
    )


def _payload(result: RulesResult) -> dict[str, Any]:
    return public_fields(result) | {"description": result.description}


def _in_words(result: RulesResult) -> list[Paragraph]:
    descriptions = result.description
    return [
        Paragraph(f"Rule {rule}: {description}.")
        for rule in largest_rules(result)
        if (description := descriptions[rule])
    ]


def _answer(result: RulesResult) -> str:
    rules = words.counted(result.n_rules, "linear rule")
    opening = f"{rules} predict{'s' * (result.n_rules == 1)} {words.quoted(result.target)}"
    if np.isnan(result.held_out_rmse):
        return f"{opening}; there are too few rows to estimate the error."
    return (
        f"{opening} with an error (RMSE) of {words.number(result.held_out_rmse)} on held-out rows, "
        f"against a spread of {words.number(result.target_std)}."
    )


def _diagnostics(result: RulesResult) -> list[str]:
    sentences = []
    if result.test_rmse is not None:
        sentences.append(f"On your test rows the error is {words.number(result.test_rmse)}.")
    errors = result.rmse_by_n_rules
    if errors is not None and result.n_rules > 1:
        ceiling = result.n_rules == result.settings.get("max_rules")
        sentences.append(
            f"One line has an error of {words.number(errors[0])}. "
            + (
                "More rules were not tried, and may help."
                if ceiling
                else "Further rules gained too little to keep."
            )
        )
    if result.n_rules > 1:
        sentences.append(
            f"After a step of 0.1 standard deviations, {result.stability:.0%} of rows keep their "
            f"rule (stability), and its slopes correlate {result.slope_fidelity:.2f} with the "
            "model's real change (slope fidelity)."
        )
    return sentences


def _where(result: RulesResult, rule: int) -> str:
    """The two features whose usual range among the rule's rows is narrowest against all rules'."""
    ranges = result.usual_ranges
    if result.n_rules == 1 or np.isnan(ranges[rule]).any():
        return "everywhere" if result.n_rules == 1 else "no rows"
    overall = np.nanmax(ranges[..., 1], axis=0) - np.nanmin(ranges[..., 0], axis=0)
    widths = np.where(overall > 0, np.ptp(ranges[rule], axis=1), 1) / np.where(overall, overall, 1)
    parts = []
    for feature in np.argsort(widths, kind="stable")[:2]:
        low, high = (f"{end:.4g}" for end in ranges[rule, feature])
        if widths[feature] < 0.8:
            parts.append(f"{result.feature_names[feature]} {low}" + f" to {high}" * (low != high))
    return ", ".join(parts) or "no one feature tells"


def _overview(result: RulesResult) -> Table:
    rules = largest_rules(result)
    return Table(
        caption="The rules, and where most of their rows lie.",
        columns=[
            Column("Rule", [str(rule) for rule in rules], True),
            Column("Share", [f"{result.shares[rule]:.1%}" for rule in rules], True),
            Column("Held-out RMSE", [words.number(result.rule_rmse[rule]) for rule in rules], True),
            Column("Where", [_where(result, rule) for rule in rules]),
        ],
    )


def _equations(result: RulesResult, names: list[str], lines: Floats) -> list[Column]:
    shown = np.argsort(-np.abs(lines[:, :-1]).max(axis=0) * result.feature_std, kind="stable")
    places = [-1, *np.sort(shown[:_MAX_FEATURES])]
    terms = [*result.feature_names, "(intercept)"]
    return [Column("Term", [terms[place] for place in places])] + [
        Column(name, [words.number(line[place]) for place in places], True)
        for name, line in zip(names, lines, strict=True)
    ]


def _coefficients(result: RulesResult) -> Table:
    rules = largest_rules(result)
    lines = np.column_stack([result.coef, result.intercept])[rules]
    return Table(
        caption=f"Each rule's line for {words.quoted(result.target)}, in the data's own units.",
        columns=_equations(result, [f"Rule {rule}" for rule in rules], lines),
        total_rows=len(result.feature_names) + 1,
    )


def _borders(result: RulesResult, borders: Floats, owners: list[int]) -> Table:
    shown = slice(2 * MAX_RULES_SHOWN)
    return Table(
        caption="The exact borders: a row follows the rule whose score below is largest.",
        columns=_equations(result, [f"Rule {rule}" for rule in owners[shown]], borders[shown]),
        total_rows=len(result.feature_names) + 1,
        total_columns=len(owners) + 1,
        is_detail=True,
    )
