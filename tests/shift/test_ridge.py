import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeClassifier

from steadfit import InputError
from steadfit.shift import TargetShiftKernelClassifier, TargetShiftKernelRidge
from steadfit.shift._ridge import _fit
from steadfit.shift._ridge._fit import _validate
from steadfit.shift._ridge._kernels import KERNELS, Kernel
from steadfit.shift._ridge._sample import merge_repeats
from steadfit.shift._ridge._systems import Exact, Nystrom

SOLVERS = ["exact", "nystrom"]
GIVEN = {"regularization": 1e-3, "bandwidth": 1.5, "standardize": False}


def curved(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = 3 + np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n_rows)
    return X, y, rng.exponential(size=n_rows)


def known_shift(weights, draws):
    return SimpleNamespace(weights=weights, weight_draws=lambda n_draws: draws[:n_draws])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("kernel", "peer"),
    [
        ("gaussian", {"kernel": "rbf", "gamma": 0.5 / 1.5**2}),
        ("matern", {"kernel": Matern(1.5, nu=1.5)}),
        ("polynomial", {"kernel": "poly", "gamma": 1 / 1.5**2}),
        ("linear", {"kernel": "linear"}),
    ],
)
def test_equals_scikit_learn_with_zero_weights_and_repeated_rows(kernel, peer, solver):
    X, y, weights = curved(80)
    X[:10], weights[::7] = X[10:20], 0
    new = curved(20, 1)[0]
    ours = TargetShiftKernelRidge(kernel=kernel, solver=solver, fit_intercept=False, **GIVEN)
    theirs = KernelRidge(alpha=80 * 1e-3, **peer).fit(X, y, weights)
    np.testing.assert_allclose(
        ours.fit(X, y, weights).predict(new), theirs.predict(new), atol=1e-8, rtol=0
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_intercept_is_unpenalised(solver):
    X, y, weights = curved(100)
    ours = TargetShiftKernelRidge(kernel="linear", solver=solver, **GIVEN).fit(X + 2, y, weights)
    theirs = Ridge(alpha=0.1).fit(X + 2, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


@pytest.mark.parametrize("bandwidth", [1.0, 10.0])
def test_nystrom_is_near_the_exact_fit(bandwidth):
    X, y, weights = curved(1_500)
    options = {"regularization": 1e-3 / bandwidth**3, "bandwidth": bandwidth, "n_centres": 800}
    exact, near = (
        TargetShiftKernelRidge(kernel="matern", solver=solver, **options).fit(X, y, weights)
        for solver in SOLVERS
    )
    assert near.n_centres_ <= 800 < exact.n_centres_
    assert np.std(exact.predict(X) - near.predict(X)) < 0.04 * y.std()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("solver", SOLVERS)
def test_leave_one_out_equals_refitting(solver, fit_intercept):
    X, y, weights = curved(25)
    parts = merge_repeats(X, y[:, None], weights)[0], Kernel("gaussian", 1.5, 3), fit_intercept
    system = Exact(*parts) if solver == "exact" else Nystrom(*parts, np.arange(25), 25, 25)
    model = TargetShiftKernelRidge(fit_intercept=fit_intercept, **GIVEN)
    refits = [model.fit(X, y, weights * (np.arange(25) != i)).predict(X)[i] for i in range(25)]
    residuals = _validate(system, None)[0](np.array([25e-3])).ravel()
    np.testing.assert_allclose(residuals, y - refits, atol=1e-7)


@pytest.mark.parametrize("bandwidth", [0.7, 2.0, 8.0])
def test_nystrom_keeps_its_digits_under_a_tiny_penalty(bandwidth):
    """Against least squares by QR on the same centres, which never squares the condition."""
    X, y, weights = curved(1_500)
    options = {"bandwidth": bandwidth, "regularization": 1e-9, "standardize": False}
    model = TargetShiftKernelRidge(solver="nystrom", n_centres=300, fit_intercept=False, **options)
    function, roots = model.fit(X, y, weights)._function, np.sqrt(weights)
    values = function.kernel(X, function.centres)
    root = np.linalg.cholesky(function.kernel(function.centres, function.centres)).T
    q, r = np.linalg.qr(np.vstack([roots[:, None] * values, np.sqrt(1_500e-9) * root]))
    expected = values @ np.linalg.solve(r, q[:1_500].T @ (roots * y))
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4, rtol=0)


def test_some_rows_tell_the_leave_one_out_error_of_all():
    X, y, weights = curved(3_000)
    parts = (
        merge_repeats(X, np.c_[y, y**2 / 6], weights)[0],
        Kernel("gaussian", 1.5, 3),
        True,
        np.arange(3_000),
    )
    penalties = np.array([1e-2, 1.0, 100.0])
    some, every = (_validate(Nystrom(*parts, 40, n), None)[0] for n in (600, 3_000))
    expected = np.average(np.square(every(penalties)).mean(axis=2), axis=0, weights=weights)
    np.testing.assert_allclose(some.errors(penalties), expected, rtol=0.03)


def test_a_penalty_chosen_on_the_leading_centres_suits_all_of_them(monkeypatch):
    monkeypatch.setattr(_fit, "_FEWEST_TUNING_CENTRES", 1)
    (X, y, weights), (new, y_new, _) = curved(2_500), curved(1_000, 1)

    def error(regularization):
        model = TargetShiftKernelRidge(n_centres=200, bandwidth=1.5, regularization=regularization)
        return np.mean((model.fit(X, y, weights).predict(new) - y_new) ** 2)

    assert error("auto") < 1.03 * min(map(error, 10.0 ** np.arange(-8, -1)))


def test_automatic_choices_rival_the_best_of_a_grid():
    (X, y, weights), (new, y_new, _) = curved(300), curved(1_000, 1)

    def error(**options):
        model = TargetShiftKernelRidge(**options).fit(X, y, weights)
        return np.mean((model.predict(new) - y_new) ** 2)

    grid = [(width, size) for width in (0.5, 1, 2, 4) for size in (1e-6, 1e-4, 1e-3, 1e-2)]
    assert error() < 1.15 * min(error(bandwidth=a, regularization=b) for a, b in grid)


@pytest.mark.parametrize("solver", SOLVERS)
def test_units_and_the_scale_of_weights_do_not_matter(solver):
    X, y, weights = curved(200)
    model = TargetShiftKernelRidge(solver=solver, n_centres=60)
    plain = model.fit(X, y, weights).predict(X)
    odd = X * [1e7, 1e-6, 1] + [0, 0, 1e4]
    np.testing.assert_allclose(
        model.fit(odd, y + 1e9, weights * 1e-6).predict(odd) - 1e9, plain, atol=1e-4
    )


def test_a_wild_cell_does_not_flatten_its_column():
    (X, y, _), (new, y_new, _) = curved(300), curved(300, 1)
    X[0, 1] = 1e9
    assert TargetShiftKernelRidge().fit(X, y).score(new, y_new) > 0.85


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_features_or_outcome_give_the_weighted_mean(kernel, solver):
    X, y, weights = curved(30)
    model = TargetShiftKernelRidge(kernel=kernel, solver=solver)
    mean = np.average(y, weights=weights)
    np.testing.assert_allclose(model.fit(np.ones_like(X), y, weights).predict(X), mean)
    np.testing.assert_allclose(model.fit(X, np.full(30, 2.0), weights).predict(X), 2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", [TargetShiftKernelRidge, TargetShiftKernelClassifier])
def test_intervals_match_refits_under_each_draw(kind, solver):
    X, y, weights = curved(120)
    X[:10] = X[10:20]
    draws = weights * np.exp(np.random.default_rng(1).normal(0, 1e-4, (30, 1)) * (y - 3))
    model = kind(solver=solver, n_centres=40, **GIVEN)
    values = model.predict if kind is TargetShiftKernelRidge else model.decision_function
    y = y if kind is TargetShiftKernelRidge else np.digitize(y, [2.5, 3.5])
    refits = np.array([model.fit(X, y, 2 * draw) and values(X) for draw in draws])
    ends = model.fit(X, y, 2.0, shift=known_shift(weights, draws)).predict_interval(X)
    np.testing.assert_allclose(ends.mean(axis=-1), values(X), atol=1e-12)
    # 2.042 is Student's 97.5% point on 30 degrees of freedom.
    margins = 2.042 * np.sqrt(np.mean((refits - values(X)) ** 2, axis=0))
    np.testing.assert_allclose(ends[..., 1] - values(X), margins, rtol=0.005, atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
def test_features_with_few_values_are_still_learnt_from(solver):
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=600)
    X, y = np.eye(4)[codes], codes + rng.normal(size=600)
    means = np.bincount(codes, y) / np.bincount(codes)
    assert TargetShiftKernelRidge(solver=solver).fit(X, y).predict(np.eye(4)) == pytest.approx(
        means, abs=0.05
    )
    classifier = TargetShiftKernelClassifier(solver=solver).fit(X, y > 1)
    shares = np.bincount(codes, y > 1) / np.bincount(codes)
    assert classifier.predict_proba(np.eye(4))[:, 1] == pytest.approx(shares, abs=0.05)


def test_repeated_measurements_are_not_validated_on_each_other():
    rng = np.random.default_rng(0)
    units, new = rng.normal(size=(90, 6)), rng.normal(size=(500, 6))
    y = np.repeat(units[:, 0] + rng.normal(size=90), 4) + 0.3 * rng.normal(size=360)
    model = TargetShiftKernelRidge().fit(np.repeat(units, 4, axis=0), y)
    assert model.score(new, new[:, 0]) > 0.7


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
def test_new_rows_correct_a_shifted_mean():
    rng = np.random.default_rng(0)
    y, y_new = rng.normal(size=600), rng.normal(0.7, 0.7, 600)
    X, new = (each[:, None] + rng.normal(size=(600, 2)) for each in (y, y_new))
    plain, model = TargetShiftKernelRidge().fit(X, y), TargetShiftKernelRidge().fit(X, y, X_new=new)
    assert model.score(new, y_new) > plain.score(new, y_new) + 0.05
    assert len(model.shift_.weights) == 600
    columns = model._prediction_columns(new)
    assert np.all(columns["lower"] < columns["upper"])
    assert list(plain._prediction_columns(new)) == ["prediction", "outcome_lower", "outcome_upper"]


@pytest.mark.parametrize("cuts", [[3], [2.5, 3.5]])
def test_the_classifier_equals_ridge_on_signs(cuts):
    X, y, weights = curved(100)
    labels = np.array(["low", "mid", "high"])[np.digitize(y, cuts)]
    ours = TargetShiftKernelClassifier(kernel="linear", **GIVEN).fit(X, labels, weights)
    theirs = RidgeClassifier(alpha=0.1).fit(X, labels, weights)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    np.testing.assert_array_equal(ours._prediction_columns(X)["prediction"], theirs.predict(X))


def test_probabilities_follow_the_new_prior():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2_500)
    X = rng.normal(2 * y - 1)[:, None]
    model = TargetShiftKernelClassifier().fit(X, y, np.where(y, 1.6, 0.4))
    assert np.abs(model.predict_proba(X)[:, 1] - expit(2 * X[:, 0] + np.log(4))).mean() < 0.05


def test_text_gaps_and_reordered_columns():
    X, y, _ = curved(200)
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down"), "c": X[:, 2]})
    frame.loc[::9, "c"] = np.nan
    assert TargetShiftKernelRidge().fit(frame, y).score(frame[["c", "a", "b"]], y) > 0.6


def test_nystrom_never_holds_the_rows_by_centres_matrix():
    X, y, _ = curved(60_000)
    tracemalloc.start()
    TargetShiftKernelRidge(n_centres=200, **GIVEN).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 200 * 8 / 2


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"kernel": "rbf"}, {}, "`kernel`"),
        ({"solver": "fast"}, {}, "`solver`"),
        ({"regularization": 0}, {}, "`regularization`"),
        ({"bandwidth": np.nan}, {}, "`bandwidth`"),
        ({"degree": 1.5}, {}, "`degree`"),
        ({"n_centres": 0}, {}, "`n_centres`"),
        ({"standardize": "no"}, {}, "`standardize`"),
        ({}, {"sample_weight": -np.ones(20)}, "negative"),
        ({}, {"sample_weight": np.full(20, np.inf)}, "infinite"),
        ({}, {"shift": np.ones(20)}, "sample_weight"),
        ({}, {"shift": known_shift(np.ones(5), None)}, "same rows"),
        ({}, {"shift": known_shift(np.ones(20), None), "X_new": np.ones((5, 3))}, "one of them"),
    ],
)
def test_bad_input_is_refused_by_name(options, arguments, message):
    with pytest.raises(InputError, match=message):
        TargetShiftKernelRidge(**options).fit(*curved(20)[:2], **arguments)


def test_intervals_need_estimated_weights_and_a_level():
    X, y, _ = curved(20)
    model = TargetShiftKernelRidge().fit(X, y)
    for level, message in ((0.9, "X_new"), (95, "`level`")):
        with pytest.raises(InputError, match=message):
            model.predict_interval(X, level)


@pytest.mark.parametrize("kind", [TargetShiftKernelRidge, TargetShiftKernelClassifier])
def test_scikit_learn_checks(kind, failed_checks):
    assert not failed_checks(kind())


def test_prediction_columns_warn_once_and_intervals_take_no_rows():
    X, y, _ = curved(20)
    draws = np.random.default_rng(0).uniform(0.5, 1.5, (30, 20))
    model = TargetShiftKernelRidge().fit(X, y, shift=known_shift(np.ones(20), draws))
    assert model.predict_interval(X[:0]).shape == (0, 2)
    X[0, 0] = np.nan
    with pytest.warns(UserWarning, match="missing in 1 row") as given:
        model._prediction_columns(X)
    assert len(given) == 1
