import io
import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesda


@pytest.fixture
def files(words, themes, model, tmp_path):
    words.assign(theme=themes).to_csv(tmp_path / "words.tsv.gz", sep="\t")
    model.save(tmp_path / "model")


def test_demo(cli):
    code, out, _ = cli("demo")
    learned, l1 = map(float, re.findall(r"(?:distance|L1) +(0\.\d+)", out))
    assert (code, "synthetic" in out) == (0, True)
    assert learned > l1 + 0.05


def test_fit_then_distances(cli, files, model, words):
    code, _, err = cli("fit", "words.tsv.gz", "--label", "theme", "--method", "em", "-o", "new")
    assert code == 0
    assert "300 samples × 20 bins of counts" in err
    assert_allclose(bayesda.load("new").affinity, model.affinity)
    out = cli("distances", "new", "words.tsv.gz")[1]
    assert cli("distances", "new", "words.tsv.gz", "-o", "d.csv.gz")[:2] == (0, "")
    for matrix in (
        pd.read_table(io.StringIO(out), index_col=0),
        pd.read_csv("d.csv.gz", index_col=0),
    ):
        assert list(matrix.index) == list(matrix.columns) == list(words.index)
        assert_allclose(matrix, model.distances(words))


def test_fit_options_reach_the_model(cli, words):
    words.assign(w=2.0).to_csv("t.csv")
    flags = "--method em --weights w --prior none --resolution 9 --no-closure --max-iter 1"
    _, _, err = cli("fit", "t.csv", "-o", "m", *flags.split())
    expected = {"weighted": True, "prior": None, "resolution": 9, "closure": False}
    assert expected.items() <= bayesda.load("m").options.items()
    assert "warning: the fit did not converge" in err


def test_names_stay_text_in_a_spreadsheet(cli, files, words):
    words[:2].set_axis(["=1+1", "-7"]).to_csv("t.csv")
    assert cli("distances", "model", "t.csv")[1].splitlines()[0] == "\t'=1+1\t-7"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv -o m", "missing.csv: No such file"),
        ("fit words.tsv.gz", "--output"),
        ("fit words.tsv.gz -o nowhere/m", "no folder"),
        ("fit words.tsv.gz -o words.tsv.gz", "also an input"),
        ("fit words.tsv.gz -o m --label kind", "no column 'kind'"),
        ("fit words.tsv.gz -o m --method magic", "method must be"),
        ("fit words.tsv.gz -o m --prior weak", "MEDIAN,SPREAD"),
        ("fit model -o m", "not utf-8 text"),
        ("distances words.tsv.gz model", "not a bayesda model"),
        ("distances model words.tsv.gz --drop bank", "lacks the bins 'bank'"),
        ("nonsense", "nonsense"),
    ],
)
def test_a_mistake_gives_one_line(cli, files, command, message):
    code, out, err = cli(*command.split())
    (line,) = [line for line in err.splitlines() if not line.startswith("Read ")]
    assert (code > 0, out) == (True, "")
    assert line.startswith("error: ")
    assert message in line
