"""A few labelled new rows."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from steadfit import AssumptionWarning, DataWarning, InputError, estimate_target_shift
from steadfit.cli import main
from steadfit.shift._label_file import labels_for, rows_to_label
from steadfit.shift._labelled import Labelled
from steadfit.shift._powered import around, powered_mean
from steadfit.shift._tables import Options, encode_tables, score_tables
from tests.support.shifted import FEATURES, drawn_by, few_of, population

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.AssumptionWarning")

OLD, NEW = population(0, 400), population(1, 1200, mean=0.7)
X = OLD[FEATURES]


def draws(old_y, new, new_y, n_draws=300):
    """The same fit with many random sets of 100 labels."""
    tables = encode_tables(X, old_y, new, new_y, Options())
    scores = score_tables(tables, Options(), np.random.default_rng(0))[0]
    for seed in range(n_draws):
        few = few_of(pd.Series(tables.new_outcomes), seed=seed).to_numpy()
        yield Labelled(replace(tables, new_outcomes=few), scores, np.arange(len(new)), 0.95)


@pytest.mark.parametrize(
    ("truth", "most_width"),
    [("y", 0.55), ("3 * y + 5", 0.55), ("-y", 0.55), ("exp(noise)", 1.045)],
)
def test_the_interval_covers_under_any_shift_and_is_never_much_wider(truth, most_width):
    y = NEW.assign(noise=np.random.default_rng(0).normal(0, 0.7, len(NEW))).eval(truth)
    covered, widths = [], []
    for labelled in draws(OLD.y, NEW, y):
        (found,) = labelled.estimates()
        covered.append(found.ends[0] <= y.mean() <= found.ends[1])
        widths.append(
            found.width / np.ptp(stats.ttest_1samp(labelled.labels, 0).confidence_interval())
        )
    assert 0.92 <= np.mean(covered) < 0.99
    assert np.mean(widths) < most_width
    assert max(widths) < 1.05


def test_errors_too_rare_for_the_labels_to_show_are_allowed_for():
    rng = np.random.default_rng(0)
    predicted = 1.0 * (rng.random(5000) < 0.2)
    truth = np.maximum(predicted, rng.random(5000) < 0.02)
    subsets = (rng.choice(5000, 100, replace=False) for _ in range(300))
    ends = np.array([powered_mean(truth[r], r, predicted, 0.95, miss=1).ends for r in subsets])
    assert np.mean((ends[:, 0] <= truth.mean()) & (truth.mean() <= ends[:, 1])) > 0.94
    wilson = stats.binomtest(0, 1000).proportion_ci(method="wilson").high
    assert around(0, np.zeros(1000), 10**9, 0.95, 1).above == pytest.approx(wilson, rel=0.01)


@pytest.mark.parametrize("target", ["y", "kind"])
def test_the_direct_tests_keep_their_level_and_see_a_changed_relation(target):
    def rejections(new, labels, n_draws):
        found = list(draws(OLD[target], new, labels, n_draws))
        mix = found[0].scores.mix(slice(None), 0.95, np.random.default_rng(0))
        weights = np.interp(found[0].tables.outcomes, mix.grid, mix.curve)
        p_values = [
            (
                each.p_of_target_shift(weights, mix, each.estimates()),
                each.p_of_covariate_shift(ratios),
            )
            for each in found
        ]
        return np.mean(np.array(p_values) < 0.05, axis=0)

    by_features, chances = drawn_by("b", population(1, 2500), 1200)
    by_outcome = population(1, 2000).query("kind == 'high' or index % 3 == 0")
    ratios = chances(OLD).to_numpy()
    assert rejections(by_outcome, by_outcome[target], 60)[0] <= 0.1
    assert rejections(by_features, by_features[target], 60)[1] <= 0.1
    assert rejections(NEW, NEW[target].to_numpy()[::-1], 5).tolist() == [1, 1]


def test_labels_expose_a_change_that_the_features_hide():
    new = population(1, 600)
    result = estimate_target_shift(X, OLD.y, new, y_new=few_of(new.y + 2))
    assert result.mean_interval[0] < new.y.mean() + 2 < result.mean_interval[1]
    assert result.labels.unlabelled_estimates[0] == pytest.approx(0, abs=0.2)
    assert (result.has_changed, result.assumption_holds) == (True, False)
    assert result.diagnosis == "neither"
    assert result.proportions[-1] == pytest.approx(
        np.mean(new.y + 2 > result.bin_edges[-2]), abs=0.1
    )
    assert "holds under any shift" in result.summary().answer


def test_with_every_label_the_figures_are_exact_and_the_gain_is_real():
    X_old, X_new = X[["a"]], NEW[["a"]]
    result = estimate_target_shift(X_old, OLD.y, X_new, y_new=NEW.y)
    assert result.mean_interval == pytest.approx([NEW.y.mean()] * 2)
    assert result.correction.is_measured
    # The best lines for the old and the new mix err by √(1/2 + 0.35²) and √(1/2).
    assert (result.correction.before, result.correction.after) == pytest.approx(
        (0.79, 0.71), abs=0.06
    )
    assert "On the labels, reweighting a predictive model to the new mix helps" in str(result)


def test_classes_match_as_typed_and_a_new_one_is_counted():
    labels = few_of(NEW.kind.str.upper()).fillna("")
    labels[np.flatnonzero(labels == "LOW")[:10]] = "other"
    with pytest.warns(AssumptionWarning, match="10 of the 100 labels are of no class"):
        result = estimate_target_shift(X, OLD.kind, NEW, y_new=labels)
    assert result.proportions.sum() == pytest.approx(0.9, abs=0.05)
    assert result.intervals[0, 0] < np.mean(NEW.kind == "high") < result.intervals[0, 1]
    assert not result.assumption_holds


def test_labels_that_cannot_carry_the_interval_are_warned_of():
    picked = next(draws(OLD.y, NEW, NEW.y))
    highest = NEW.y.where(NEW.a.rank() > 1100).to_numpy()
    assert not picked.doubts()
    assert (
        "random draw"
        in replace(picked, tables=replace(picked.tables, new_outcomes=highest)).doubts()[0]
    )
    far = NEW.assign(a=NEW.a + 50 * NEW.index.isin(np.setdiff1d(NEW.index, picked.rows)[:12]))
    assert "1.0% of the new rows have features far" in next(draws(OLD.y, far, NEW.y)).doubts()[-1]
    assert "too skewed" in next(draws(np.exp(2 * OLD.y), NEW, np.exp(2 * NEW.y))).doubts()[0]


@pytest.mark.parametrize(
    ("y_new", "cause"),
    [
        (NEW.y[:100], "1,200 new rows"),
        (NEW.y.sort_values(), "another order"),
        (few_of(NEW.y, 9), "Only 9"),
        (NEW.y.where(NEW.index > 0, np.inf), "infinite"),
        (NEW.y.astype(object).where(NEW.index > 0, "dunno"), "dunno"),
    ],
)
def test_unusable_labels_are_refused(y_new, cause):
    with pytest.raises(InputError, match=cause):
        estimate_target_shift(X, OLD.y, NEW, y_new=y_new)


def test_the_rows_drawn_come_back_as_labels_and_buy_what_was_said(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    OLD.drop(columns="kind").to_csv("old.csv", index=False)
    NEW.assign(y=0).to_csv("new.csv", index=False)

    command = ["shift", "old.csv", "new.csv", "--target", "y", "--json"]

    def run(flags):
        assert main([*command, *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    plan, todo = run("--to-label 100 todo.csv")["label_plan"], pd.read_csv("todo.csv")
    assert todo.a.tolist() == pytest.approx(NEW.a[plan["rows"]].tolist())
    assert todo.y.isna().all()
    done = todo.assign(y=NEW.y[plan["rows"]].to_numpy()).sort_values("b").round(2)
    done.rename(columns=str.upper).to_csv("done.csv", sep=";", decimal=",", index=False)
    result = run("--labels done.csv --to-label 50 more.csv")
    low, high = result["mean_interval"]
    assert low < NEW.y.mean() < high
    assert (high - low) / 2 == pytest.approx(plan["margin"], rel=0.3)
    assert not set(result["label_plan"]["rows"]) & set(plan["rows"])
    assert pd.read_csv("more.csv").y.notna().tolist() == [True] * 100 + [False] * 50
    assert main([*command, "--to-label", "100", "done.csv"]) == 2
    assert "would erase" in capsys.readouterr().err


def test_a_file_of_labels_is_matched_to_its_rows_or_refused():
    new = NEW.round(1).assign(id=NEW.index + 500)
    done = rows_to_label(new, np.arange(30, 10, -1), "y").assign(y=new.y)
    expected = new.y.where(new.index.isin(done.index))
    for file in (done, done[["id", "y"]], new.drop(columns="id").assign(y=expected)):
        pd.testing.assert_series_equal(labels_for(new, file, "y"), expected)
    with pytest.warns(DataWarning, match="1 row of --labels went without"):
        labels_for(new, done.assign(y=done.y[1:]), "y")
    for cause, rows, file in (
        ("not those of the new file", new[::-1], done),
        ("`kind` differs", new[["kind"]], new[["kind", "y"]].sort_values("kind")),
        ("not one of the 20", new[:20], done),
        ("twice", new, pd.concat([done, done[:1]])),
        ("Cannot tell which", new, done[["a", "y"]]),
        ("needs the outcomes", new, done.drop(columns="y")),
    ):
        with pytest.raises(InputError, match=cause):
            labels_for(rows, file, "y")
