import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import steadfit
from tests.influence.reference import (
    coefficient,
    fewest_to_flip,
    greedy_to_flip,
    random_regression,
    subsets,
)


@pytest.mark.parametrize("seed", range(30))
def test_never_more_rows_than_greedy(seed):
    frame, formula, design = random_regression(seed, [40, 150, 600][seed % 3], controls=seed % 4)
    flip = steadfit.audit(formula, frame, findings="sign_flip", effort="low").sign_flip
    assert flip.size <= greedy_to_flip(design, frame.y.to_numpy())
    keep = ~frame.index.isin(flip.labels)
    assert flip.estimate == pytest.approx(coefficient(design, frame.y.to_numpy(), keep))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(0, 2))
def test_small_problems_get_the_true_minimum(seed, controls):
    frame, formula, design = random_regression(seed, 11, controls)
    flip = steadfit.audit(formula, frame, findings="sign_flip").sign_flip
    fewest = fewest_to_flip(design, frame.y.to_numpy(), 10)
    assert flip.size == fewest
    assert flip.lower_bound <= (fewest or 11)


@pytest.mark.parametrize("seed", range(4))
def test_significance_bounds_hold_against_enumeration(seed):
    frame, formula, design = random_regression(seed + 1, 12, controls=1, effect=0.8)
    change = steadfit.audit(formula, frame, findings="significance_change").significance_change

    def significant(keep):
        return (
            sm.OLS(frame.y[keep].to_numpy(), design[keep])
            .fit(cov_type="HC1", use_t=True)
            .pvalues[0]
            < 0.05
        )

    before = significant(np.ones(12, dtype=bool))
    fewest = next(size for size, keep in subsets(12, 8) if significant(keep) != before)
    assert change.lower_bound <= fewest == change.size


@pytest.mark.parametrize("seed", range(5))
def test_largest_moves_match_enumeration(seed):
    frame, formula, design = random_regression(seed, 16, controls=1)
    result = steadfit.audit(formula, frame, findings="none", k=2)
    values = [
        coefficient(design, frame.y.to_numpy(), keep) for size, keep in subsets(16, 2) if size == 2
    ]
    assert result.largest_decrease.estimate == pytest.approx(min(values))
    assert result.largest_increase.estimate == pytest.approx(max(values))
    assert result.sign_flip is None


def test_share_rounds_down():
    frame, formula, _ = random_regression(0, 250)
    assert steadfit.audit(formula, frame, findings="none", share=0.01).largest_increase.size == 2


def test_reaching_zero_is_not_a_flip():
    frame = pd.DataFrame({"x": [1] * 6 + [0] * 6, "y": [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]})
    result = steadfit.audit("y ~ x", frame)
    assert result.sign_flip.status == result.significant_reversal.status == "impossible"


def test_a_removal_that_unidentifies_the_term_is_not_a_flip():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": [1.0] + [0.0] * 59, "z": rng.normal(size=60)})
    frame["y"] = 1e6 * frame.x + rng.normal(size=60)
    flip = steadfit.audit("y ~ x + z", frame, findings="sign_flip", effort="low").sign_flip
    assert (flip.status, flip.size, len(flip.rows)) == ("not_found", None, 0)


def test_same_seed_same_rows_and_progress_is_reported():
    frame, formula, _ = random_regression(4, 400)
    stages = set()
    first = steadfit.audit(formula, frame, progress=lambda stage, done, total: stages.add(stage))
    assert steadfit.audit(formula, frame).sign_flip.labels == first.sign_flip.labels
    assert "Sign flip" in stages
