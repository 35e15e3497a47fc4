import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import steadfit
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
