"""Files that can be read in two ways get the right reading, or a question that leads to it."""

import gzip
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesda

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.poisson(20, (12, 4)), [f"s {k}" for k in range(12)], list("abcd"))


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **options):
    Path("t.txt").write_text(content, encoding="utf-8")
    return bayesda.read_table("t.txt", quiet=True, **options)


def test_one_decimal_mark_holds_for_all_columns():
    table = read("id\tA\tB\ns1\t1.200\t900,5\ns2\t870\t820,25\n")
    assert table.to_numpy().tolist() == [[1200, 900.5], [870, 820.25]]
    assert read("B\tA\n900,5\t1.200\n820,25\t870\n")["A"].tolist() == [1200, 870]
    with pytest.raises(ValueError, match="ambiguous"):
        read("id\tA\tB\ns1\t1.200\t900,500\ns2\t870\t820\n")
    with pytest.raises(ValueError, match="'900,5', which is not a number"):
        read("id\tA\tB\ns1\t1.25\t900,5\ns2\t870\t820\n")


@pytest.mark.parametrize("sep", ",;\t")
def test_a_remembered_mark_that_the_file_contradicts_is_refused(cli, sep):
    Path("t.csv").write_text("id;A;B;C\ns1;2,125;3;1,375\ns2;9,5;1;6\ns3;1;7;4\ns4;3;1;8\n")
    Path("q.txt").write_text("id,A,B,C\nq,2.125,3,1.375\n".replace(",", sep))
    cli("fit", "t.csv", "--decimal", ",", "-o", "m")
    cli("search", "m", "t.csv", "--save-index", "i")
    assert "Name its decimal mark" in cli("search", "i", "q.txt")[2]
    assert "q\t1\ts1\t0.0\n" in cli("search", "i", "q.txt", "--decimal", ".")[1]


def test_a_column_unlike_the_rest_is_asked_about():
    topics = (COUNTS / 100).assign(dominant=np.arange(12) % 4).to_csv()
    with pytest.raises(ValueError, match="'dominant' may not be a bin"):
        read(topics)
    for wavelengths in (np.arange(400, 520, 10), np.geomspace(900, 3, 12).round(2)):
        spectra = COUNTS.set_axis(wavelengths).to_csv(index_label="nm")
        with pytest.raises(ValueError, match=r"'nm' may not be a bin.*--transpose"):
            read(spectra)
        assert_allclose(read(spectra, transpose=True), COUNTS.T)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('kind,topics,top\na,"[0.2, 0.8]",1\na,"[0.6, 0.4]",0\n', "list of numbers"),
        ("Town;Red;Red\nName;First;Second\nNorth;5;4\nSouth;3;3\n", "two rows of headings"),
    ],
)
def test_the_cause_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_an_empty_row_may_be_a_bin(cli):
    Path("t.csv").write_text("id,p,q,r\n7,1,2,3\n3,0,0,0\n9,4,1,1\n")
    assert "--transpose" in cli("fit", "t.csv", "-o", "m")[2]


def test_ids_as_people_save_them(cli):
    last = COUNTS[:4].assign(pond=COUNTS.index[:4]).to_csv(index=False)
    assert list(read(last).index) == list(COUNTS.index[:4])
    COUNTS.to_csv("t.csv")
    about = pd.DataFrame({"arm": list("xy") * 6}, COUNTS.index.str.replace("s 3", "s\u00a03"))
    about.to_csv("about.csv")
    said = cli("compare", "t.csv", "--labels", "about.csv", "--label", "arm")[2]
    assert "spells the ids 's 3' with other spaces" in said


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("id,x\na,1\nb,2\nc,5\nTotal,8\n", ["--coordinates"], "last row is 'Total'"),
        ("((oak:1,elm:2):3,fir:4);", [], "--tree"),
        ("3\nA 0 .1 -1\nB .1 0 .2\nC -1 .2 0\n", [], "could not be estimated"),
    ],
)
def test_what_is_no_cost_is_refused(cli, text, flags, cause):
    Path("c.txt").write_text(text)
    assert cause in cli("metric", "c.txt", *flags, "-o", "m")[2]


def test_a_number_in_a_phylip_name_is_no_cost(cli):
    Path("c.dist").write_text("3\nEcoli 12  \nBsub 168  0.3000\nSaur 8325 0.5000 0.2000\n")
    cli("metric", "c.dist", "-o", "m")
    assert_allclose(bayesda.load("m").ground_cost[[0, 0, 1], [1, 2, 2]], [0.3, 0.5, 0.2])


@pytest.mark.parametrize("command", [["metric", "--tree"], ["metric"], ["fit"]])
@pytest.mark.parametrize("name", ["t.gz", "t.json.gz", "t.qza"])
def test_a_file_that_is_cut_short(cli, command, name):
    Path(name).write_bytes(gzip.compress(b"((oak:1,elm:2):3,fir:4);")[:-12])
    code, _, said = cli(*command, name, "-o", "m")
    assert code == 1
    assert "truncated" in said or "not a whole" in said or "--tree" in said


def test_a_model_tells_neither_a_path_nor_a_sample_that_was_left_out(cli, tmp_path):
    COUNTS.rename({"s 7": "patient7"}).to_csv("t.csv")
    cli("fit", tmp_path / "t.csv", "--drop", "patient7", "-o", "m")
    header = zipfile.ZipFile("m").read("header.json").decode()
    assert "patient7" not in header
    assert tmp_path.name not in header


def test_a_compressed_output_records_its_own_name(cli):
    COUNTS.to_csv("t.csv")
    cli("fit", "t.csv", "-o", "m")
    cli("distances", "m", "t.csv", "-o", "d.tsv.gz")
    assert Path("d.tsv.gz").read_bytes()[10:16] == b"d.tsv\0"


def test_two_folders_neither_replace_nor_repeat_a_file(cli):
    texts = {"jan/1": "oil price", "jan/2": "wheat price", "feb/1": "oil wheat", "mar/3": "oil"}
    for name, text in texts.items():
        Path("all", name).parent.mkdir(parents=True, exist_ok=True)
        Path("all", name + ".txt").write_text(text)
    cli("fit", "all", "-o", "m")
    cli("search", "m", "all/jan", "--save-index", "i")
    for folder in ("all/feb", "all"):
        assert "--same-folder" in cli("search", "i", "--add", folder)[2]
    Path("all/jan/1.txt").write_text("price")
    assert "replaced 1" in cli("search", "i", "--add", "all/jan")[2]
    assert "Added 1 new" in cli("search", "i", "--add", "all/mar")[2]
    Path("all/jan/3.txt").write_text("wheat")
    assert cli("search", "i", "--add", "all/jan")[0] == 1
    assert "vocabulary" in cli("search", "i", "--remove", "3.txt")[2]


def test_documents_are_still_known_in_a_new_frame():
    words = np.array(["oil", "crude", "wheat", "corn", "bank", "rate"])
    table = read(
        "text\n" + "\n".join(" ".join(RNG.choice(words, 3)) for _ in range(30)), text="text"
    )
    assert bayesda.fit(pd.DataFrame(table)).scale == bayesda.fit(table).scale == "tf-idf"


def test_numbers_that_bins_were_given_for_names_are_not_matched():
    names = sorted(map(str, range(12)))
    table = pd.DataFrame(np.eye(12) + 0.1 * RNG.random((12, 12)), columns=names)
    points = table.columns.astype(float)
    cost = pd.DataFrame(np.abs(np.subtract.outer(points.to_numpy(), points.to_numpy())))
    for measure in (
        bayesda.Metric.from_coordinates(points).distances,
        bayesda.fit(pd.concat([table] * 2).to_numpy()).distances,
        lambda x: bayesda.pairwise_emd(x, x, cost),
    ):
        with pytest.raises(ValueError, match="by those numbers or by position"):
            measure(table)
    named = bayesda.Metric.from_coordinates(pd.Series(points, names))
    assert named.distances(table.round())[0, 2] == 10


def test_a_shuffled_series_beside_an_array_is_refused():
    labels = pd.Series(list("xy") * 6).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="sort_index"):
        bayesda.fit(COUNTS).compare(COUNTS.to_numpy(), labels)


def test_a_missing_file_gets_no_row():
    pytest.importorskip("tomotopy")
    with pytest.raises(ValueError, match=r"gone\.txt' could not be read"):
        bayesda.TextTopics(2, min_documents=1).fit(["oil price", "wheat price", Path("gone.txt")])


def test_a_tiny_share_under_jit():
    x, affinity = [[0.3, 1e-39, 0.7]], np.array([[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]])
    value, slope = jax.jit(jax.value_and_grad(lambda a: bayesda.log_prob(x, a)[0]))(affinity)
    assert_allclose(value, bayesda.log_prob(x, affinity)[0], rtol=1e-6)
    assert np.isfinite(slope).all()
