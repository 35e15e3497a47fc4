"""Conformal intervals around the kernel ridge model's predictions."""

import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit import DataWarning, InputError, TargetShiftKernelRidge
from steadfit.cli import main
from tests.storage.write_fixtures import FIXTURES
from tests.support.shifted import population


def coverage(model, X, y, level=0.9):
    low, high = model.predict_outcome_interval(X, level)
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("solver", ["exact", "nystrom"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_errors_are_those_of_real_refits(solver, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(25, 2)), rng.normal(3, 1, 25), rng.uniform(0.2, 3, 25)
    model = TargetShiftKernelRidge(
        kernel="linear", regularization=0.05, standardize=False, solver=solver
    ).set_params(fit_intercept=fit_intercept)
    misses = [
        y[row] - model.fit(X, y, weights * (np.arange(25) != row)).predict(X[[row]])[0]
        for row in range(25)
    ]
    errors = model.fit(X, y, weights)._errors
    assert errors.sizes * errors.spreads == pytest.approx(np.sort(np.abs(misses)))


def test_the_weights_keep_the_level_where_the_old_errors_would_not():
    rng = np.random.default_rng(0)
    y, y_new = rng.normal(size=4000), rng.normal(0, 1.3, 4000)
    X, X_new = ((each + 2 * rng.normal(size=4000))[:, None] for each in (y, y_new))
    model = TargetShiftKernelRidge(n_centres=30)
    assert coverage(model.fit(X, y), X_new, y_new) < 0.86
    model.fit(X, y, np.exp(y**2 / 2 * (1 - 1.3**-2)))
    assert 0.87 < coverage(model, X_new, y_new) < 0.93
    assert coverage(model, X_new, y_new, 0.5) == pytest.approx(0.5, abs=0.04)


def test_intervals_widen_where_the_errors_do():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (6000, 1))
    y = X[:, 0] * (1 + 0.1 * rng.normal(size=6000))
    model = TargetShiftKernelRidge(n_centres=30).fit(X[:3000], y[:3000])
    for rows in (X[3000:, 0] < 3, X[3000:, 0] > 8):
        assert 0.85 < coverage(model, X[3000:][rows], y[3000:][rows]) < 0.95


def test_features_with_few_values_give_the_noise_and_not_the_gaps_between_them():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=2000)
    X, y = pd.DataFrame({"town": list("abcd")}).iloc[codes], 10.0 * codes + rng.normal(size=2000)
    low, high = TargetShiftKernelRidge().fit(X, y).predict_outcome_interval(X)
    assert np.mean(high - low) / 2 == pytest.approx(1.645, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_useless_features_still_give_the_level(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(3000, 3)), rng.normal(size=3000)
    model = TargetShiftKernelRidge(n_centres=30, solver="nystrom").fit(X[:1000], y[:1000])
    assert 0.87 < coverage(model, X[1000:], y[1000:]) < 0.93


def test_too_few_rows_for_a_level_give_no_bound():
    rows = population(0, 15)
    with pytest.warns(DataWarning, match="too few to bound 99%"):
        assert coverage(TargetShiftKernelRidge().fit(rows[["a"]], rows.y), [[0.0]], 1e9, 0.99) == 1


@pytest.mark.parametrize("n_rows", [10, 20, 26])
def test_rows_that_just_suffice_for_a_level_give_a_finite_bound(n_rows):
    rows = population(0, n_rows)
    model = TargetShiftKernelRidge().fit(rows[["a"]], rows.y)
    assert np.isfinite(model.predict_outcome_interval(rows[["a"]], 0.9)).all()


@pytest.mark.parametrize("version", [1, 3])
def test_predict_says_what_each_interval_is(tmp_path, capsys, version):
    folder, out = FIXTURES / f"format-{version}", tmp_path / "out.csv"
    path = folder / "TargetShiftKernelRidge.steadfit"
    assert main(["predict", str(path), str(folder / "rows.csv"), "--out", str(out)]) == 0
    said, rows = capsys.readouterr().err, pd.read_csv(out)
    assert "`lower` to `upper` is no interval for the outcome" in said
    if version == 1:
        assert "Fit it again" in said
        with pytest.raises(InputError, match="Fit it again"):
            steadfit.load(path).predict_outcome_interval(rows)
    else:
        assert "`outcome_lower` to `outcome_upper` should hold 90%" in said
        assert rows.outcome_lower.tolist() == pytest.approx(
            steadfit.load(path).predict_outcome_interval(rows)[0]
        )
