"""What names only suggest stops the read, and each answer that the error offers settles it."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayesda

ANSWER = re.compile(r"pass (--.*?) \((\w+)=(.*?)\)(?=\. |$)")

# Each file; the shape under the first answer to every doubt; and that under the last.
FILES = {
    "notes": (
        "ID No,Latitude,Depth,cod,eel,ray;501,70.1,310,12,0,3;502,70.4,280,30,2,0;"
        "505,71.0,350,4,9,1;506,71.2,295,0,14,6",
        (4, 3),
        (4, 5),
    ),
    "codes, totals and shares": (
        "area,area_fips,red,blue,total_votes,share_red;n,01001,120,80,205,0.5854;"
        "n,01003,300,90,396,0.7576;s,01005,75,60,137,0.5474",
        (3, 2),
        (3, 5),
    ),
    "species in rows": (
        ",bog,heath,wood;Alpha.prima,20,1,0;Beta tertia,0,4,30;Gamma_quarta,7,7,2;"
        "Delta.sexta,2,5,0",
        (3, 4),
        (4, 3),
    ),
    "both totals": (
        'id,a,b,c,"all, summed";p,1,2,3,6;q,4,1,0,5;r,2,2,5,9;s,0,3,3,6;Total,7,8,11,26',
        (4, 3),
        (5, 4),
    ),
    "a length beside samples": (
        "id,Length,p,q;k__A|p__B,900,4,2;k__A|p__C,1200,1,9;k__A|p__D,700,3,3",
        (2, 3),
        (3, 3),
    ),
    "mixed units": ("id,Fe (%),Cu (ppm),Zn (ppm);p,4,20,70;q,2,90,30", (2, 2), (2, 3)),
    "a long table": (
        "pond,critter,seen;"
        + ";".join(f"{p},{c},{len(p + c)}" for p in "pq" for c in ("a", "bb", "ccc")),
        (2, 3),
        None,
    ),
}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text):
    Path("t.csv").write_text(text.replace(";", "\n"))


def answers(which):
    """Return the flags and the keywords of one answer to each question about the file."""
    with pytest.raises(ValueError, match="question") as error:
        bayesda.read_table("t.csv")
    flags, options = [], {}
    for line in str(error.value).splitlines()[1:]:
        typed, option, text = ANSWER.findall(line)[which]
        value = ast.literal_eval(text)
        options[option] = options.get(option, []) + value if isinstance(value, list) else value
        flags += shlex.split(typed)
    return flags, options


@pytest.mark.parametrize("name", FILES)
def test_following_the_advice_gives_the_table(name, cli):
    text, *shapes = FILES[name]
    write(text)
    code, _, said = cli("fit", "t.csv", "-o", "m")
    assert (code, Path("m").exists()) == (1, False)
    assert "\n- " in said
    for which, shape in zip((0, -1), shapes, strict=True):
        if shape:
            flags, options = answers(which)
            assert bayesda.read_table("t.csv", **options).shape == shape
            assert (
                "{} samples × {} bins".format(*shape) in cli("fit", "t.csv", "-o", "m", *flags)[2]
            )


def test_a_model_settles_its_own_columns_and_no_new_one(cli):
    table = pd.DataFrame(np.random.default_rng(0).poisson([30, 20, 9, 3, 2], (9, 5)) + 1)
    table = table.set_axis([*"abcd", "Depth"], axis=1).rename("s{}".format)
    table.to_csv("t.csv")
    table.assign(Total=500).to_csv("u.csv")
    for pooling in ((), ("--top", 2)):
        assert cli("fit", "t.csv", "--keep", "Depth", "-o", "m", *pooling)[0] == 0
        assert cli("distances", "m", "t.csv")[0] == 0
    assert "'Total' may not be a bin" in cli("distances", "m", "u.csv")[2]
    assert "no bin or sample 'Dpth'" in cli("fit", "t.csv", "--keep", "Dpth", "-o", "m")[2]


def test_a_bad_cell_is_told_with_the_doubts():
    write("id,Latitude,Longitude,a,b;p,50,-3,4,1;q,51,-2,2,9")
    with pytest.raises(ValueError, match=r"is negative .*\n- 'Latitude', 'Longitude' may not"):
        bayesda.read_table("t.csv")
    assert_array_equal(bayesda.read_table("t.csv", **answers(0)[1]), [[4, 1], [2, 9]])


def test_what_the_sums_prove_is_done_and_said(capsys):
    write("id,time,a,year,c;p,7,20,30,50;q,80,45,15,40;r,900,70,25,5")
    assert list(bayesda.read_table("t.csv")) == ["a", "year", "c"]
    assert "Left out 'time', because the other columns sum to 100" in capsys.readouterr().err
    assert bayesda.read_table("t.csv", quiet=True).shape == (3, 3)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("last", ["<0.25", "pan", "0.1"])
def test_sizes_head_the_rows_of_samples_that_sum(last):
    write(f"size_mm,P1,P2,P3,P4;2,5,10,1,20;1,15,30,9,40;0.5,50,40,30,25;{last},30,20,60,15")
    table = bayesda.read_table("t.csv")
    assert list(table) == ["2", "1", "0.5", last]
    assert list(table.loc["P1"]) == [5, 15, 50, 30]


@pytest.mark.parametrize(
    "ids", [["North; Upper; Spring", "South; Lower; Autumn"], ["Old field", "Wet meadow"]]
)
def test_ordinary_ids_raise_no_doubt(ids):
    pd.DataFrame([[5, 1, 9], [2, 7, 3]], ids, ["clover", "rye", "Total P"]).to_csv("t.csv")
    assert list(bayesda.read_table("t.csv").index) == ids


def test_metadata_whose_ids_have_no_heading():
    write('"",group,site;s1,ill,north;s2,well,south')
    assert bayesda.read_labels("t.csv", "group").to_dict() == {"s1": "ill", "s2": "well"}


def test_a_gene_may_have_the_name_of_a_note():
    genes = [f"G{k}" for k in range(200)] + ["LAT"] + [f"M{k}" for k in range(200)]
    pd.DataFrame(np.ones((2, 401), int), ["p", "q"], genes).to_csv("t.csv")
    assert bayesda.read_table("t.csv").shape == (2, 401)


@pytest.mark.parametrize("blank", ["NA", ""])
@pytest.mark.parametrize("has_ids", [False, True])
def test_ranks_that_overlap_count_once(blank, has_ids):
    rows = "B,_,_,100,100;B,Aota,_,70,40;B,Aota,Prima,50,10;B,Aota,Secunda,20,30;B,Bota,_,30,60"
    lines = f"Kingdom,Phylum,Genus,p,q;{rows};B,Bota,Tertia,30,60".replace("_", blank).split(";")
    write(";".join(f"t{k}," * has_ids + line for k, line in enumerate(lines)))
    assert_array_equal(bayesda.read_table("t.csv"), [[50, 20, 30], [10, 30, 60]])
    assert_array_equal(bayesda.read_table("t.csv", rank="phylum"), [[70, 30], [40, 60]])


def test_lda_c_takes_its_words_from_beside_it():
    Path("t.ldac").write_text("3 3:2 0:1 2:5\n0\n2 3:1 1:4\n")
    Path("t.ldac.vocab").write_text("ash\nbeech\ncedar\nelm\nfir\n")
    table = bayesda.read_table("t.ldac")
    assert list(table) == ["ash", "beech", "cedar", "elm", "fir"]
    assert_array_equal(table, [[1, 0, 5, 2, 0], [0] * 5, [0, 4, 0, 1, 0]])
