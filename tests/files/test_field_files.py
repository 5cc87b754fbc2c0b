"""Small files in the layouts of the field's tools, and the options that they need."""

import gzip
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import bayesda

AMOUNTS = [[4, 1, 7], [2, 9, 3]]
BARS = "k__A 5 11;k__A|p__x 4 2;k__A|p__y 1 9;k__B 7 3;k__B|p__z 7 3"
#: Spaces stand for tabs, semicolons for line ends, and ~ for a space.
LAYOUTS = {
    "mothur shared": "label Group numOtus x y z;0.02 p 3 4 1 7;0.02 q 3 2 9 3",
    "mothur count": "Representative_Sequence total p q;x 6 4 2;y 10 1 9;z 10 7 3",
    "MetaPhlAn": "#mpa_v31;clade_name NCBI_tax_id p q;" + re.sub(r"(__\w) ", r"\1 8 ", BARS),
    "lineages": "ID p q;#SampleID Metaphlan2_Analysis Metaphlan2_Analysis;" + BARS,
    "Kraken table": "#Classification p q;" + BARS,
    "Kraken reports": "#Number~of~Samples:~2;#p one.txt;#q two.txt;"
    "#perc tot_all tot_lvl p_all p_lvl q_all q_lvl lvl_type taxid name;100 26 0 12 0 14 0 G 1 ~g;"
    "23 6 6 4 4 2 2 S 2 ~~x;38 10 10 1 1 9 9 S 3 ~~y;38 10 9 7 6 3 3 S 4 ~~z;4 1 1 1 1 0 0 S1 5 ~v",
    "Bracken": "name taxonomy_id taxonomy_lvl p_num p_frac q_num q_frac;"
    "x 1 S 4 .3 2 .1;y 2 S 1 .1 9 .6;z 3 S 7 .6 3 .2",
    "HUMAnN": "#~Gene~Family p_Abundance-RPKs q_Abundance-RPKs;"
    "x 4 2;x|g__a.s__b 3 2;x|unclassified 1 0;y 1 9;z 7 3;z|unclassified 7 3",
    "QIIME or BIOM": "feature-id p q Taxon Confidence;x 4 2 k__A 0.9;y 1 9 k__B 0.8;z 7 3 k__C 1",
    "QIIME 2 metadata": "id x y z;#q2:types numeric numeric numeric;p 4 1 7;#~later;q 2 9 3",
    "SigProfiler": "MutationType p q;x 4 2;y 1 9;z 7 3",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(text, **options):
        Path("t.txt").write_text(text.translate(str.maketrans(" ;~^", "\t\n ;")) + "\n")
        return bayesda.read_table("t.txt", **options)

    return write_and_read


@pytest.mark.parametrize("name", LAYOUTS)
def test_known_layouts(read, name):
    table = read(LAYOUTS[name])
    assert (list(table.index), [x[-1] for x in table]) == (["p", "q"], ["x", "y", "z"])
    assert_array_equal(table, AMOUNTS)
    if name == "lineages":  # no tool's layout, so it is turned on the evidence of its names
        assert "rows as the bins" in table.attrs["account"][1]
    else:
        assert name in table.attrs["account"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#mpa;#clade_name NCBI_tax_id relative_abundance;k__A 2 100", "merge_metaphlan_tables"),
        ("~9.50 19 19 U 0 unclassified;90.50 181 1 R 1 root", "one sample's Kraken report"),
        ("taxlevel rankID taxon daughterlevels total p;0 0 Root 1 5 5", "taxonomy summary"),
        ("label Group numOtus x y;unique p 2 4 1;0.02 p 1 5", "'unique', '0.02'; pick one"),
        ("d1 news 0.25 0.75;d2 sport 0.5 0.5;d3 news 0.1 0.9", "first row holds numbers"),
        ("id x y;p <0.1 1;q 3 2", "sample 'p', column 'x' .* --below-detection"),
        ("id x y;p b.d.l. 1;q b.d.l. 2;r 1 2", "sample 'p', column 'x' .* --below-detection"),
        ("id x y;p 1 1;p 3 2", "--repeats"),
    ],
)
def test_refusals_name_the_way_on(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_mallet(read):
    dense = read("0 a.txt 0.5 0.25 0.25;1 b.txt 0.125 0.875 0.0")
    pairs = read(
        "#doc~source~topic~proportion~...;0~a.txt~0~0.5~2~0.25~1~0.25~;1~b.txt~1~.875~0~.125"
    )
    assert dense.equals(pairs)
    assert (list(dense.index), dense.iat[0, 0]) == (["a.txt", "b.txt"], 0.5)


def test_a_level_is_picked(read):
    two = "label Group numOtus x y;0.01 p 2 4 1;label Group numOtus w;0.02 p 1 5"
    assert read(two, rank="0.02").to_dict() == {"w": {"p": 5}}
    assert read(LAYOUTS["MetaPhlAn"], rank="Kingdom").to_numpy().tolist() == [[5, 7], [11, 3]]
    assert read(LAYOUTS["HUMAnN"], rank="stratified").sum(axis=1).tolist() == [12, 14]
    assert_array_equal(read("#OTU~ID p q;" + BARS.replace("|", "^")), AMOUNTS)
    with pytest.raises(ValueError, match="no rank 'genus', only 'kingdom', 'phylum'"):
        read(LAYOUTS["MetaPhlAn"], rank="genus")


@pytest.mark.parametrize(
    "text",
    [
        "#OTU~ID p q;k__A 4 2;k__A^p__x^c__u 1 9;k__A^p__x 7 3",
        "#OTU~ID p q taxonomy;1 4 2 k__A^~p__;2 1 9 k__A^~p__x^~c__u;3 7 3 k__A^~p__x",
        "OTU~ID p q Taxonomy;1 4 2 A(100)^;2 1 9 A(100)^x(98)^u(80)^;3 7 3 A(99)^x(100)^v(71)^",
        "ASV~ID p q Kingdom Phylum;1 4 2 A NA;2 1 9 A x;3 7 3 A x",
    ],
)
def test_a_taxonomy_is_collapsed(read, text):
    assert_array_equal(read(text), AMOUNTS)
    assert_array_equal(read(text, rank="phylum"), [[4, 8], [2, 12]])


@pytest.mark.parametrize("turned", [False, True])
def test_samples_and_bins_are_left_out_before_any_check(read, turned):
    rows = [
        x.split()
        for x in ("id x y bad z bad", "p 4 1 -1 7 1", "c ? 1 1 1 1", "c 1 1 1 1 1", "q 2 9 1 3 1")
    ]
    text = ";".join(map(" ".join, zip(*rows, strict=True) if turned else rows))
    assert_array_equal(read(text, transpose=turned, drop="bad,c"), AMOUNTS)


@pytest.mark.parametrize("turned", [False, True])
def test_units_and_limits(read, turned):
    rows = [
        x.split()
        for x in ("id x y z", "unit wt% ppm mg/kg", "LOD 8 0.5 0.5", "p ND <2 7", "q 2 9 3")
    ]
    text = ";".join(map(" ".join, zip(*rows, strict=True) if turned else rows))
    with pytest.raises(ValueError, match="'x' may not be a bin, since most bins are in ppm"):
        read(text, transpose=turned, below_detection=True)
    assert_array_equal(read(text, transpose=turned, below_detection=True, keep="x"), AMOUNTS)


def test_a_word_is_half_the_least_limit_or_amount(read):
    table = read("id x y;p n.d. 6;q <4 8;r 10 LOD;s N.S. N.S.", below_detection=True)
    assert_array_equal(table, [[2, 6], [2, 8], [10, 3], [0, 0]])


def test_coordinates_are_noticed_on_either_axis(read):
    with pytest.raises(ValueError, match=r"'Easting', 'Depth .m.' may not be bins"):
        read("id Easting Depth~(m) x;p 500000 3 1;q 510000 5 2")
    with pytest.raises(ValueError, match="'Length' may not be a sample"):
        read("gene Length p q;x 900 4 2;y 1200 1 9", transpose=True)


def test_names(read):
    text = "id 16:0 18:1(n-9) 20:0;p 4 1 7;q 2 9 3"
    assert list(read(text, columns="16:0:18:1(n-9)")) == ["16:0", "18:1(n-9)"]
    assert_array_equal(read("#~Site x y z;p 4 1 7;q 2 9 3"), AMOUNTS)
    assert list(read("A B p q;u v 4 2;u w 1 9", transpose=True)) == ["u v", "u w"]
    text = "x x z;p 4 1 7;p 2 9 3"
    assert read(text, repeats="sum").to_dict() == {"x": {"p": 16}, "z": {"p": 10}}
    assert list(read(text, repeats="number")) == ["x.1", "x.2", "z"]
    assert bayesda.read_labels("t.txt", "label", repeats="label").to_dict() == {
        "p.1": "p",
        "p.2": "p",
    }


def test_filters_say_what_they_dropped(read):
    Path("about.csv").write_text("id,site\nr,b\nq,a\np,a\nblank,A\n")
    text = "id x y rare z;p 4 1 0 7;blank 0 0 0 0;q 2 9 6 3;r 1 1 1 1"
    table = read(text, metadata="about.csv", where="site=a", min_total=1, min_prevalence=0.6)
    assert_array_equal(table, AMOUNTS)
    said = " ".join(table.attrs["account"])
    assert all(part in said for part in ("site=a: 'r'", "under 1: 'blank'", "15.0% of the mean"))


def test_a_model_remembers_its_rank_and_its_filter(cli, words):
    lineages = [f"k__A; p__{k % 5}; c__{name}" for k, name in enumerate(words)] + ["k__B"]
    table = words.assign(rare=np.arange(300) == 0).set_axis(lineages, axis=1).astype(int)
    table.T.rename_axis("#OTU ID").to_csv("t.tsv", sep="\t")
    cli("fit", "t.tsv", "--rank", "phylum", "--min-prevalence", 2, "-o", "m")
    assert cli("distances", "m", "t.tsv", "-o", "d.npy")[0] == 0
    collapsed = words.T.groupby(np.arange(20) % 5).sum().T.to_numpy()
    assert_allclose(np.load("d.npy"), bayesda.fit(collapsed).distances(collapsed), atol=1e-12)


def test_another_cohort(cli, model, words):
    cohort = (words[:9] + 1).drop(columns="bank")
    expected = model.distances(cohort.assign(bank=0))
    cohort = cohort.assign(new=cohort.sum(axis=1) / 3)
    with pytest.warns(bayesda.BayesdaWarning, match="1 of the model's 20 .* 25.0% of the mean"):
        assert_allclose(model.distances(model.align(cohort)), expected)
    model.save("m")
    cohort.to_csv("t.csv")
    assert "--absent-as-zero" in cli("distances", "m", "t.csv")[2]
    assert "25.0%" in cli("distances", "m", "t.csv", "--absent-as-zero", "-o", "d.npy")[2]
    assert_allclose(np.load("d.npy"), expected)


def test_biom_packed_swapped_and_in_an_artifact(read):
    taxa = [{"taxonomy": ["k__A", x]} for x in ("p__u", "p__v", "p__v")]
    table = pytest.importorskip("biom").Table(np.transpose(AMOUNTS), list("xyz"), list("pq"), taxa)
    with h5py.File("t.biom", "w") as file:
        table.to_hdf5(file, "a test")
    Path("t.biom.gz").write_bytes(gzip.compress(table.to_json("a test").encode()))
    for name, inside in (("t.zip", "t.biom"), ("t.qza", "1234/data/feature-table.biom")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.write("t.biom", inside)
    for name in ("t.biom", "t.biom.gz", "t.zip", "t.qza"):
        assert_array_equal(bayesda.read_table(name), AMOUNTS)
        assert_array_equal(bayesda.read_table(name, transpose=True).T, AMOUNTS)
        assert_array_equal(bayesda.read_table(name, rank="phylum"), [[4, 8], [2, 12]])
    with zipfile.ZipFile("tree.qza", "w") as archive:
        archive.writestr("1234/metadata.yaml", "type: Phylogeny[Rooted]\n")
    with pytest.raises(ValueError, match=r"Phylogeny\[Rooted\]"):
        bayesda.read_table("tree.qza")


def test_10x_as_text_and_in_both_hdf5_versions(read):
    values, ids, symbols = sparse.csr_array(AMOUNTS), ["e1", "e2", "e3"], ["x", "y", "y"]
    io.mmwrite("run_matrix.mtx", values.T)
    Path("run_barcodes.tsv").write_text("p\nq\n")
    Path("run_genes.tsv").write_text("e1\tx\ne2\ty\ne3\ty\n")
    common = {"barcodes": ["p", "q"], "shape": [3, 2], "data": values.data}
    common |= {"indices": values.indices, "indptr": values.indptr}
    old, new = {"genes": ids, "gene_names": symbols}, {"features/id": ids, "features/name": symbols}
    for group, names in (("hg19", old), ("matrix", new)):
        with h5py.File(f"{group}.h5", "w") as file:
            file.update({f"{group}/{key}": x for key, x in (common | names).items()})
    expected = pd.DataFrame(AMOUNTS, ["p", "q"], ["x", "y (e2)", "y (e3)"]).to_dict()
    for name in ("run_matrix.mtx", ".", "hg19.h5", "matrix.h5"):
        assert bayesda.read_table(name).to_dict() == expected


def test_a_workbook_of_notes_and_a_numbered_parquet(read):
    pytest.importorskip("openpyxl"), pytest.importorskip("pyarrow")
    table = pd.DataFrame(AMOUNTS, pd.RangeIndex(1, 3, name="sample"), list("xyz"))
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["Collected in", 2021]}).to_excel(
            book, sheet_name="notes", index=False
        )
        table.to_excel(book, sheet_name="data")
    with pytest.raises(ValueError, match="'notes', 'data'"):
        bayesda.read_table("t.xlsx")
    table.to_parquet("t.parquet")
    assert list(bayesda.read_table("t.parquet").index) == ["1", "2"]
