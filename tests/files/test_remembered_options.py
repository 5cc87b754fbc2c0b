"""A model and an index remember how their table was read."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import SAVED
from numpy.testing import assert_allclose

import bayesda

THEMES = ("apple pear plum cherry fruit price", "oak elm birch pine forest rating")


def write_reviews(path, first, count):
    rng = np.random.default_rng(first)
    numbers = np.arange(first, first + count)
    texts = [" ".join(rng.choice(THEMES[k % 2].split(), 12)) for k in numbers]
    columns = {"rating": numbers % 5 + 1, "price": numbers + 0.5, "body": texts}
    frame = pd.DataFrame(columns | {"topic": np.where(numbers % 2, "trees", "fruit")})
    frame.set_axis([f"r{k}" for k in numbers]).rename_axis("id").to_csv(path)


def write_lineages(path, first=0):
    """A long table, in which some bins are placed no deeper than their genus."""
    rng = np.random.default_rng(first)
    taxa = [f"k__B;f__F;g__G{k // 3}" + (f";s__S{k}" if k % 3 else "") for k in range(12)]
    lines = [(f"s{k}", x, rng.integers(1, 90)) for k in range(first, first + 12) for x in taxa]
    pd.DataFrame(lines, columns=["sample", "taxon", "count"]).to_csv(path, index=False)


@pytest.fixture
def ok(cli):
    def run(command):
        code, printed, errors = cli(*(command.split() if isinstance(command, str) else command))
        assert code == 0, errors
        return printed

    return run


def test_documents_need_their_options_once(ok):
    write_reviews("a.csv", 0, 24)
    write_reviews("b.csv", 24, 6)
    ok("fit a.csv --text body --label topic -o m")
    assert ok("search m a.csv") == ok("search m a.csv --text body")
    assert ok("compare m a.csv") == ok("compare m a.csv --text body --label topic")
    for name, flag in (("i", ""), ("told", "--text body")):
        ok(f"search m a.csv --save-index {name} {flag}")
        ok(f"search {name} --add b.csv {flag}")
    assert ok("search i b.csv") == ok("search told b.csv --text body")


def test_each_sample_finds_itself_in_an_index_of_genera(ok):
    write_lineages("t.csv")
    ok("fit t.csv --rank genus -o m")
    ok("search m t.csv --save-index i")
    found = pd.read_csv(io.StringIO(ok("search i t.csv -k 1")), sep="\t")
    assert list(found["query"]) == list(found["neighbour"])
    assert_allclose(found["distance"], 0, atol=1e-12)


def test_a_table_that_was_read_in_python_passes_its_record_on(ok):
    write_lineages("t.csv")
    table = bayesda.read_table("t.csv", rank="genus")
    fit = bayesda.fit(table)
    fit.metric.save("m")
    bayesda.Metric(fit.to_frame("ground_cost")).index(table).save("i")
    assert ok("distances m t.csv") == ok("distances m t.csv --rank genus")
    assert ok("search i t.csv") == ok("search i t.csv --rank genus")


@pytest.mark.parametrize(
    ("flags", "write"),
    [
        ("--sep : --id key", lambda x: x.rename_axis("key").to_csv("t.csv", sep=":")),
        ("--encoding cp1252", lambda x: x.add_suffix("é").to_csv("t.csv", encoding="cp1252")),
        ("--decimal ,", lambda x: (x + 1).map("{},250".format).to_csv("t.csv")),
        ("--transpose", lambda x: x.T.to_csv("t.csv")),
        ("--blank-as-zero", lambda x: x.replace(0, np.nan).to_csv("t.csv")),
        ("--below-detection", lambda x: x.astype(str).replace("0", "<1").to_csv("t.csv")),
        ("--drop junk", lambda x: x.assign(junk=-1).to_csv("t.csv")),
        ("--columns a:e", lambda x: x.assign(junk=-1).to_csv("t.csv")),
        ("--min-prevalence 3", lambda x: x.assign(rare=np.eye(20, dtype=int)[0]).to_csv("t.csv")),
        ("--label dose", lambda x: x.assign(dose=[1, 2] * 10).to_csv("t.csv")),
    ],
)
def test_an_index_reads_a_file_as_its_model_did(ok, flags, write):
    counts = np.random.default_rng(0).poisson(3, (20, 5))
    write(pd.DataFrame(counts, pd.Index([f"x{k}" for k in range(20)], name="id"), list("abcde")))
    ok(f"fit t.csv {flags} -o m")
    ok("search m t.csv --save-index i")
    assert ok("embed m t.csv") == ok(f"embed m t.csv {flags}")
    assert ok("search i t.csv -k 3") == ok("search m t.csv --queries t.csv -k 3")


def test_the_choice_of_samples_is_not_inherited(ok, words):
    table = words[:20].set_axis([f"s{k}" for k in range(20)]).assign(site=["gut", "skin"] * 10)
    table.rename_axis("id").to_csv("t.csv")
    ok("fit t.csv --where site=gut --drop s0 --drop-samples s2 --min-total 2 -o m")
    assert bayesda.load("m").n_samples == 8
    assert len(ok("embed m t.csv").splitlines()) == 1 + 20


def test_a_record_that_does_not_fit_stops_the_command_and_a_flag_overrides_it(cli, ok):
    write_reviews("a.csv", 0, 24)
    ok("fit a.csv --text body -o m")
    pd.read_csv("a.csv").rename(columns={"body": "words"}).to_csv("b.csv", index=False)
    code, _, errors = cli("search", "m", "b.csv")
    assert code == 1
    assert "It was read as the model's table was, with --text body" in errors
    assert ok("search m b.csv --text words") == ok("search m a.csv")
    bayesda.read_table("a.csv", text="body").sparse.to_dense().to_csv("counts.csv")
    assert ok(["search", "m", "counts.csv", "--text", ""]) == ok("search m a.csv")


def test_an_index_of_another_cohort_remembers_that_it_is_one(cli, ok, words):
    bayesda.fit(words).save("m")
    other = words.iloc[:12, 1:].set_axis([f"s{k}" for k in range(12)]) + 1
    other[:8].to_csv("a.csv")
    other[8:].to_csv("b.csv")
    ok("search m a.csv --absent-as-zero --save-index i")
    assert cli("search", "i", "--add", "b.csv", "--no-absent-as-zero")[0] == 1
    ok("search i --add b.csv")
    assert len(bayesda.load_index("i")) == 12


@pytest.mark.parametrize(
    ("name", "write", "flags"),
    [
        ("version-3-genera.index", write_lineages, "--rank genus"),
        ("version-3-reviews.model", lambda path: write_reviews(path, 0, 24), "--text body"),
    ],
)
def test_with_a_file_that_has_no_record_a_misread_table_is_refused(cli, name, write, flags):
    write("t.csv")
    code, _, errors = cli("search", SAVED / name, "t.csv")
    assert code == 1
    assert "t.csv matches few of the model's" in errors
    assert cli("search", SAVED / name, "t.csv", *flags.split())[0] == 0


def test_the_options_that_an_older_model_kept_still_apply(ok):
    write_lineages("t.csv")
    bayesda.load(SAVED / "version-3-genera.model").save("again")
    expected = ok(["embed", SAVED / "version-3-genera.model", "t.csv", "--rank", "genus"])
    assert ok(["embed", SAVED / "version-3-genera.model", "t.csv"]) == expected
    assert ok("embed again t.csv") == expected


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_the_estimator_treats_documents_as_fit_does(cli):
    write_reviews("a.csv", 0, 24)
    write_reviews("b.csv", 24, 1)
    table, later = (bayesda.read_table(name, text="body") for name in ("a.csv", "b.csv"))
    fit, estimator = bayesda.fit(table), bayesda.DirichletAggregation().fit(table)
    assert (estimator.model_.method, estimator.model_.metric.scale) == ("coordinates", "tf-idf")
    assert_allclose(estimator.transform(later), fit.distances(later, table))
