import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadfit
from steadfit import AssumptionWarning, DataWarning, InputError, estimate_target_shift
from steadfit.cli import main
from steadfit.shift import adjust_probabilities
from steadfit.shift._assumption import check_features


def sample(seed, n, mean=0.0, sd=1.0):
    """Features depend on the outcome alone, so moving the outcome is pure target shift."""
    rng = np.random.default_rng(seed)
    y = rng.normal(mean, sd, n)
    frame = pd.DataFrame(y[:, None] + rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["kind"] = np.where(y + rng.normal(size=n) > 0, "high", "low")
    frame.loc[rng.random(n) < 0.05, "c"] = np.nan
    return frame, pd.Series(y, name="price")


@pytest.fixture(scope="module")
def old():
    return sample(0, 1500)


@pytest.fixture(scope="module")
def new():
    return sample(1, 1000, mean=0.6, sd=0.8)


def test_a_continuous_shift_is_found_and_passes_the_check(old, new):
    result = estimate_target_shift(*old, new[0])
    truth = norm.pdf(old[1], 0.6, 0.8) / norm.pdf(old[1])
    assert np.corrcoef(result.weights, truth)[0, 1] > 0.95
    assert result.mean == pytest.approx(new[1].mean(), abs=0.08)
    assert result.has_changed
    assert result.assumption_holds
    assert result.effective_sample_size == pytest.approx(1500 / np.mean(result.weights**2))
    shares = np.bincount(np.searchsorted(result.bin_edges[1:-1], new[1])) / 1000
    assert result.proportions == pytest.approx(shares, abs=0.04)
    leaked = estimate_target_shift(
        *old, new[0].assign(price=-5.0)[["price", "kind", "c", "b", "a"]]
    )
    assert (leaked.weights == result.weights).all()


def test_a_moved_feature_is_named_and_never_corrected_silently(old, new):
    with pytest.warns(AssumptionWarning, match="no weights make `b`"):
        result = estimate_target_shift(*old, new[0].assign(b=new[0].b + 1.4))
    assert result.violating_features[0] == "b"
    assert "do not rely on reweighting" in result.summary().answer


def test_the_tests_keep_their_level():
    alarms, changes = 0, 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y, y_new = rng.normal(size=600), rng.normal(0.5 * (seed % 2), size=400)
        x, x_new = (each[:, None] + rng.normal(size=(len(each), 3)) for each in (y, y_new))
        weights = np.exp(0.45 * (seed % 2) * y)
        checks = check_features(x, y, weights, x_new, np.arange(3), False, 0.05, rng)
        alarms += checks.p_assumption < 0.05
        changes += (checks.p_any_change < 0.05) != seed % 2
    assert alarms <= 10
    assert changes <= 6


def test_clipping_is_reported(old, new):
    with pytest.warns(AssumptionWarning, match="clipped to 1.5"):
        assert estimate_target_shift(*old, new[0], max_weight=1.5).n_clipped > 100


def test_shares_come_in_sorted_class_order(old, new):
    def label(y):
        return np.where(y > 0.5, "up", np.where(y < -0.5, "down", "flat"))

    rng = np.random.default_rng(0)
    pool, y = sample(5, 4000)
    drawn = rng.random(4000) < pd.Series(label(y)).map({"down": 0.05, "flat": 0.2, "up": 0.6})
    result = estimate_target_shift(old[0], label(old[1]), pool[drawn])
    assert result.classes.tolist() == ["down", "flat", "up"]
    truth = np.unique(label(y[drawn]), return_counts=True)[1] / drawn.sum()
    assert result.proportions == pytest.approx(truth, abs=0.08)
    assert "The share of each outcome" in result.to_html()


def test_many_whole_numbers_are_not_silently_classes(old, new):
    with pytest.warns(DataWarning, match="treated as continuous"):
        result = estimate_target_shift(old[0], (100 * old[1]).astype(int), new[0])
    assert result.outcome == "continuous"


def test_the_prior_correction_is_bayes_rule_and_undoes_itself():
    likelihood = np.random.default_rng(0).random((5, 3))
    old, new = np.array([0.2, 0.3, 0.5]), np.array([0.6, 0.3, 0.1])
    before, after = (likelihood * p / (likelihood @ p)[:, None] for p in (old, new))
    assert adjust_probabilities(before, old, new) == pytest.approx(after)
    assert adjust_probabilities(after, new, old) == pytest.approx(before)


def test_the_adapter_improves_a_users_model(old, new):
    X, X_new = old[0][["a"]], new[0][["a"]]
    model = make_pipeline(StandardScaler(), LinearRegression())
    adapted = steadfit.TargetShiftAdapter(model).fit(X, old[1], X_new=X_new)
    assert adapted.score(X_new, new[1]) > model.fit(X, old[1]).score(X_new, new[1]) + 0.1
    with pytest.raises(InputError, match="takes no sample weights"):
        steadfit.TargetShiftAdapter(KNeighborsRegressor()).fit(X, old[1], X_new=X_new)


@pytest.mark.filterwarnings("ignore:The scoring")
def test_the_adapter_weights_the_model_inside_a_search(old, new):
    X, y, stages = old[0][["a"]][:200], old[1][:200], []
    search = GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1.0]}, cv=2)
    adapter = steadfit.TargetShiftAdapter(search, progress=lambda *step: stages.append(step))
    adapter.fit(X, y, X_new=new[0][["a"]])
    direct = Ridge().fit(X, y, sample_weight=adapter.shift_.weights)
    assert adapter.score(X, y) == pytest.approx(direct.score(X, y))
    assert stages


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression()], ids=str)
def test_the_adapter_passes_the_checks_that_its_model_passes(model, failed_checks):
    assert set(failed_checks(steadfit.TargetShiftAdapter(model))) <= set(failed_checks(model))


def test_bad_input_is_refused_by_name(old, new):
    for empty in (new[0][:0], new[0][:0].to_dict("list"), [], None):
        with pytest.raises(InputError, match="new table has no rows"):
            estimate_target_shift(*old, empty)
    for name in ("alpha", "max_weight"):
        with pytest.raises(InputError, match=name):
            estimate_target_shift(*old, new[0], **{name: "5%"})
    with pytest.raises(InputError, match="`b`"):
        estimate_target_shift(*old, new[0].drop(columns="b"))
    with pytest.raises(InputError, match="one value"):
        estimate_target_shift(old[0], np.ones(1500), new[0])


@pytest.mark.parametrize("as_classes", [False, True])
def test_the_command_reports_saves_and_predicts(old, new, tmp_path, capsys, as_classes):
    def outcome(y):
        return np.where(y > 0, "dear", "cheap") if as_classes else y

    train, fresh, saved, out, report, weights = (
        str(tmp_path / name) for name in ("t.csv", "n.csv", "m", "p.csv", "r.html", "w.csv")
    )
    old[0].assign(price=outcome(old[1])).to_csv(train, index=False)
    new[0].to_csv(fresh, index=False)
    flags = ["--save", saved, "--report", report, "--weights-out", weights, "--json"]
    assert main(["shift", train, fresh, "--target", "price", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert pd.read_csv(weights).weight.tolist() == pytest.approx(result["weights"])
    assert result["correction"]["after"] < result["correction"]["before"]
    assert main(["predict", saved, fresh, "--out", out]) == 0
    predictions = pd.read_csv(out).prediction
    error = (
        np.mean(predictions != outcome(new[1]))
        if as_classes
        else np.sqrt(np.mean((predictions - new[1]) ** 2))
    )
    assert error == pytest.approx(result["correction"]["after"], abs=0.07)


@pytest.mark.parametrize("target", ["label", "level"])
def test_a_split_with_its_own_mix_still_gives_a_model_for_the_new_one(tmp_path, capsys, target):
    rng = np.random.default_rng(0)

    def population(n, share):
        label = rng.random(n) < share
        level = 2 * label + 0.3 * rng.normal(size=n)
        return pd.DataFrame({"a": level + rng.normal(size=n), "label": 1 * label, "level": level})

    train, fresh, saved = (str(tmp_path / name) for name in ("t.csv", "n.csv", "m"))
    parts = [population(300, 0.15).assign(part="train"), population(300, 0.85).assign(part="test")]
    pd.concat(parts).to_csv(train, index=False)
    new = population(1000, 0.5)
    new[["a"]].to_csv(fresh, index=False)
    flags = ["--target", target, "--features", "a", "--split", "part", "--save", saved, "--json"]
    assert main(["shift", train, fresh, *flags]) == 0
    expected = json.loads(capsys.readouterr().out)["correction"]["after"]
    misses = steadfit.load(saved).predict(new) - new[target]
    assert misses.mean() == pytest.approx(0, abs=0.12)
    error = np.mean(misses != 0) if target == "label" else np.sqrt(np.mean(misses**2))
    assert expected == pytest.approx(error, abs=0.07)
