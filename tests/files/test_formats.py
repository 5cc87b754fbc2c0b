import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import bayesda

TABLE = pd.DataFrame(
    [[1, 0, 2.125], [3, 7, 0], [0, 1, 4.5], [2, 2, 9]],
    pd.Index(["001", "NA", "s3", "s4"], name="id"),
    list("abc"),
    dtype=float,
)
SITES = list("xyxy")


def check(path, **options):
    assert_frame_equal(bayesda.read_table(path, **options), TABLE)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_excel_with_a_title_a_margin_and_several_sheets():
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter("t.xlsx") as book:
        TABLE.assign(site=SITES).to_excel(book, sheet_name="data", startrow=2, startcol=1)
        book.sheets["data"]["B1"] = "Lakes, 2024"
        TABLE.T.to_excel(book, sheet_name="turned")
    with pytest.raises(ValueError, match=r"--sheet data .* --sheet turned"):
        check("t.xlsx")
    check("t.xlsx", sheet="data")
    check("t.xlsx", sheet="turned", transpose=True)


def test_parquet():
    pytest.importorskip("pyarrow")
    for frame in (TABLE, TABLE.reset_index().assign(site=SITES)):
        frame.to_parquet("t.parquet")
        check("t.parquet")


def test_numpy_and_scipy():
    np.save("t.npy", TABLE)
    np.savez("t.npz", TABLE)
    sparse.save_npz("s.npz", sparse.coo_array(TABLE.to_numpy()))
    for path in ("t.npy", "t.npz", "s.npz"):
        assert_array_equal(bayesda.read_table(path), TABLE)
    assert_array_equal(
        bayesda.read_table("s.npz", transpose=True, drop="1"), TABLE.T.drop(columns="NA")
    )
    np.savez("two.npz", p=TABLE, q=TABLE)
    with pytest.raises(ValueError, match="'p', 'q'"):
        bayesda.read_table("two.npz")
    np.save("pickled.npy", TABLE.to_numpy(object))
    with pytest.raises(ValueError, match="not a whole NumPy file of numbers"):
        bayesda.read_table("pickled.npy")


def test_biom_as_text_json_and_hdf5(tmp_path):
    biom, h5py = pytest.importorskip("biom"), pytest.importorskip("h5py")
    table = biom.Table(TABLE.to_numpy().T, list(TABLE.columns), list(TABLE.index))
    for text in (table.to_tsv(), table.to_json("a test")):
        (tmp_path / "t.biom").write_text(text)
        check("t.biom")
    with h5py.File("t.biom", "w") as file:
        table.to_hdf5(file, "a test")
    check("t.biom")


def test_a_biom_export_with_numeric_ids_and_taxonomy(tmp_path):
    text = "# Constructed from biom file\n#OTU ID\t001\t002\ttaxonomy\n"
    text += "A\t1\t2\tk__x; p__y\nB\t3\t2\tk__x; p__z\n"
    (tmp_path / "t.tsv").write_text(text)
    assert bayesda.read_table("t.tsv").to_dict() == {
        "A": {"001": 1, "002": 2},
        "B": {"001": 3, "002": 2},
    }


@pytest.mark.filterwarnings("ignore:::anndata")
def test_anndata():
    anndata = pytest.importorskip("anndata")
    obs, var = pd.DataFrame({"site": SITES}, TABLE.index), pd.DataFrame(index=TABLE.columns)
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(sparse.csr_matrix(TABLE.to_numpy()), obs, var).write_h5ad("t.h5ad")
    check("t.h5ad")
    assert list(bayesda.read_labels("t.h5ad", "site")) == SITES


def test_standard_input_and_zip(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE.to_csv().encode())))
    check("-")
    with zipfile.ZipFile("t.csv.zip", "w") as archive:
        archive.writestr("t.csv", TABLE.to_csv())
    check("t.csv.zip")


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[excel\]"'):
        bayesda.read_table("t.xlsx")


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (TABLE.assign(Total=99), "Total"),
        (TABLE.assign(everything=TABLE.sum(axis=1)), "everything"),
        (pd.concat([TABLE, TABLE.sum().to_frame("all").T]), "all"),
        (TABLE.assign(year=2020), "year"),
    ],
)
def test_totals_and_notes_are_named(table, name):
    table.to_csv("t.csv")
    with pytest.raises(ValueError, match=f"'{name}' may not be"):
        bayesda.read_table("t.csv")


def test_pooling_is_remembered_and_applied_by_name(words):
    top = list(words.div(words.sum(axis=1), axis=0).mean().nlargest(8).index)
    top = [name for name in words if name in top]
    pooled = words[top].assign(other=words.drop(columns=top).sum(axis=1))
    words.to_csv("t.csv")
    bayesda.fit(bayesda.read_table("t.csv", top=8)).save("m")
    expected = bayesda.fit(pooled).distances(pooled[:9])
    for fit in (bayesda.load("m"), bayesda.fit(words, top=8)):
        assert (fit.bins, len(fit.pooled)) == ((*top, "other"), 12)
        for table in (words.iloc[:9, ::-1], words.to_numpy()[:9], pooled[:9]):
            assert_allclose(fit.distances(table), expected)
    with pytest.warns(bayesda.BayesdaWarning, match="'new'"):
        assert_allclose(fit.distances(words[:9].rename(columns={fit.pooled[0]: "new"})), expected)
    with pytest.raises(ValueError, match=f"lacks the bins '{top[0]}'"):
        fit.distances(words.drop(columns=top[0]))


def test_a_model_reads_a_table_as_it_read_its_own(cli, words):
    words.assign(depth=np.arange(300)).T.to_csv("t.csv")
    cli("fit", "t.csv", "--transpose", "--drop", "depth", "-o", "m")
    assert cli("distances", "m", "t.csv", "-o", "d.npy")[0] == 0
    assert_allclose(np.load("d.npy"), bayesda.fit(words).distances(words))


def test_outputs_keep_their_names(cli, model, words, skbio):
    model.save("m")
    words[:5].to_csv("t.csv")
    cli("distances", "m", "t.csv", "-o", "d.tsv")
    matrix = skbio.DistanceMatrix.read("d.tsv")
    assert_array_equal(matrix.data, model.distances(words[:5]))
    long = pd.read_table(io.StringIO(cli("distances", "m", "t.csv", "--format", "long")[1]))
    assert len(long) == 10
    assert_allclose(
        long["distance"], [matrix[a, b] for a, b in zip(long["sample"], long["other"], strict=True)]
    )
    cli("export", "m", "--what", "ground-cost", "-o", "cost.csv")
    assert_frame_equal(pd.read_csv("cost.csv", index_col=0), model.to_frame("ground_cost"))
