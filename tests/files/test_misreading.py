"""A table's own evidence: which way round it is, and which columns are not bins."""

import json
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import shares
from scipy import io, sparse

import bayesda

COUNTS = np.random.default_rng(0).poisson([9, 2, 5, 14, 1], (6, 5)).astype(float)
TABLE = pd.DataFrame(COUNTS, [f"lake{k}" for k in range(6)], list("abcde"))
SHARES = pd.DataFrame(shares(COUNTS), TABLE.index, TABLE.columns)
LINEAGES = [f"k__Bacteria;p__P{x};g__G{x}" for x in "abcde"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(frame, corner="", sep=",", **options):
    frame.rename_axis(corner).to_csv("t.csv", sep=sep)
    return bayesda.read_table("t.csv", **options)


def said(table):
    return " ".join(table.attrs["account"])


@pytest.mark.parametrize(
    "names",
    [
        LINEAGES,
        [*(f"Bacteria|P{x}" for x in "abcd"), "Unassigned"],
        [f"D_0__Bacteria;D_1__P{x}" for x in "abcde"],
        ["ACGT" * 12 + "A" * k for k in range(5)],
        [f"A[C>{x}]T" for x in "AGT"] + ["T[T>A]A", "T[T>C]A"],
        [f"ASV_{k}" for k in range(5)],
        [f"PWY-{k}: a synthesis" for k in range(5)],
    ],
)
def test_names_show_which_way_round(names):
    table = TABLE.set_axis(names, axis=1)
    assert "rows as the bins" in said(found := read(table.T))
    assert found.to_dict() == table.to_dict() == read(table).to_dict()
    assert read(table.T, transpose=False).shape == (5, 6)
    assert_array_equal(read(table.set_axis(range(101, 107)).T, "x"), COUNTS)


@pytest.mark.parametrize(("whole", "digits", "sep"), [(1, 9, ","), (1, 3, "\t"), (100, 1, ";")])
def test_sums_show_which_way_round(whole, digits, sep):
    table = (whole * SHARES).round(digits)
    found = read(table.T, "Sample", sep)
    assert f"each column sums to {whole}" in said(found)
    assert_allclose([found, read(table, "Taxa", sep)], [table, table])
    np.save("t.npy", table.T)
    assert_array_equal(bayesda.read_table("t.npy"), table)


def test_numbers_beside_samples_that_sum():
    turned = (100 * SHARES).round(2).T.set_axis([250, 500, 1000, 2000, 4000])
    assert read(turned, "size").to_dict() == turned.rename(str).T.to_dict()
    with pytest.raises(ValueError, match=r"'score' may not be a sample.*--drop"):
        read(turned.assign(score=0.5), "size")
    assert_array_equal(read(turned.assign(score=0.5), "size", drop="score"), turned.T)


def test_columns_of_ranks_name_the_bins():
    ranks = {"Kingdom": "Bacteria", "Phylum": list("PPPQQ"), "Genus": list("GHHIJ")}
    pd.DataFrame(ranks | TABLE.T.to_dict("list")).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match=r"'Bacteria;P;H'.*--repeats sum"):
        bayesda.read_table("t.csv")
    assert_array_equal(
        bayesda.read_table("t.csv", repeats="sum")["Bacteria;P;H"], TABLE.b + TABLE.c
    )
    by_phylum = bayesda.read_table("t.csv", repeats="number", rank="phylum")
    assert_array_equal(by_phylum, np.add.reduceat(COUNTS, [0, 3], axis=1))


@pytest.mark.parametrize(
    ("table", "corner"),
    [
        (TABLE, "Taxa"),
        (TABLE.set_axis([f"Sample {k}" for k in range(6)]), ""),
        (TABLE.set_axis(["SiO2", "MgO", "CaO", "Zr", "Y"], axis=1), "Sample"),
    ],
)
def test_a_hint_asks_and_either_answer_settles_it(table, corner):
    with pytest.raises(ValueError, match=r"--transpose.*--no-transpose"):
        read(table.T, corner)
    assert_array_equal(read(table.T, corner, transpose=True), COUNTS)
    assert_array_equal(read(table.T, corner, transpose=False), COUNTS.T)


NOTES = {"t": [150, -2300, 5100, 9800, 11000, 12500], "p": [0, 0.02, 0.4, "NA", 0.7, 0.3]}


@pytest.mark.parametrize("order", ["tabcde", "abcdept", "abtcde", "pabcdet"])
@pytest.mark.parametrize("whole", [1, 100])
def test_a_column_beside_a_whole_is_no_bin(order, whole):
    parts = (whole * SHARES).round(4)
    found = read(parts.assign(**NOTES)[list(order)])
    assert found.to_dict() == parts.to_dict()
    assert "'t'" in said(found)


def test_scattered_ones_are_found_given_rows_enough():
    rng = np.random.default_rng(1)
    parts = pd.DataFrame(rng.dirichlet(np.ones(6), 40), columns=list("abcdef")).round(4)
    table = parts.assign(u=rng.random(40), v=40 * rng.random(40))[list("abucdvef")]
    assert list(read(table)) == list("abcdef")
    assert read(table, columns="a:v").shape == (40, 6)


def test_a_model_keeps_its_bins(cli):
    table = SHARES.assign(t=np.arange(1, 7))
    table.to_csv("t.csv")
    with warnings.catch_warnings(action="ignore"):
        bayesda.fit(table).save("m")
    assert cli("distances", "m", "t.csv")[0] == 0


def test_a_column_beside_lineages_is_no_bin():
    table = TABLE.set_axis([*LINEAGES[:4], "Unassigned"], axis=1)
    for frame in (
        table.assign(days=range(6), bmi=21.5),
        table.assign(days=range(6)).iloc[:, [0, 5, 1, 2, 3, 4]],
    ):
        assert read(frame).to_dict() == table.to_dict()
    assert (
        read(table.assign(days=range(6)).iloc[:, [5, 0, 1, 2, 3, 4]].T).to_dict() == table.to_dict()
    )


def test_a_column_that_swamps_the_rest_is_named():
    table = TABLE.assign(time=np.arange(1, 7) * 1e4)
    with pytest.raises(ValueError, match=r"'time' may not be a bin, since it holds .*--drop"):
        read(table)
    assert_array_equal(read(table, drop="time"), COUNTS)
    assert read(table, columns="a:time").shape == (6, 6)


@pytest.mark.parametrize("kind", ["counts", "depth near 100", "shares", "percent", "few ones"])
@pytest.mark.slow
def test_ordinary_tables_are_left_alone(kind):
    rng = np.random.default_rng(2)
    for rows, bins in rng.integers(3, 25, (25, 2)):
        chances = rng.dirichlet(np.full(bins, 2), rows)
        values = {
            "counts": rng.poisson(100 * chances) + 1,
            "depth near 100": rng.multinomial(rng.integers(101, 112), chances),
            "shares": chances.round(2),
            "percent": (chances * rng.normal(99, 1, (rows, 1))).round(1),
            "few ones": rng.poisson(0.3, (rows, bins)),
        }[kind]
        assert_array_equal(read(pd.DataFrame(values).add_prefix("bin"), "id"), values)


def test_hosts_with_a_taxonomy_are_samples():
    hosts = TABLE.assign(Kingdom="Animalia", Phylum="Chordata", Species=list("uvwxyz"))
    assert_array_equal(read(hosts, "sample"), COUNTS)
    assert_array_equal(read(hosts.drop(columns=["Kingdom", "Phylum"]), "id"), COUNTS)


@pytest.mark.parametrize("turned", [False, True])
def test_blank_cells(cli, turned):
    table = TABLE.where(TABLE > 4, 0).assign(e=0).set_axis(LINEAGES, axis=1)
    blanks = table.mask(table == 0)
    with pytest.raises(ValueError, match="--blank-as-zero"):
        read(blanks.T if turned else blanks, sep="\t")
    assert_array_equal(bayesda.read_table("t.csv", blank_as_zero=True), table)
    assert cli("fit", "t.csv", "--blank-as-zero", "-o", "m")[0] == 0
    assert cli("distances", "m", "t.csv")[0] == 0


@pytest.mark.filterwarnings("ignore:::anndata")
def test_anndata_that_holds_logs_or_scores():
    anndata = pytest.importorskip("anndata")
    logs = np.log1p(1e4 * shares(COUNTS))

    def write(values, **parts):
        axes = pd.DataFrame(index=TABLE.index), pd.DataFrame(index=list("abcde")[: values.shape[1]])
        with anndata.settings.override(allow_write_nullable_strings=True):
            anndata.AnnData(values, *axes, **parts).write_h5ad("t.h5ad")

    for values in (logs, np.log2(1 + COUNTS)):
        write(values, layers={"umis": COUNTS, "cpm": 1e6 * shares(COUNTS)})
        with pytest.raises(ValueError, match=r"logs.*--sheet umis.*--sheet X"):
            bayesda.read_table("t.h5ad")
        assert_array_equal(bayesda.read_table("t.h5ad", sheet="umis"), COUNTS)
        assert_array_equal(bayesda.read_table("t.h5ad", sheet="X"), values)
    write(sparse.csr_matrix(logs))
    with pytest.raises(ValueError, match="holds no counts"):
        bayesda.read_table("t.h5ad")
    write(
        (logs - logs.mean(axis=0))[:, :3], raw={"X": sparse.csr_matrix(COUNTS), "var": TABLE.T[[]]}
    )
    with pytest.raises(ValueError, match=r"scaled.*--sheet raw"):
        bayesda.read_table("t.h5ad")
    assert bayesda.read_table("t.h5ad", sheet="raw").to_dict() == TABLE.to_dict()
    write(shares(COUNTS), layers={"umis": COUNTS})
    assert_allclose(bayesda.read_table("t.h5ad"), SHARES)


@pytest.mark.parametrize(
    ("joint", "root"), [("__", ""), ("_", ""), ("__", "x__root|"), ("_", "x_root|")]
)
def test_krakens_lineages(joint, root):
    rows = {"d.B": 40, "d.B|x.group": 25, "d.B|x.group|g.A": 25, "d.B|x.group|g.A|s.A_u": 20}
    rows |= {"d.B|g.N": 15, "d.B|g.N|s.N_t": 10, "d.B|g.N|s.N_t|x.strain": 9}
    named = {root[:-1]: 40} if root else {}
    named |= {root + name.replace(".", joint): x for name, x in rows.items()}
    frame = pd.DataFrame({"p": named, "q": named})
    assert "25.0% of the mass" in said(species := read(frame, "#Classification", "\t"))
    assert species.to_numpy().tolist() == [[20, 10]] * 2
    assert read(frame, "#Classification", "\t", rank="genus").to_numpy().tolist() == [[25, 15]] * 2


@pytest.mark.parametrize("samples", [2, 300])
def test_krakens_reports_say_what_is_left_out(samples):
    lines = [f"#S{k}\treport {k}.txt" for k in range(samples)]
    lines += [
        "\t".join(
            [
                "#perc\ttot_all\ttot_lvl",
                *(f"S{k}_all\tS{k}_lvl" for k in range(samples)),
                "lvl_type\ttaxid\tname",
            ]
        )
    ]
    for clade, own, code, name in [
        (5, 5, "U", "un"),
        (5, 1, "R", "root"),
        (3, 3, "S", "x"),
        (1, 1, "S", "y"),
    ]:
        lines += ["\t".join(["0.0\t0\t0", *[f"{clade}\t{own}"] * samples, code, "1", name])]
    Path("t.txt").write_text("\n".join(lines))
    assert "60.0% of the mass" in said(table := bayesda.read_table("t.txt"))
    assert table.to_numpy().tolist() == [[3, 1]] * samples
    Path("t.txt").write_text("#perc\ttot_all\ttot_lvl\tlvl_type\ttaxid\tname\n100\t5\t5\tS\t1\tx\n")
    with pytest.raises(ValueError, match="without --only-combined"):
        bayesda.read_table("t.txt")


@pytest.mark.parametrize("directives", ["#q2:missing\tblank\tblank\tblank\n", ""])
def test_qiimes_metadata(directives):
    types = "#q2:types\tnumeric\tnumeric\tCategorical\n"
    noise = "#a\tlong\tcomment\tof\t6\t7\n\t\t\t\t\t\t\t\n#short\n"
    text = f"{noise}id\tx\ty\tplate\n{directives}{types}p\t4\t1\t7\n{noise}q\t2\t9\t3\n"
    Path("t.tsv").write_text(text)
    assert bayesda.read_table("t.tsv").to_dict() == {"x": {"p": 4, "q": 2}, "y": {"p": 1, "q": 9}}
    for content in (text, text.replace(types, "")):
        Path("t.tsv").write_text(content)
        assert bayesda.read_labels("t.tsv", "plate")[["p", "q"]].tolist() == ["7", "3"]


def test_10x_by_genome_by_type_and_the_other_way_round():
    values = sparse.csr_array(COUNTS)
    features = {"id": list("abcde"), "name": list("abcde"), "genome": ["hg", "hg", "mm", "mm", ""]}
    features["feature_type"] = ["Gene Expression"] * 4 + ["Antibody Capture"]
    with h5py.File("t.h5", "w") as file:
        file.update({f"matrix/features/{k}": x for k, x in features.items()})
        file.update({f"matrix/{k}": getattr(values, k) for k in ("data", "indices", "indptr")})
        file.update({"matrix/barcodes": list(TABLE.index), "matrix/shape": [5, 6]})
    for sheet, kept in [(None, "abcd"), ("mm", "cd"), ("Antibody Capture", "e")]:
        assert "".join(table := bayesda.read_table("t.h5", sheet=sheet)) == kept
        assert f"{1 - table.sum().sum() / COUNTS.sum():.1%} of the mass" in said(table)
    io.mmwrite("matrix.mtx", values)
    Path("barcodes.tsv").write_text("\n".join(TABLE.index))
    Path("features.tsv").write_text("\n".join(f"{x}\t{x}\tGene Expression" for x in TABLE))
    assert bayesda.read_table(".").to_dict() == TABLE.to_dict()
    for path in ("t.h5", "."):
        with pytest.raises(ValueError, match=r"no 'Peaks'; .* 'Gene Expression'"):
            bayesda.read_table(path, sheet="Peaks")


def test_a_collapsed_biom_table():
    table = pytest.importorskip("biom").Table(COUNTS.T, list(TABLE), list(TABLE.index))
    content = json.loads(table.to_json("a test"))
    for row in content["rows"]:
        row["metadata"] = {row["id"] * 2: {"taxonomy": ["k__A"]}, "members": [["u"], {"v": 1}]}
    Path("t.biom").write_text(json.dumps(content))
    assert bayesda.read_table("t.biom").to_dict() == TABLE.to_dict()
