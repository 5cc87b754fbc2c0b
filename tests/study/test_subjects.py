"""Subjects that nobody has named are asked about, and known ones are in every test."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesda
from bayesda._study.design import nested_columns

RNG = np.random.default_rng(0)
WHO = np.arange(60) // 6
ABOUT = pd.DataFrame({"arm": np.where(WHO < 5, "x", "y"), "code": [f"u{k}" for k in WHO]})
DEPTHS = (300 + 40 * RNG.permutation(10))[WHO] + RNG.integers(9, size=60)
TABLE = pd.DataFrame(RNG.multinomial(DEPTHS, RNG.dirichlet(np.full(8, 5), 10)[WHO])).add_prefix("b")


@pytest.mark.parametrize("command", [["compare"], ["evaluate"], ["report", "-o", "r.html"]])
def test_the_commands_ask(cli, command):
    TABLE.join(ABOUT).rename("s{}".format).to_csv("t.csv")
    code, _, said = cli(*command, "t.csv", "--label", "arm")
    assert code == 1
    assert "--strata code, or pass --independent" in said
    if command == ["compare"]:
        assert "30 against 30" in cli(*command, "t.csv", "--label", "arm", "--independent")[1]
        assert "5 against 5" in cli(*command, "t.csv", "--label", "arm", "--strata", "code")[1]


def test_only_the_values_of_a_column_decide():
    notes = ABOUT.assign(
        age=(20 + 3 * WHO).astype(str),
        mistyped=ABOUT["code"].mask(ABOUT.index == 59, "u0"),
        subject=(np.arange(60) % 6).astype(str),
        same=ABOUT["arm"].str.upper(),
        sample=ABOUT.index.astype(str),
        blank="",
    )
    assert {name for name, _ in nested_columns(notes, ABOUT["arm"])} == {"code", "age", "mistyped"}


def test_a_column_that_is_unrelated_to_the_label_is_seldom_asked_about():
    rng, asked = np.random.default_rng(1), 0
    for rows in (12, 40, 200):
        labels = pd.Series(np.where(rng.random(rows) < 0.25, "x", "y"))
        values = rng.integers(np.geomspace(2, 20 * rows, 200).astype(int), size=(rows, 200))
        asked += len(nested_columns(pd.DataFrame(values).astype(str), labels))
    assert asked <= 3


def test_a_subject_that_rarefying_removes_is_counted():
    table = TABLE.copy()
    table[WHO == 0] //= 40
    result = bayesda.Metric(1 - np.eye(8)).compare(table, ABOUT["arm"], strata=ABOUT["code"])
    assert (
        "6 samples with too few counts, and with those all the samples of 1 sub" in result.verdict
    )


def test_the_reports_test_of_depth_is_over_the_subjects(tmp_path):
    metric, page = bayesda.Metric(1 - np.eye(8)), tmp_path / "r.html"
    bayesda.report(metric, page, TABLE, ABOUT["arm"], strata=ABOUT["code"])
    found = re.search(r"totals \(p = ([^,]+), by their ranks", Path(page).read_text("utf-8"))
    medians = np.median(DEPTHS.reshape(10, 6), axis=1)
    assert found[1] == f"{stats.kruskal(medians[:5], medians[5:]).pvalue:.2g}"
