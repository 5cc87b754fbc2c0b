"""``--taxonomy``, and a whole study under a tree."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import random_tree
from pandas.testing import assert_frame_equal

import bayesda

BINS = 24
IDS = ["".join(np.random.default_rng(k).choice(list("ACGT"), 60)) for k in range(BINS)]
LINEAGES = [
    f"k__Bacteria; p__P{k % 2}; c__C; o__O; f__F; g__Genus{k % 8}; s__" for k in range(BINS)
]
STUDY = "--taxonomy", "taxonomy.tsv", "--labels", "about.csv", "--label", "group"
GROUPS = pd.Series(["control", "case"] * 20, [f"s{k}" for k in range(40)], name="group")


def counts(rng, fold, depths=2000):
    """In the cases, the three bins of Genus1 are so many times as abundant."""
    amounts = rng.lognormal(0, 0.5, (40, BINS))
    amounts[1::2, 1::8] *= fold
    drawn = rng.multinomial(depths, amounts / amounts.sum(axis=1, keepdims=True))
    return pd.DataFrame(drawn, GROUPS.index.rename("id"), IDS)


def newick():
    """A tree that lacks the last bin, and has two tips that no table has."""
    names = [*IDS[:-1], "other1", "other2"]
    text = random_tree(np.random.default_rng(0), len(names))[0]
    return re.sub(r"t(\d+)", lambda found: names[int(found[1])], text)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = counts(np.random.default_rng(0), 6)
    table.to_csv("table.csv")
    GROUPS.rename_axis("id").to_csv("about.csv")
    about = pd.DataFrame({"Feature ID": IDS, "Taxon": LINEAGES, "Confidence": 0.9})
    about.to_csv("taxonomy.tsv", sep="\t", index=False)
    Path("tree.nwk").write_text(newick())
    return table


def test_a_taxonomy_as_programs_write_it(study):
    about = pd.read_csv("taxonomy.tsv", sep="\t")
    about.iloc[::-1, ::-1].to_csv("reversed.csv.gz", index=False)
    about.iloc[:, :2].to_csv("headless.txt", sep="\t", index=False, header=False)
    mothur = about.set_axis(["OTU", "Taxonomy", "Size"], axis=1)[["OTU", "Size", "Taxonomy"]]
    mothur.to_csv("mothur.taxonomy", sep="\t", index=False)
    ranks = about["Taxon"].str.replace(r"\w__", "", regex=True).str.split("; ", expand=True)
    ranks.columns = ["Kingdom", "Phylum", "Class", "Order", "Family", "Genus", "Species"]
    ranks.set_axis(IDS).replace("", None).to_csv("dada2.csv", na_rep="NA")
    ranks.set_axis(IDS).to_csv("write-table.txt", sep="\t", index_label=False)
    with zipfile.ZipFile("taxonomy.qza", "w") as archive:
        archive.write("taxonomy.tsv", "uuid/data/taxonomy.tsv")
    expected = study.T.groupby([x.removesuffix("; s__") for x in LINEAGES], sort=False).sum().T
    others = "reversed.csv.gz", "headless.txt", "mothur.taxonomy", "dada2.csv", "taxonomy.qza"
    for name in ("taxonomy.tsv", "write-table.txt", *others):
        found = bayesda.read_table("table.csv", taxonomy=name, rank="genus")
        assert_frame_equal(found, expected, check_dtype=False, obj=name)


def test_a_taxonomy_that_does_not_fit(study):
    about = pd.read_csv("taxonomy.tsv", sep="\t")
    about[2:].to_csv("most.csv", index=False)
    table = bayesda.read_table("table.csv", taxonomy="most.csv", rank="genus")
    assert_array_equal(table["Unassigned"], study.iloc[:, :2].sum(axis=1))
    assert "lacks 2 of the 24" in table.attrs["account"][0]
    faults = {
        "none of its bins": about.assign(**{"Feature ID": range(BINS)}),
        "two different lineages": pd.concat([about, about[:1].assign(Taxon="k__Archaea")]),
        "needs one called Taxon": about.drop(columns="Taxon"),
    }
    for message, frame in faults.items():
        frame.to_csv("bad.csv", index=False)
        with pytest.raises(ValueError, match=message):
            bayesda.read_table("table.csv", taxonomy="bad.csv")
    with pytest.raises(ValueError, match="--taxonomy"):
        bayesda.read_table("table.csv", rank="genus")


@pytest.mark.parametrize("top", [None, 10])
def test_named_bins_still_match_by_their_ids(study, top):
    named = bayesda.read_table("table.csv", taxonomy="taxonomy.tsv")
    assert named.columns[0] == f"{LINEAGES[0]} (id: {IDS[0]})"
    expected = bayesda.fit(study, top=top).distances(study[:5])
    for fitted, asked in ((named, study), (study, named), (named, named)):
        fit = bayesda.fit(fitted, top=top)
        assert_allclose(fit.distances(asked.iloc[:5, ::-1]), expected)
        assert fit.transport_plan(asked[:1], asked[1:2])["source"].str.contains("Genus").any()


def visible_text(path):
    page = re.sub(r'base64,[^"]*', "", Path(path).read_text(encoding="utf-8"))
    return re.sub(r"<[^>]*>", "", page)


def test_a_whole_study_under_a_tree(study, cli):
    assert "25 tips" in cli("metric", "tree.nwk", "--tree", "-o", "m")[2]
    code, _, errors = cli("report", "m", "--table", "table.csv", *STUDY, "-o", "page.html")
    assert code == 0, errors
    assert "The tree lacks 1 of the 24 bins" in errors
    text = visible_text("page.html")
    assert re.search(r"control has\s+less Genus1 \w{6}, Genus1", text)
    assert "weighted UniFrac" in text
    assert "The tree lacked 1 of the 24 bins" in text
    assert not re.search("[ACGT]{12}|learned|affinit", text)

    code, output, _ = cli("compare", "m", "table.csv", *STUDY, "--rank", "genus", "-o", "bins.csv")
    bins = pd.read_csv("bins.csv")
    assert "1 of 8 bins passes" in output
    assert bins["bin"][0].endswith("g__Genus1")
    assert_allclose(bins["part"].sum(), 1)
    code, _, errors = cli("distances", "m", "table.csv", *STUDY[:2], "--rank", "genus")
    assert code
    assert "between its tips" in errors
    assert "Genus" in cli("search", "m", "table.csv", *STUDY[:2], "-k", 1, "--why")[1]
    assert "--table" in cli("report", "m", "-o", "page.html")[2]


@pytest.mark.slow
def test_a_taxonomy_names_the_bins_of_an_earlier_fit(study, cli):
    cli("fit", "table.csv", "--top", 15, "-o", "m")
    assert cli("report", "m", "--table", "table.csv", *STUDY, "-o", "page.html")[0] == 0
    assert "Genus1" in visible_text("page.html")
    assert not re.search("[ACGT]{12}", visible_text("page.html"))


@pytest.mark.slow
@pytest.mark.parametrize("depths", [2000, [500, 20_000] * 20])
def test_no_genus_passes_by_chance_or_by_depth(depths):
    metric, rng = bayesda.Metric.from_tree(newick()), np.random.default_rng(1)
    names = [f"{lineage} (id: {bin})" for lineage, bin in zip(LINEAGES, IDS, strict=True)]

    def passing(fold):
        table = counts(rng, fold, depths).set_axis(names, axis=1).iloc[:, :-1]
        result = metric.compare(table, GROUPS, rank="genus", permutations=199)
        assert (result.trades["source"] != result.trades["target"]).all()
        genera = result.bins.loc[result.bins["q_value"] <= 0.05, "bin"]
        return result.p_value <= 0.05, set(genera.str[-6:])

    null, bloom = [passing(1) for _ in range(60)], [passing(6) for _ in range(30)]
    assert np.mean([differ for differ, _ in null]) <= 0.12
    assert np.mean([bool(genera) for _, genera in null]) <= 0.12
    assert all("Genus1" in genera for _, genera in bloom)
    assert np.mean([len(genera) > 1 for _, genera in bloom]) <= 0.15


def test_a_line_on_the_command_line(cli):
    Path("sizes.csv").write_text("id,size\nclay,0\nsilt,1\nsand,3\n")
    Path("t.csv").write_text("id,sand,silt,clay\na,1,0,0\nb,0,1,1\n")
    for flags, expected in (([], 2.5), (["--squared"], 6.5)):
        assert "a line" in cli("metric", "sizes.csv", "--coordinates", *flags, "-o", "m")[1]
        assert bayesda.load("m").distances(pd.read_csv("t.csv", index_col=0))[0, 1] == expected
    assert "cannot apply" in cli("metric", "sizes.csv", "--squared", "-o", "m")[2]
    assert "cannot apply" in cli("metric", "sizes.csv", "--tree", "--sep", ",", "-o", "m")[2]
