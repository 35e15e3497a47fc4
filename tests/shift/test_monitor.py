"""Many batches from one fit."""

import json

import numpy as np
import pandas as pd
import pytest

from steadfit import DataWarning, InputError, monitor_target_shift
from steadfit.cli import main
from steadfit.shift._periods import batches_by
from tests.support.shifted import FEATURES, population

OLD = population(0, 600).assign(month=0)
MONTHS = [
    population(1, 500),
    population(2, 500),
    population(3, 1000).query("kind == 'high' or index % 5 == 0")[:500],
    population(4, 500).eval("c = c + 1.5"),
]
NEW = pd.concat(rows.assign(month=month + 9) for month, rows in enumerate(MONTHS))
NEW = NEW.sample(frac=1, random_state=0, ignore_index=True)
VERDICTS = ["no clear change", "no clear change", "mix changed", "more than the mix"]


@pytest.mark.parametrize("target", ["y", "kind"])
def test_each_batch_gets_its_own_mix_and_verdict(target):
    stages = []
    series = monitor_target_shift(
        OLD[[*FEATURES, "month"]],
        OLD[target],
        NEW,
        by="Month",
        progress=lambda *s: stages.append(s),
    )
    table = series.to_frame()
    assert table.verdict.to_dict() == dict(zip(range(9, 13), VERDICTS, strict=True))
    assert series.batches[3].violating_features[0] == "c"
    truths = [(rows.y if target == "y" else rows.kind == "high").mean() for rows in MONTHS[:3]]
    assert table["mean" if target == "y" else "share_high"][:3].tolist() == pytest.approx(
        truths, abs=0.09
    )
    assert "in 2 of the 4 batches, first in `month` `11`" in series.summary().answer
    assert series.to_html().count("<svg") == 1
    assert stages[-1] == ("Following the batches", 4, 4)


def test_many_unshifted_batches_raise_no_alarm_and_get_no_plain_all_clear():
    by = np.arange(6000) % 60
    series = monitor_target_shift(OLD[FEATURES], OLD.y, population(5, 6000), by=by)
    assert not series.has_changed
    assert all(batch.assumption_holds for batch in series.batches)
    assert "cannot show" in series.summary().answer


@pytest.mark.parametrize(
    "labels",
    [
        [2, 9, 10],
        ["2023-12", "2024-01", "2024-10"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["january", "February", "APRIL"],
        ["30/11/2023", "31/12/2023", "01/02/2024"],
        ["week 2", "week 9", "week 10"],
        ["Q4 2023", "Q1 2024", "Q2 2024"],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_batches_come_in_the_order_of_time(labels):
    found = batches_by(pd.Series([labels[place] for place in (2, 0, 1, 0, 2, 1)]), "when")
    assert [label for label, _ in found] == labels
    assert [rows.tolist() for _, rows in found] == [[1, 3], [2, 5], [0, 4]]


def test_months_without_a_year_keep_the_files_order_and_gaps_are_counted():
    with pytest.warns(DataWarning, match="missing in 1 row"):
        found = batches_by(pd.Series(["Dec", None, "Dec", "Jan", "Jan"]), "when")
    assert [label for label, _ in found] == ["Dec", "Jan"]


def test_quarters_are_sorted_even_if_the_file_has_the_newest_first():
    quarters = pd.Series(pd.period_range("2023Q4", periods=2, freq="Q")[[1, 1, 0]])
    assert [label for label, _ in batches_by(quarters, "when")] == ["2023Q4", "2024Q1"]


def test_unusable_batches_are_refused():
    for by, cause in (("d", "limit is 1,000"), ("year", "no column"), ([1, 2], "2,000 new rows")):
        with pytest.raises(InputError, match=cause):
            monitor_target_shift(OLD[["a"]], OLD.y, NEW, by=by)


def test_the_command_follows_a_deployed_models_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("old", OLD), ("new", NEW)):
        rows.assign(score=(rows.a + rows.b + rows.d) / 4).to_csv(f"{name}.csv", index=False)
    command = "shift old.csv new.csv --target y --by month --scores score --json"

    def run(flags):
        assert main([*command.split(), *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    result = run("--to-label 40 todo.csv")
    assert [batch["has_changed"] for batch in result["batches"]] == [False, False, True, False]
    assert "never trained on" in " ".join(result["warnings"])
    todo = pd.read_csv("todo.csv")
    assert todo.month.value_counts().tolist() == [40] * 4
    hidden = NEW.y + 3 * (NEW.month == 9)
    todo.assign(y=hidden[todo.steadfit_row - 1].to_numpy()).to_csv("todo.csv", index=False)
    first = run("--labels todo.csv")["batches"][0]
    assert (first["n_labels"], first["verdict"]) == (40, "more than the mix")
    assert first["mean"] == pytest.approx(MONTHS[0].y.mean() + 3, abs=0.25)
    assert main([*command.split(), "--save", "model"]) == 2
