"""Which shift it is, and what is said of it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import steadfit
from steadfit import AssumptionWarning, InputError, estimate_target_shift
from steadfit.cli import main
from steadfit.shift._assumption import check_features
from tests.support.shifted import FEATURES, drawn_by, population

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.AssumptionWarning")

OLD = population(0, 900)
X = OLD[FEATURES]
NEW = {
    "none": population(1, 900),
    "target": population(1, 900, mean=0.7),
    "covariate": drawn_by("b", population(1, 2500), 900)[0],
    "mixed": drawn_by("b", population(1, 4000, mean=-0.9), 900)[0],
    "neither": population(1, 900).eval("b = b + 7"),
}


@pytest.fixture(scope="module")
def results():
    return {kind: estimate_target_shift(X, OLD.y, new) for kind, new in NEW.items()}


@pytest.mark.parametrize("kind", NEW)
def test_each_kind_is_named_and_has_a_next_step(results, kind):
    result = results[kind]
    assert result.diagnosis == kind
    assert result.covariate.features[:1] == ["b"] * (kind not in ("none", "target"))
    assert (result.covariate.overlap < 0.1) if kind == "neither" else result.covariate.overlap > 0.9
    summary = result.summary()
    assert ("cannot show" if result.assumption_holds else "do not rely") in summary.answer
    assert summary.further_answers[-1].startswith("Next, label 100 rows")


def test_covariate_weights_are_the_density_ratio(results):
    truth = drawn_by("b", OLD, 1)[1](OLD)
    found = results["covariate"].covariate
    # Sampling noise in four coefficients leaves about 0.13, and flat weights err by 0.6.
    assert np.sqrt(np.mean((found.weights - truth / truth.mean()) ** 2)) < 0.2
    assert found.effective_sample_size == pytest.approx(900 / np.mean(found.weights**2))
    assert np.ptp(results["none"].covariate.weights) < 0.3


def test_a_change_that_no_single_feature_shows_is_no_all_clear():
    rng = np.random.default_rng(0)
    old, new = (rng.normal(size=(900, 3)) for _ in range(2))
    old[:, 1], new[:, 1] = 0.8 * old[:, 0] + 0.6 * old[:, 1], -0.8 * new[:, 0] + 0.6 * new[:, 1]
    result = estimate_target_shift(old, old[:, 2] + rng.normal(size=900), new)
    assert result.has_changed
    assert "taken together" in result.warnings[0]


@pytest.mark.parametrize(("n_rows", "move"), [(20_000, 0.07), (600, 0.8)])
def test_a_violation_is_measured_in_standard_deviations(n_rows, move):
    rng = np.random.default_rng(0)
    y, old, new = rng.normal(size=n_rows), *rng.normal(size=(2, n_rows, 2))
    new[:, 0] += move
    checks = check_features(old, y, np.ones(n_rows), new, np.arange(2), False, 0.05, rng)
    assert checks.p_assumption < 1e-4
    assert checks.violation_interval[0] < move < checks.violation_interval[1] < 1.5 * move


def test_a_slight_violation_reads_unlike_a_grave_one(results):
    slight = replace(results["mixed"], violation=0.04).summary().answer
    assert "slight. If that is all, its mean" in slight
    assert "is large" in results["neither"].warnings[0]


def test_one_feature_is_said_to_leave_nothing_to_test():
    assert "would miss most" in str(estimate_target_shift(X[["a"]][:300], OLD.y[:300], NEW["none"]))


def test_models_take_either_kind_of_weights(results):
    shift, fixed = results["covariate"], {"bandwidth": 3.0, "regularization": 1e-3}
    ours = steadfit.TargetShiftKernelRidge(weighting="covariate", **fixed).fit(
        X, OLD.y, shift=shift
    )
    direct = steadfit.TargetShiftKernelRidge(**fixed).fit(X, OLD.y, shift.covariate.weights)
    adapter = steadfit.TargetShiftAdapter(LinearRegression(), weighting="covariate")
    line = LinearRegression().fit(X, OLD.y, shift.covariate.weights)
    with np.testing.assert_no_warnings():
        adapter.fit(X, OLD.y, X_new=NEW["covariate"])
        assert ours.predict(X) == pytest.approx(direct.predict(X))
        assert adapter.predict(X) == pytest.approx(line.predict(X))
    adapter.set_params(weighting="target").fit(X, OLD.y, X_new=NEW["covariate"])
    with pytest.warns(AssumptionWarning, match="may predict worse"):
        adapter.predict(X)
    with pytest.raises(InputError, match="`weighting` must be"):
        ours.set_params(weighting="both").fit(X, OLD.y)


def test_a_refit_forgets_the_warning(results):
    model = steadfit.TargetShiftKernelRidge(bandwidth=3.0, regularization=1e-3)
    with pytest.warns(AssumptionWarning, match="was rejected; the violation is large"):
        model.fit(X, OLD.y, shift=results["neither"]).predict(X)
    with np.testing.assert_no_warnings():
        model.fit(X, OLD.y, shift=results["target"]).predict(X)


@pytest.mark.parametrize(
    "command",
    [
        "shift old.csv new.csv --target y --json",
        "rules old.csv --shift new.csv --target y --rules 1",
        "subgroups old.csv --shift new.csv --target kind",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_model_saved_after_a_rejection_warns_when_used(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    OLD[:200].to_csv("old.csv", index=False)
    NEW["neither"][:200].to_csv("new.csv", index=False)
    assert main([*command.split(), "--features", "a,b,c", "--save", "model"]) == 0
    shown = capsys.readouterr().out
    if "--json" in command:
        assert json.loads(shown)["correction"] is None
    assert main(["predict", "model", "new.csv", "--out", "out.csv"]) == 0
    assert capsys.readouterr().err.count("only the mix had changed was rejected") == 1


def test_copies_among_the_training_rows_are_no_evidence_of_a_change():
    copies = OLD[:250].loc[np.repeat(np.arange(250), 4)]
    assert estimate_target_shift(copies[FEATURES], copies.y, NEW["none"]).diagnosis == "none"


@pytest.mark.parametrize("seed", range(3))
def test_a_feature_that_nearly_is_the_outcome_does_not_make_it_covariate_shift(seed):
    rng = np.random.default_rng(seed)
    y, y_new = rng.normal(size=500), rng.normal(0.6, size=500)
    old, new = (rng.normal(size=(500, 4)) + np.outer(each, [2, 0, 0, 0]) for each in (y, y_new))
    assert estimate_target_shift(old, y, new).diagnosis == "target"


def test_a_negligible_change_in_the_error_neither_helps_nor_hurts(results):
    tiny = steadfit.shift.Correction(
        measure="RMSE", before=1, after=1.002, change_interval=(0.001, 0.003), n_held_out=100
    )
    result = replace(results["target"], correction=replace(tiny, is_measured=True))
    assert "next to no difference" in str(result)
    assert result._caveat() is None
    assert (
        "made it worse"
        in replace(result, correction=replace(result.correction, after=1.2))._caveat()
    )
