import bz2
import gzip
import lzma

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayesda

CLEAN = "id,label,a,b,c\n001,x,1.5,2,0\nNA,y,3,72580,1\ns3,,0,1,4.25\n"
EXPECTED = pd.DataFrame(
    [[1.5, 2, 0], [3, 72580, 1], [0, 1, 4.25]],
    pd.Index(["001", "NA", "s3"], name="id"),
    list("abc"),
    dtype=float,
)
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",z,").replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped the German way": CLEAN.replace(",", ";").replace(".", ",").replace("72580", "72.580"),
    "grouped": CLEAN.replace("72580", '"72,580"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Survey of the lakes\n\n" + CLEAN,
    "padded title": "Survey,,,,\n,,,,\n" + CLEAN,
    "title with commas": "Survey, spring, 2024\n" + CLEAN,
    "comment": "# made by hand, then checked, twice, in May, 2024\n" + CLEAN,
    "units": CLEAN.replace("c\n", "c\n,,-,cells,-\n"),
    "unnamed id": CLEAN[2:],
    "short header": CLEAN[3:],
    "upper case": CLEAN.replace("id,label", "ID,Label"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return bayesda.read_table(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize("name", SAME)
def test_as_people_save_it(read, name):
    assert_frame_equal(read(SAME[name]), EXPECTED)


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed(read, module, suffix):
    packed = module.compress(CLEAN.encode())
    assert_frame_equal(read(packed, f"t.csv.{suffix}"), EXPECTED)
    with pytest.raises(ValueError, match="truncated"):
        read(packed[:-20], f"t.csv.{suffix}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("72580", "oops"), "sample 'NA', column 'b' holds 'oops'"),
        ("a,b\n1,2\nx,3\n4,5\n", "column 'a' holds 'x'"),
        ("id,a,b\np,<0.1,1\nq,<0.1,2\nr,3,2\n", "column 'a' holds '<0.1'"),
        (CLEAN.replace("72580", ""), "sample 'NA', column 'b' is empty"),
        (CLEAN.replace("72580", "-1"), "column 'b' is negative"),
        (CLEAN.replace("72580", "5%"), "percentages"),
        (CLEAN.replace(",c", ",a"), "duplicate column names: 'a'"),
        (CLEAN.replace("s3", "NA"), "duplicate sample names: 'NA'"),
        (CLEAN.replace("s3", ""), "sample number 3 has no name"),
        (CLEAN.replace("4.25", "4,25"), "line 4 has 6 cells"),
        ('id,a,b\np,"72,580",1\nq,2,3\n', "'72,580' is ambiguous"),
        ("id;a;b\np;1.250;1\nq;2;3\n", "'1.250' is ambiguous"),
        ("5,2,3\n4,5,6\n", "first row holds numbers"),
        ("", "empty"),
        ("id,a,b\n", "no rows"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.replace("s3", "é").encode("cp1252"), "encoding"),
    ],
)
def test_nothing_is_guessed(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    text = 'id,a,b\np,"72,580",1\nq,2,3\n'
    assert [read(text, decimal=mark).iat[0, 0] for mark in ".,"] == [72580, 72.58]
    assert read("5,2,3\n4,5,6\n", header=False).to_numpy().tolist() == [[5, 2, 3], [4, 5, 6]]
    assert_frame_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), EXPECTED)
    table = read("a,code,kind,b\n1,007,1,2\n3,008,2,4\n", id="CODE", label="kind")
    assert (list(table.index), list(table.columns)) == (["007", "008"], ["a", "b"])


def test_percentages_are_shares(read):
    assert read("id,a,b\np,12.5%,87.5%\nq,0,100%\n").to_numpy().tolist() == [[0.125, 0.875], [0, 1]]


def test_a_table_without_ids_keeps_its_first_column(read):
    assert read("a,b\n1,2\n2,4\n3,1\n").shape == (3, 2)
