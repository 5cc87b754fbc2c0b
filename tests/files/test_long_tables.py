"""Tables with a line for each sample and bin, and formats that list a matrix's cells."""

import gzip
import io
import re
import shlex
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesda
from bayesda._files import columns, delimited_text

WIDE = pd.DataFrame(
    [[4, 0, 7], [2, 9, 0], [0, 5, 6], [1, 8, 3]], ["01", "02", "03", "NA"], list("xyz")
)
LINES = WIDE.rename_axis("s").reset_index().melt("s", var_name="b", value_name="v").query("v > 0")
LINES = LINES.sample(frac=1, random_state=0).reset_index(drop=True)
MELTED = LINES.set_axis(["Sample", "OTU", "Abundance"], axis=1).assign(
    site=LINES.s.map({"01": "bog", "02": "bog", "03": "hill", "NA": "hill"}),
    total_reads=LINES.s.map(WIDE.sum(axis=1)),
    Kingdom="Bacteria",
    Genus=LINES.b.map({"x": "Una", "y": "Dua", "z": "Dua"}),
)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(frame, index=False, sep=",", **options):
    frame.to_csv("t.csv", index=index, sep=sep)
    return bayesda.read_table("t.csv", **options)


def assert_is_wide(table, expected=WIDE):
    assert table.sparse.to_dense().to_dict() == expected.to_dict()


def advised(error):
    """The columns that a message suggests."""
    return shlex.split(re.search(r"--long (.*?)\)[.;]", str(error.value))[1])[0]


@pytest.mark.parametrize(
    "names",
    [
        "sample,taxon,count",
        "document,term,n",
        "id,variable,value",
        "site,species,cover",
        "Sample_ID,name,Relative abundance (%)",
        "SAMPLE,thing,READS",
    ],
)
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 0, 2]])
def test_a_clear_one_is_recognised(names, order):
    table = read(LINES.set_axis(names.split(","), axis=1).iloc[:, order])
    assert_is_wide(table)
    assert list(table.index) == list(WIDE.index)
    assert "long table" in table.attrs["account"][0]


@pytest.mark.parametrize(("index", "sep"), [(True, ","), (False, ";"), (True, "\t")])
def test_its_other_columns_describe_samples_or_bins(index, sep):
    assert_is_wide(read(MELTED, index, sep))
    assert bayesda.read_labels("t.csv", "site").tolist() == ["bog", "bog", "hill", "hill"]
    table = read(MELTED, index, sep, rank="genus", where="site=bog")
    assert table.to_numpy().tolist() == [[4, 7], [2, 9]]


def test_numbers_as_keys_and_other_formats():
    pytest.importorskip("openpyxl"), pytest.importorskip("pyarrow")
    rows, bins = WIDE.to_numpy().nonzero()
    lines = pd.DataFrame(
        {"doc_id": rows * 5, "word_id": bins * 5, "tf": WIDE.to_numpy()[rows, bins]}
    )
    lines.to_parquet("t.parquet"), lines.to_excel("t.xlsx"), lines.to_csv("t.csv.gz", index=False)
    for name in ("t.parquet", "t.xlsx", "t.csv.gz"):
        table = bayesda.read_table(name)
        assert (table.to_numpy().tolist(), list(table)) == (
            WIDE.to_numpy().tolist(),
            ["0", "5", "10"],
        )


@pytest.mark.parametrize(
    "lines",
    [
        LINES.set_axis(["Var1", "Var2", "Freq"], axis=1),
        LINES.set_axis(["pond", "OTU", "seen"], axis=1),
        LINES.set_axis(["pond", "OTU", "count"], axis=1).assign(site=MELTED.site),
        LINES.set_axis(["my pond", "critter", "seen"], axis=1),
        LINES.set_axis(["sample", "taxon", "reads"], axis=1).assign(fraction=LINES.v / 45),
    ],
)
def test_otherwise_it_asks_and_the_advice_is_right(lines):
    with pytest.raises(ValueError, match="seems to be a long table") as error:
        read(lines)
    assert_is_wide(read(lines, long=advised(error)))
    lines = lines.replace("NA", "4")
    assert len(read(lines, long=False, repeats="number", columns=[lines.columns[2]])) == len(lines)


def test_one_name_is_enough_beside_words():
    named = LINES.assign(s="pond " + LINES.s).set_axis(["pond", "OTU", "seen"], axis=1)
    assert_is_wide(read(named), WIDE.add_prefix("pond ", axis=0))


def test_one_with_no_header():
    LINES.to_csv("t.csv", header=False, index=False)
    with pytest.raises(ValueError, match="--no-header"):
        bayesda.read_table("t.csv")
    with pytest.raises(ValueError, match="long table") as error:
        bayesda.read_table("t.csv", header=False)
    assert_is_wide(bayesda.read_table("t.csv", header=False, long=advised(error)))
    rows, bins = WIDE.to_numpy().nonzero()
    np.savetxt("t.txt", np.c_[np.minimum(rows, 3), bins, WIDE.to_numpy()[rows, bins]], "%d")
    with pytest.raises(ValueError, match="--long 0,1,2"):
        bayesda.read_table("t.txt", header=False)


def test_repeated_lines_are_refused_with_three_ways_on():
    once = LINES.set_axis(["site", "taxon", "count"], axis=1)
    twice = pd.concat([once.assign(visit="May"), once.assign(visit="June")])
    with pytest.raises(ValueError, match=r"more than one line for sample '..', bin '.'") as error:
        read(twice)
    assert_is_wide(read(twice, repeats="sum"), 2 * WIDE)
    assert_is_wide(read(twice, where="visit=May"))
    apart = pd.concat([WIDE.rename(lambda x, y=y: f"{x} {y}") for y in ("May", "June")])
    assert_is_wide(read(twice, long=advised(error)), apart)


@pytest.mark.parametrize("sep", ["\t", ";"])
def test_decimal_commas(sep):
    lines = LINES.assign(v=LINES.v / 4).set_axis(["sample", "taxon", "value"], axis=1)
    lines.to_csv("t.csv", sep=sep, decimal=",", index=False)
    assert_is_wide(bayesda.read_table("t.csv"), WIDE / 4)


def test_a_total_line_and_a_stray_spelling():
    lines = LINES.set_axis(["sample", "taxon", "count"], axis=1)
    lines.loc[99] = ["Total", "", 45]
    with pytest.raises(ValueError, match=r"'Total', '', '45' names no bin.*--drop"):
        read(lines)
    assert_is_wide(read(lines, drop="Total"))
    lines.loc[0, "taxon"] = lines.loc[0, "taxon"].upper()
    with pytest.raises(ValueError, match="several spellings"):
        read(lines, drop="Total")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_large_file_is_read_as_a_small_one_is(name, monkeypatch):
    monkeypatch.setattr(delimited_text, "_LARGE", 0)
    monkeypatch.setattr(columns, "_MANY_LINES", 0)
    content = ("\ufeffA survey\n\n" + MELTED.to_csv()).encode()
    write = Path(name).write_bytes
    pack = gzip.compress if name.endswith("gz") else bytes
    write(pack(content))
    assert_is_wide(bayesda.read_table(name))
    assert bayesda.read_labels(name, "site").tolist() == ["bog", "bog", "hill", "hill"]
    write(pack(content + b"9" + b",1" * 9))
    with pytest.raises(ValueError, match="line 13 has 10 cells"):
        bayesda.read_table(name)


def test_a_bad_amount_is_named_and_each_way_on_works():
    lines = LINES.set_axis(["sample", "element", "value"], axis=1).astype(str)
    at = (LINES.s == "02") & (LINES.b == "y")
    for cell, options, value in [
        ("", {"blank_as_zero": True}, 0),
        ("ND", {"below_detection": True}, 2.5),
    ]:
        lines.loc[at, "value"] = cell
        with pytest.raises(ValueError, match=f"sample '02', bin 'y'.*{next(iter(options))}="):
            read(lines)
        assert_is_wide(read(lines, **options), WIDE.astype(float).replace(9, value))
        assert_is_wide(read(lines, drop="y"), WIDE.drop(columns="y"))
        assert_is_wide(read(lines, drop="02"), WIDE.drop("02"))


@pytest.mark.parametrize(
    "header",
    ["id,site,species,N,P,K", "plot,site,type,weight,value,other", "id,group,class,a,b,c"],
)
def test_a_wide_table_with_two_factors_stays_wide(header):
    rows = [[k + 1, "pq"[k % 2], "rstu"[k // 2], k, k * k, 9 - k] for k in range(8)]
    assert read(pd.DataFrame(rows, columns=header.split(","))).shape == (8, 3)


def test_a_wide_table_of_words_stays_wide():
    words = [*"abcdefghijkl", "document", "word", "count"]
    table = pd.DataFrame(np.random.default_rng(0).poisson(2, (30, 15)), columns=words)
    assert_array_equal(read(table), table)


def test_metadata_is_not_taken_for_one():
    Path("m.csv").write_text("SampleID,subject,type,reads\na,u,gut,5\nb,u,skin,6\nc,v,gut,7\n")
    assert bayesda.read_labels("m.csv", "type").to_dict() == {"a": "gut", "b": "skin", "c": "gut"}


def test_mothurs_tidy_file_has_levels():
    lines = LINES.set_axis(["Group", "OTU", "Abundance"], axis=1)
    both = pd.concat([lines.assign(label=x) for x in ("0.03", "0.05")]).iloc[:, [3, 0, 1, 2]]
    with pytest.raises(ValueError, match="--rank"):
        read(both, sep="\t")
    assert_is_wide(read(both, sep="\t", rank="0.05"))


def test_it_stays_sparse():
    rng = np.random.default_rng(0)
    lines = pd.DataFrame({"sample": np.arange(20_000) // 2, "gene": rng.permutation(20_000) // 4})
    lines.drop_duplicates().assign(count=1).to_csv("t.csv", index=False)
    tracemalloc.start()
    table = bayesda.read_table("t.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.size


def test_a_model_counts_an_unlisted_bin_as_zero(cli, model, words):
    model.save("m")
    rows = words[:2]
    lines = rows.reset_index().melt("id", var_name="word", value_name="n").query("n > 0")
    assert lines["word"].nunique() < 20
    lines.to_csv("t.csv", index=False)
    assert cli("distances", "m", "t.csv", "--long", "id,word,n", "-o", "d.npy")[0] == 0
    assert_allclose(np.load("d.npy"), model.distances(rows))


CELLS = "1 1 4\n1 3 7\n2 1 2\n2 2 9\n3 2 5\n3 3 6\n4 1 1\n4 2 8\n4 3 3\n"
LISTINGS = {
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n% by hand\n4 3 9   \n" + CELLS,
    "UCI": "4\n3\n9\n" + CELLS,
    "svmlight": "# by hand\n-1 1:4 3:7\n+1 1:2 2:9 # two\n1,2 2:5 3:6\n1 1:1 2:8 3:3.0\n",
    "LDA-C": "2 2:7 0:4\n2 0:2 1:9\n2 1:5 2:6\n3 1:8 2:3 0:1\n",
    "compressed mothur": "#Compressed Format: groupIndex,abundance.\n#1,p\t2,q\t3,r\t4,s\n"
    "Representative_Sequence\ttotal\tp\tq\tr\ts\n"
    "x\t7\t1,4\t2,2\t4,1\ny\t22\t2,9\t3,5\t4,8\nz\t16\t1,7\t3,6\t4,3\n",
}


@pytest.mark.parametrize("name", LISTINGS)
def test_listings_are_known_by_their_content(name, monkeypatch):
    content = LISTINGS[name].encode()
    Path("t.txt").write_bytes(content.replace(b"\n", b"\r\n"))
    Path("t.gz").write_bytes(gzip.compress(content))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in ("t.txt", "t.gz", "-"):
        table = bayesda.read_table(path)
        assert_array_equal(table, WIDE)
        assert name in table.attrs["account"][0]


@pytest.mark.parametrize("name", ["Matrix Market", "UCI", "compressed mothur"])
def test_a_listing_that_is_cut_short_is_refused(name):
    Path("t.txt").write_text(LISTINGS[name].rstrip()[:-5].strip() + "\n")
    with pytest.raises(ValueError, match=r"not a whole|damaged"):
        bayesda.read_table("t.txt")


def test_labels_and_a_vocabulary():
    Path("t.svm").write_text(LISTINGS["svmlight"])
    assert bayesda.read_labels("t.svm", "label").tolist() == ["-1", "1", "1|2", "1"]
    Path("docword.t.txt").write_text(LISTINGS["UCI"])
    Path("vocab.t.txt").write_text("oil\nnull\ngas\n")
    assert list(bayesda.read_table("docword.t.txt")) == ["oil", "null", "gas"]
    Path("t.svm").write_text("1 2000000000:1\n")
    with pytest.raises(ValueError, match="past the limit"):
        bayesda.read_table("t.svm")
