"""Options that meet: contrasts under instruments, two-way clusters, and moves of whole units."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import steadfit
from steadfit import AssumptionWarning, InputError
from steadfit.influence._search._searcher import Searcher


def instrumented(seed, n):
    rng = np.random.default_rng(seed)
    z, q, confounder = rng.normal(size=(3, n))
    x = 2 * q + z + confounder
    y = x / 2 + z + 2 * confounder + rng.normal(size=n)
    columns = {"y": y, "x": x, "z": z, "q": q, "w": rng.uniform(0.5, 2, n), "u": np.arange(n) % 9}
    return pd.DataFrame(columns)


def two_stage(frame, multipliers):
    """A combination of the coefficients of x, z and the intercept, and its HC1 error."""
    n = len(frame)
    design, tests = (np.column_stack([frame[name], frame.z, np.ones(n)]) for name in "xq")
    tests = tests.T * frame.w.to_numpy()
    loadings = np.linalg.solve(tests @ design, tests)
    beta = loadings @ frame.y
    scores = (multipliers @ loadings) * (frame.y - design @ beta)
    return multipliers @ beta, np.sqrt(scores @ scores * n / (n - 3))


@pytest.mark.parametrize(
    ("quantity", "multipliers"),
    [({"term": "x - 2*z"}, [1, -2, 0]), ({"at": {"x": 0.5, "z": 0}}, [0.5, 0, 1])],
)
def test_a_contrast_of_endogenous_and_exogenous_terms(quantity, multipliers):
    frame = instrumented(0, 90)
    result = steadfit.audit(
        "y ~ z | x ~ q", frame, weights="w", findings="sign_flip", effort="low", **quantity
    )
    assert (result.estimate, result.std_error) == pytest.approx(two_stage(frame, multipliers))
    flip = result.sign_flip
    assert (flip.estimate, flip.std_error) == pytest.approx(
        two_stage(frame.drop(flip.labels), multipliers)
    )
    plain = steadfit.audit("y ~ z | x ~ q", frame, weights="w", findings="none")
    assert result.first_stage_f == pytest.approx(plain.first_stage_f)


def test_moves_among_few_units_are_the_best_of_all_sets():
    frame = instrumented(1, 45)
    result = steadfit.audit("y ~ z | x ~ q", frame, weights="w", unit="u", k=3, findings="none")
    every = [
        two_stage(frame[~frame.u.isin(units)], [1, 0, 0])[0] for units in combinations(range(9), 3)
    ]
    moves = result.largest_decrease, result.largest_increase
    assert [move.estimate for move in moves] == pytest.approx([min(every), max(every)])
    assert all(move.is_optimal for move in moves)


def test_a_negative_two_way_variance_falls_back_and_hides_no_flip():
    firm, year = np.divmod(np.arange(36), 6)
    # A chequerboard cancels within each firm and year, but not within their cells.
    y = 0.01 + (-1.0) ** (firm + year) + 0.01 * (firm - 2.5) + 0.02 * (year - 2.5)
    frame = pd.DataFrame({"y": y, "firm": firm, "year": year})
    with pytest.warns(AssumptionWarning) as caught:
        result = steadfit.audit("y ~ 1", frame, cluster=["firm", "year"], findings="sign_flip")
    assert any("larger of the two" in str(each.message) for each in caught)
    sums = np.bincount(year, y - y.mean())
    assert result.std_error == pytest.approx(np.sqrt(sums @ sums * 6 / 5) / 36)
    assert result.sign_flip.size == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_finding_is_beaten_by_the_set_of_another(seed, monkeypatch):
    frame = instrumented(seed, 150).assign(y=lambda d: d.y - 0.5 * d.x)
    smallest = Searcher.smallest

    def blind_to_significance(self, goal, *rest):
        return None if goal.edge == "near" else smallest(self, goal, *rest)

    monkeypatch.setattr(Searcher, "smallest", blind_to_significance)
    result = steadfit.audit("y ~ x", frame, effort="low")
    change = result.significance_change
    assert result.is_significant
    assert change.size < result.sign_flip.size <= result.significant_reversal.size
    refit = smf.ols("y ~ x", frame.drop(change.labels)).fit(cov_type="HC1", use_t=True)
    assert refit.pvalues["x"] > 0.05


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [("y ~ x + z | x ~ q", {}, "both instrumented"), ("y ~ x", {"unit": "all"}, "one unit")],
)
def test_roles_that_make_no_sense_are_refused(formula, options, message):
    with pytest.raises(InputError, match=message):
        steadfit.audit(formula, instrumented(0, 30).assign(all=1), **options)


def test_the_kernel_alone_loads_no_frames_or_formulas():
    script = (
        "import sys; from steadfit.influence import most_influential_set as best;"
        "best([1., 2, 3, 4], [1., 3, 2, 5], 1);"
        "assert not {'pandas', 'formulaic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
