"""From a folder or a column of text to counts of words, and on to neighbours."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesda

TEXTS = {
    "fuel/1.txt": 'Crude oil prices rose; OPEC said, "oil output is cut".',
    "fuel/2.txt": "Petroleum and crude: the total output\nof OPEC, by label and year.",
    "fuel/3": "Petroleum prices, per barrel.",
    "grain/4.TXT": "Wheat harvest\tup 12% at the café.",
    "grain/5.md": "The maize and wheat harvest.",
}
LABELS = [name.split("/")[0] for name in TEXTS]
FRAME = pd.DataFrame({"id": list(TEXTS), "Story": list(TEXTS.values()), "label": LABELS})


@pytest.fixture
def folder(tmp_path):
    extras = {"logo.png": "junk", ".git/HEAD": "hidden", "grain/blank.txt": "the 1987"}
    for name, text in (TEXTS | extras).items():
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return tmp_path / "docs"


def test_a_folder_gives_counts_and_labels(folder):
    table = bayesda.read_table(folder)
    counts = [{word: n for word, n in row.items() if n} for _, row in table.iterrows()]
    assert list(table.index) == list(TEXTS)
    assert counts[0] == {"oil": 2} | dict.fromkeys(
        ["crude", "prices", "rose", "opec", "said", "output", "cut"], 1
    )
    assert {"total", "label", "year"} < counts[1].keys()  # words, and no columns of notes
    assert counts[3] == {"wheat": 1, "harvest": 1, "café": 1}
    account = " ".join(table.attrs["account"])
    assert "'logo.png'" in account
    assert "1 document with no word: 'grain/blank.txt'" in account
    assert list(bayesda.read_labels(folder, "label")[table.index]) == LABELS
    assert list(bayesda.read_table(folder, where="label=grain").index) == list(TEXTS)[3:]
    assert "rose" not in bayesda.read_table(folder, drop="rose")
    assert bayesda.fit(table).options["scale"] == "tf-idf"


@pytest.mark.parametrize("sep", [",", ";", "\t", "|"])
@pytest.mark.parametrize("above", ["", "\ufeff", "News, of 1987; a sample\r\n\r\n"])
def test_a_column_gives_what_the_folder_does(folder, sep, above):
    text = above + FRAME.to_csv(sep=sep, index=False, lineterminator="\r\n") + sep * 5 + "\r\n"
    (path := folder.parent / "t.csv").write_bytes(text.encode())
    pd.testing.assert_frame_equal(
        bayesda.read_table(path, text="story"), bayesda.read_table(folder)
    )
    assert list(bayesda.read_labels(path, "label", text="story")) == LABELS


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_other_formats_and_two_columns(folder, name):
    parts = FRAME["Story"].str.partition(" ")
    frame, path = FRAME.assign(title=parts[0], Story=parts[2]), folder.parent / name
    write = {"t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}.get(name, frame.to_csv)
    write(path, index=False)
    found = bayesda.read_table(path, text="title,story")
    pd.testing.assert_frame_equal(found, bayesda.read_table(folder))


def test_long_texts_and_tabs_with_no_quoting(tmp_path):
    (path := tmp_path / "t.tsv").write_text(f'text\n"Oil, he said\nwheat\n{"maize " * 40_000}"\n!')
    with pytest.raises(ValueError, match="no column 'body'; its columns seem to be 'text'"):
        bayesda.read_table(path, text="body")
    path.write_text(f'text\n"Oil, he said\nwheat\n"Corn" {"maize " * 40_000}\n')
    assert list(bayesda.read_table(path, text="text").sum(axis=1)) == [2, 1, 40_001]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'id,text\na,oil\nb,"wheat\nc,"maize" too\n', "quotation mark on or before line 4"),
        (b"id,text\na,oil, and gas\n", "line 2 has 3 cells"),
        (b"id,text\na,caf\xe9\n", "not utf-8 text"),
        (b"id,text\na,the\nb,12\n", "no words"),
        (b"id,text\na,oil\na,gas\n", "duplicate sample names"),
        (b"id,text\n", "no rows"),
    ],
)
def test_a_bad_column_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        bayesda.read_table(path, text="text")


def test_an_accent_is_one_word_however_it_is_encoded(tmp_path):
    (tmp_path / "a.csv").write_text("id,story\na,caf\u00e9\nb,cafe\u0301\n", encoding="utf-8")
    assert list(bayesda.read_table(tmp_path / "a.csv", text="story")) == ["caf\u00e9"]


def test_a_bad_folder_is_refused_with_its_cause(folder, tmp_path):
    (folder / "fuel" / "old.txt").write_bytes(b"caf\xe9")
    with pytest.raises(ValueError, match=r"fuel/old\.txt: it is not utf-8 text"):
        bayesda.read_table(folder)
    assert bayesda.read_table(folder, encoding="cp1252").loc["fuel/old.txt", "café"] == 1
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="neither text files"):
        bayesda.read_table(tmp_path / "empty")


@pytest.mark.slow
def test_from_text_to_neighbours_by_the_commands(cli, folder):
    def search(*arguments):
        code, out, err = cli("search", "m", *arguments)
        return pd.read_csv(io.StringIO(out), sep="\t") if code == 0 else None, err

    assert "tf-idf" in cli("fit", folder, "-o", "m", "--dimensions", 2)[1]
    found, _ = search(folder, "-k", 1, "--label", "label")
    assert list(found["label"]) == LABELS

    found, said = search(folder, "--query", "=Maize barley", "--query", "oil", "--why", "-k", 2)
    assert list(found["neighbour"][:3]) == ["grain/5.md", "grain/4.TXT", "fuel/1.txt"]
    assert found["query"][0] == "'=Maize barley"
    assert found["why"][0].startswith("maize ")
    assert "maize→wheat" in found["why"][1]
    assert "'barley', which hold 25.0%" in said
    assert "knows no word of the query 'barley'" in search(folder, "--query", "barley")[1]

    pd.DataFrame({"story": ["wheat and rye", "rye"]}).to_csv("q.csv", index=False)
    found, said = search(folder, "--queries", "q.csv", "--text", "story", "-k", 1)
    assert found["neighbour"].str.startswith("grain").tolist() == [True]
    assert "1 document with no word that the model knows: '1'" in said
    assert "name their column" in search("q.csv")[1]


def words_in(tmp_path, text, **options):
    pd.DataFrame({"text": [text]}).to_csv(tmp_path / "w.csv", index=False)
    return set(bayesda.read_table(tmp_path / "w.csv", text="text", **options))


@pytest.mark.parametrize(
    "words",
    [
        "किसान खेती खिलाड़ी",
        "விவசாயி தண்ணீர்",
        "물 집",
        "brca1 h5n1 il-6 il-2 3m",
        "fire system interest bill amount",
        "vitamin c o'brien u.s.",
    ],
)
def test_words_are_kept_whole(tmp_path, words):
    assert words_in(tmp_path, f"The {words.upper()}, of 1,987.5") == set(words.split())


def test_function_words_can_be_kept_or_named(tmp_path, cli):
    text = "OPEC’s oil isn't in the news"
    assert words_in(tmp_path, text) == {"opec", "oil", "news"}
    assert words_in(tmp_path, text, stop_words="none") == {"opec", "oil", "in", "the", "news"}
    assert words_in(tmp_path, text, stop_words=["Oil", "in"]) == {"opec", "the", "news"}
    assert words_in(tmp_path, text, stop_words="english,news") == {"opec", "oil"}
    FRAME.to_csv("t.csv", index=False)
    assert cli("fit", "t.csv", "--text", "Story", "--stop-words", "none", "-o", "m")[0] == 0
    assert "fuel/2.txt" in cli("search", "m", "t.csv", "--query", "by", "-k", 1)[1]


def test_documents_with_no_header(tmp_path):
    (path := tmp_path / "t.txt").write_text("food\tbread, hot\nfood\tsoup\ncars\ttyre, cold\n")
    with pytest.raises(ValueError, match="--no-header"):
        bayesda.read_table(path, text="1")
    assert list(bayesda.read_table(path, text="1", header=False).sum(axis=1)) == [2, 1, 2]


def test_an_earlier_model_of_words_cuts_text_as_it_did(cli):
    path = Path(__file__).parents[1] / "saved" / "version-3-words.model"
    first, second = (word for word in bayesda.load(path).bins[:2])
    Path("t.csv").write_text(f"id,text\na,{first}-19 o'{second}\nb,{first} {second}\n")
    assert cli("distances", path, "t.csv", "--text", "text", "-o", "d.npy")[0] == 0
    assert not np.load("d.npy").any()


def test_adding_a_folder_keeps_an_index_in_step(cli, folder):
    cli("fit", folder, "-o", "m", "--dimensions", 2)
    cli("search", "m", folder, "--save-index", "i")
    assert "Added 0 new files, and left 5 unchanged" in cli("search", "i", "--add", folder)[2]
    (folder / "fuel" / "6.txt").write_text("crude oil")
    (folder / "fuel" / "3").write_text("wheat harvest")
    (folder / "fuel" / "2.txt").write_text("zebra")
    (folder / "grain" / "5.md").unlink()
    said = cli("search", "i", "--add", folder)[2]
    assert "Added 1 new file, replaced 1 that had changed ('fuel/3'), and left 2" in said
    assert "Kept 'grain/5.md'" in said
    index = bayesda.load_index("i")
    assert set(index.ids[index.live]) == {*TEXTS, "fuel/6.txt"} - {"fuel/2.txt"}
    assert "fuel/3\t0" in cli("search", "i", "--query", "wheat harvest", "-k", 1)[1]
