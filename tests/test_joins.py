import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import steadfit
from steadfit._joins import with_new_class_mix
from steadfit.cli import main


def population(seed, n, mean=0.0):
    rng = np.random.default_rng(seed)
    y = rng.normal(mean, 1, n)
    frame = pd.DataFrame({"a": y + rng.normal(size=n), "b": np.maximum(y, 0) + rng.normal(size=n)})
    return frame.assign(y=y, label=np.where(y > 0, "up", "down"))


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    population(0, 1200).to_csv("old.csv", index=False)
    population(1, 800, mean=0.8)[["a", "b"]].to_csv("new.csv", index=False)

    def run(line):
        assert main(line.split()) == 0
        return json.loads(capsys.readouterr().out or "null")

    return run


def test_a_rules_coefficient_is_audited_on_its_own_rows(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    frame["kind"] = rng.choice(["p", "q"], 400)
    frame["y"] = 3 * frame.a.abs() + 0.1 * frame.b + 0.4 * rng.normal(size=400)
    model = steadfit.RegionRegressor(2).fit(frame[["a", "b", "kind"]], frame.y)
    result = steadfit.audit_rule(model, frame, 1, term="b", findings="sign_flip")
    own = frame[model.route(frame) == 1]
    assert result.estimate == pytest.approx(smf.ols("y ~ a + b + kind", own).fit().params["b"])
    rest = own.drop(index=result.sign_flip.labels)
    assert smf.ols("y ~ a + b + kind", rest).fit().params["b"] * result.estimate < 0
    assert "held fixed" in result.warnings[0]

    steadfit.save(model, "m")
    frame.to_csv("d.csv", index=False)
    shown = run("influence d.csv --model m --rule 1 --term b --findings sign_flip --json")
    assert shown["sign_flip"]["rows"] == result.sign_flip.rows.tolist()


def test_an_audit_under_shift_estimates_the_new_populations_coefficient(run):
    shown = run("influence old.csv y~b+a --shift new.csv --findings sign_flip --effort low --json")
    old, new = (smf.ols("y ~ b + a", population(5, 50_000, m)).fit().params["b"] for m in (0, 0.8))
    assert abs(shown["estimate"] - new) < abs(old - new) / 2
    frame = pd.read_csv("old.csv")
    weights = steadfit.estimate_target_shift(
        frame[["b", "a"]], frame.y, pd.read_csv("new.csv")
    ).weights
    keep = ~frame.index.isin(shown["sign_flip"]["rows"])
    refit = smf.wls("y ~ b + a", frame[keep], weights=weights[keep]).fit()
    assert shown["sign_flip"]["estimate"] == pytest.approx(refit.params["b"], abs=1e-6)


def test_rules_under_shift_predict_the_new_rows_better(run):
    errors, new = [], population(1, 800, mean=0.8)
    for flag in ("", "--shift new.csv"):
        run(f"rules old.csv --target y --features a,b --rules 2 --save m {flag} --json")
        errors.append(np.mean((steadfit.load("m").predict(new) - new.y) ** 2))
    assert errors[1] < 0.9 * errors[0]


def test_the_ensembles_probabilities_move_to_the_new_class_mix(run):
    old, rng = population(0, 1200), np.random.default_rng(2)
    pool = population(3, 2000)
    new = pool[(pool.label == "up") | (rng.random(2000) < 0.1)]
    new[["a", "b"]].to_csv("new.csv", index=False)
    head = steadfit.PrototypeEnsembleClassifier().fit(old[["a", "b"]], old.label)
    moved = head.with_class_mix([0.1, 0.9])
    expected = steadfit.shift.adjust_probabilities(head.predict_proba(new), [0.5, 0.5], [0.1, 0.9])
    assert moved.predict_proba(new) == pytest.approx(expected)

    run("subgroups old.csv --target label --features a,b --shift new.csv --save m --json")
    saved = steadfit.load("m")
    assert saved.class_mix_[1] == pytest.approx((new.label == "up").mean(), abs=0.07)
    assert saved.score(new, new.label) > head.score(new, new.label) + 0.05


def test_a_rules_audit_filters_and_weights_by_the_cells_as_given():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=200), "b": rng.uniform(1, 2, 200)})
    frame["day"], frame["kind"] = pd.date_range("2020-01-01", periods=200), ["p", "q`"] * 100
    frame["y"] = frame.a + rng.normal(size=200)
    frame.loc[:39, "b"] = np.nan
    model = steadfit.RegionRegressor(1).fit(frame.drop(columns="y"), frame.y)
    for options, n_obs in (
        ({"where": "b > 0"}, 160),
        ({"where": "day >= '2020-03-01'"}, 140),
        ({"weights": "b"}, 160),
        ({"cluster": ["b", "day"]}, 160),
        ({"term": "kind=q`"}, 200),
    ):
        assert steadfit.audit_rule(model, frame, 0, findings="none", **options).n_obs == n_obs


def test_a_rules_audit_notices_a_target_that_the_model_never_fitted():
    frame = population(0, 200)
    frame["price"] = np.exp(5 + frame.y)
    model = steadfit.RegionRegressor(1).fit(frame[["a", "b"]], np.log(frame.price))
    with pytest.warns(steadfit.AssumptionWarning, match="transformed target"):
        steadfit.audit_rule(model, frame, 0, findings="none")
    logged = frame.assign(log_price=np.log(frame.price))
    result = steadfit.audit_rule(model, logged, 0, term="a", target="log_price", findings="none")
    assert result.estimate == pytest.approx(model.coef_[0, 0])
    assert len(result.warnings) == 1


def test_iid_errors_under_shift_carry_a_caveat():
    old, new = population(0, 100), population(1, 100)
    result = steadfit.audit_under_shift("y ~ a", old, new, vcov="iid", findings="none")
    assert "use the default" in result.warnings[0]


def test_the_joins_refuse_bad_input_by_name():
    frame = population(0, 50)
    with pytest.raises(steadfit.InputError, match="not fitted"):
        steadfit.audit_rule(steadfit.RegionRegressor(), frame, 0)
    with pytest.raises(steadfit.InputError, match="Give a formula"):
        steadfit.audit_under_shift(smf.ols("y ~ a", frame).fit(), frame, frame)
    for weights, message in (([1, 2], "50 values"), (frame.a.abs()[::-1], "index")):
        with pytest.raises(steadfit.InputError, match=message):
            steadfit.audit_under_shift("y ~ a", frame, frame, weights=weights)


def test_a_backbone_model_moves_to_the_mix_of_the_rows_that_it_can_read():
    def embed(frame):
        usable = frame.a.notna().to_numpy()
        return frame.loc[usable, ["a", "b"]].to_numpy(), usable

    old, pool = population(0, 200), population(1, 800)
    new = pool[(pool.label == "up") | (pool.index % 5 == 0)][:200].reset_index(drop=True)
    head = steadfit.PrototypeEnsembleClassifier(n_members=2, strength=1)
    model = SimpleNamespace(embed=embed, head_=head.fit(embed(old)[0], old.label))
    old.loc[:9, "a"] = new.loc[:19, "a"] = np.nan
    moved, shift = with_new_class_mix(model, old, old.label, new)
    assert (shift.n_obs, shift.n_new) == (190, 180)
    assert moved.head_.class_mix_[1] == pytest.approx((new.label == "up").mean(), abs=0.12)
    assert model.head_.class_mix_ is None
