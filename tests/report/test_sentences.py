import numpy as np
import pytest

from steadfit.report import _wording
from tests.report.results import found, move, result, unreached

FLIP = "Removing 3 of 200 rows (1.5%) flips the sign of `x`."
NONE_FOUND = "The search found no set of rows whose removal flips the sign of `x`."


@pytest.mark.parametrize(
    ("finding", "sentence"),
    [
        (found(lower_bound=3, proof="exact search"), f"{FLIP} No smaller set does (proven)."),
        (found(lower_bound=2, proof="a bound"), f"{FLIP} The minimum lies between 2 and 3."),
        (found(), f"{FLIP} No minimum is proven: a smaller set may exist."),
        (
            found(1, notes=("It empties a category.",)),
            "Removing 1 of 200 rows (0.50%) flips the sign of `x`. No smaller set does (proven). "
            "It empties a category.",
        ),
        (unreached("impossible"), "No removal of rows flips the sign of `x` (proven)."),
        (unreached("not_found"), f"{NONE_FOUND} One may still exist."),
        (
            unreached("not_found", lower_bound=9, proof="a bound"),
            f"{NONE_FOUND} One may still exist, of at least 9 rows.",
        ),
        (None, "The estimate of `x` is 2.000. No search for influential rows was asked for."),
    ],
)
def test_the_first_line_claims_what_was_proven(finding, sentence):
    audit = result(sign_flip=finding)
    assert repr(audit).splitlines()[0] == str(audit).splitlines()[0] == sentence


def test_units_are_counted_and_named():
    finding = found(6, units=["north", "south"])
    finding = type(finding)(**vars(finding) | {"size": 2})
    text = str(result(unit="id", n_units=40, sign_flip=finding))
    assert text.startswith("Removing 2 of 40 units of `id` (5.0%; 6 rows) flips the sign of `x`.")
    assert "6 rows, where `id` is `north`, `south`." in text


@pytest.mark.parametrize(
    ("p_value", "effect"), [(0.01, "no longer significant"), (0.3, "significant")]
)
def test_a_found_set_leads_and_significance_has_a_direction(p_value, effect):
    summary = result(
        p_value=p_value, alpha=0.1, sign_flip=unreached("not_found"), significance_change=found()
    ).summary()
    assert f"makes `x` {effect} at the 10% level." in summary.answer
    assert summary.further_answers == [f"{NONE_FOUND} One may still exist."]
    assert "Sign flip: the search gave up, which is no evidence" in str(summary)


@pytest.mark.parametrize(
    ("is_optimal", "claim"),
    [
        (True, "No set of that size takes it lower (proven)."),
        (False, "Another set of that size may take it lower."),
    ],
)
def test_moves(is_optimal, claim):
    summary = result(sign_flip=None, largest_decrease=move(is_optimal=is_optimal)).summary()
    moved = "Removing 2 of 200 rows (1.0%) lowers `x` from 2.000 to -0.2500."
    assert summary.answer == f"{moved} {claim}"


def test_the_evidence_and_what_was_left_out_are_shown():
    audit = result(dropped_rows={"missing y": np.array([5, 9])}, dropped_columns=("twin",))
    text = " ".join(str(audit).split())
    assert "Sign flip 3 -0.2500 0.5000 -1.250 to 0.7500 0.62" in text
    assert "2 (missing y)" in text
    assert "`twin`" in text
    assert "Position (from 0) y x id" in text
    assert "confirmed by refitting" in text
    assert text.endswith("random_state=7")


def test_rounding_never_misleads():
    assert _wording.p_value(0.049996, 0.05) == "0.049996"
    assert _wording.p_value(0.0503, 0.05) == "0.0503"
    assert _wording.p_value(3e-7, 1e-8) == "3.0e-07"
    assert _wording.share(1, 1_000_000) == "0.00010%"
    assert _wording.share(99_999, 100_000) == ">99.9%"
    assert _wording.number(-1.5e-9) == "-1.500e-09"
    assert _wording.number(1234567.8) == "1,234,568"


def test_a_threshold_replaces_the_talk_of_signs():
    summary = result(
        settings={"threshold": 1.5}, significance_change=found(), significant_reversal=found()
    ).summary()
    assert "takes `x` below 1.5." in summary.answer
    assert "no longer significant against 1.5 at the 5% level." in summary.further_answers[0]
    assert "puts `x` significantly below 1.5 at the 5% level." in summary.further_answers[1]
