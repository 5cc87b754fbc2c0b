import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import bayesda

pytestmark = pytest.mark.slow


def mean_average_precision(path, method):
    frame = pd.read_csv(path, keep_default_na=False, dtype={"label": str})
    x, labels = (
        frame.iloc[:, 2:],
        frame["label"].str.get_dummies().drop(columns="", errors="ignore").to_numpy(),
    )
    labelled = np.flatnonzero(labels.any(axis=1))
    queries = labelled[np.linspace(0, len(labelled) - 1, 100).astype(int)]
    distances = bayesda.fit(x, method).distances(x.iloc[queries], x)
    return np.mean(
        [
            average_precision_score(np.delete(labels @ labels[q] > 0, q), -np.delete(row, q))
            for q, row in zip(queries, distances, strict=True)
        ]
    )


@pytest.mark.filterwarnings("ignore:.*does not suit")
@pytest.mark.parametrize(
    ("name", "method", "floor"),
    [
        ("reuters-50", "em", 0.53),
        ("reuters-50-proportions", "em", 0.53),
        ("reuters-50", "moments", 0.54),
        ("caltech-40", "em", 0.70),
        ("reuters-20", "auto", 0.55),
        ("caltech-20", "auto", 0.76),
        ("hydrochem", "auto", 0.535),
        ("bronze", "auto", 0.475),
    ],
)
def test_retrieval(data, name, method, floor):
    assert mean_average_precision(data / "tables" / f"{name}.csv.gz", method) >= floor


@pytest.mark.filterwarnings("ignore:.*does not suit")
def test_em_converges_on_every_table(data):
    paths = sorted((data / "tables").glob("*.csv.gz"))
    assert paths
    for path in paths:
        fit = bayesda.fit(bayesda.read_table(path), "em")
        assert fit.converged, path.name
        assert (np.diff(fit.trace) >= 0).all(), path.name


def test_files_as_their_authors_saved_them(data):
    folder = data / "as-published"
    assert bayesda.read_table(folder / "Hydrochem.txt", columns="H:TOC").shape == (485, 14)
    assert bayesda.read_table(folder / "Twins.csv", transpose=True).shape == (278, 130)
    ravel = bayesda.read_table(folder / "ravel-taxatable.txt")
    assert ravel.shape == (394, 305)
    labels = bayesda.read_labels(folder / "ravel-mapping.txt", "Nugent_score_category")
    assert set(labels[ravel.index]) == {"low", "intermediate", "high"}
    with pytest.raises(ValueError, match="'Chronological_typology' is negative"):
        bayesda.read_table(folder / "Bronze.csv")
    bronze = bayesda.read_table(folder / "Bronze.csv", drop="Chronological_typology,Cat.No.")
    assert len(bronze) == 362
    path = folder / "sokol-otutable.biom"
    theirs = pytest.importorskip("biom").load_table(str(path)).to_dataframe(dense=True).T
    pd.testing.assert_frame_equal(bayesda.read_table(path), theirs, check_names=False)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_unlabelled_samples_do_not_lower_the_score(data):
    table = bayesda.read_table(data / "as-published" / "sokol-taxatable.txt")
    labels = bayesda.read_labels(data / "as-published" / "sokol-healthy-cd.txt", "Var")
    result = bayesda.evaluate(table, labels.reindex(table.index))
    assert result.scores.at["learned", "mean_average_precision"] > 0.65


def test_a_sample_of_22_reads_makes_no_top_pair(data):
    table = bayesda.read_table(data / "as-published" / "sokol-taxatable.txt")
    with pytest.warns(bayesda.BayesdaWarning, match="mostly noise"):
        fit = bayesda.fit(table, top=100, resamples=5)
    assert fit.pairs(top=15)["support"].min() >= 5
    assert fit.bins == bayesda.fit(table[table.sum(axis=1) > 100], top=100).bins


def test_roman_cups_and_a_shuffled_copy_get_different_groups(data):
    table = bayesda.read_table(data / "as-published" / "RomanCups.xls", sheet="Baxter")
    shuffled = pd.DataFrame(np.random.default_rng(0).permuted(table, axis=0), columns=table.columns)
    assert len(bayesda.fit(table, resamples=20).groups())
    assert bayesda.fit(shuffled, resamples=20).groups().empty


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("schubert.subsample.shared", (338, 2488), {}),
        ("bracken-phylum.txt", (29, 44), {}),
        ("metaphlan3.txt", (32, 10), {}),
        ("humann.tsv", (16, 705), {}),
        ("pcawg-style.csv", (9, 96), {}),
        ("table.qza", (104, 1008), {}),
        ("10x/matrix.mtx.gz", (1107, 507), {}),
        ("10x.h5", (1107, 507), {}),
        ("FattyAcids.txt", (42, 39), {"repeats": "label", "columns": "14:0:22:6(n-3)"}),
        (
            "usgs-top5.xls",
            (4841, 38),
            {"columns": "Top5_Ca:Top5_Zn", "below_detection": True, "min_total": 1},
        ),
    ],
)
def test_files_of_the_field(data, name, shape, options):
    assert bayesda.read_table(data / "as-published" / name, **options).shape == shape


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_the_default_knows_topics_whichever_class_dominates(data):
    rng = np.random.default_rng(0)
    for path in [*data.glob("tables/*.gz"), *data.glob("panel/*.gz")]:
        frame = pd.read_csv(path, keep_default_na=False)
        topics = path.name.startswith(("reuters", "caltech"))
        common = (frame["label"] == frame["label"].mode()[0]).to_numpy()
        chances = np.where(common, 2 / common.sum(), 1 / (~common).sum()) / 3
        for rows in [slice(None), rng.choice(len(frame), 2000, p=chances)][: 1 + topics]:
            fit = bayesda.fit(frame.iloc[rows, 2:])
            assert (fit.scale == "shares") == topics, path.name
            assert (fit.options["strength"] > 0) == topics, path.name


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_the_default_does_not_lose_to_l1_on_other_histograms(data):
    paths = sorted(data.glob("other/*.gz"))
    assert paths
    for path in paths:
        ours, l1 = (mean_average_precision(path, method) for method in ("auto", "constant"))
        assert ours > 0.97 * l1, path.name


def test_tables_that_were_read_rightly_do_not_warn(data):
    published = ["table.qza", "10x.h5", "metaphlan3.txt", "pcawg-style.csv", "bracken-phylum.txt"]
    paths = [*data.glob("tables/*.gz"), *data.glob("panel*/*.gz")]
    for path in [*paths, *(data / "as-published" / name for name in published)]:
        if path.name != "cirrhosis.csv.gz":  # one of its bins has no name
            said = " ".join(bayesda.read_table(path).attrs["account"])
            assert "To choose the bins" not in said
            assert "rows as the bins" not in said
