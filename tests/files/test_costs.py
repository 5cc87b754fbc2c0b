"""Costs and word vectors, as people save them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesda
from bayesda._files import cost_files

COST = [[0, 2, 5], [2, 0, 4], [5, 4, 0]]


@pytest.fixture
def made(cli):
    """Make a metric from a file's content. Return it, or ``None``, and what was said."""

    def make(content, *flags):
        Path("in.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        code, _, said = cli("metric", "in.txt", "-o", "m", *flags)
        return None if code else bayesda.load("m"), said

    return make


@pytest.mark.parametrize(
    "text",
    [
        "3\nash 0 2 5\nelm 2 0 4\noak 5 4 0\n",
        "    3\r\nash       0.0 2.0\r\n 5.0\r\nelm       2.0 0.0\r\n 4.0\r\noak       5 4 0\r\n",
        "3\nash\nelm\t2\noak\t5\t4\n",
        "3\nash 0\nelm 2 0\noak 5 4 0\n",
        "3\nash 2 5\nelm 4\noak\n",
        ",ash,elm,oak\nash,0,,\nelm,2,0,\noak,5,4,0\n",
        ",ash,elm,oak\nash,0\nelm,2,0\noak,5,4,0\n",
        ";ash;elm;oak\nash;-;2,0;5,0\nelm;;-;4,0\noak;;;-\n",
        '\ufeff"",ash,elm,oak\nash,NA,NA,NA\nelm,2,NA,NA\noak,5,4,NA\n',
    ],
)
def test_phylip_and_triangles(made, text):
    metric, said = made(text)
    assert metric, said
    assert metric.bins == ("ash", "elm", "oak")
    assert_array_equal(metric.ground_cost, COST)


def test_phylips_names_may_be_numbers_or_hold_spaces(made):
    assert made("3\n101\n102 2\n103 5 4\n")[0].bins == ("101", "102", "103")
    assert made("2\nRed oak   0 2\nElm       2 0\n")[0].bins == ("Red oak", "Elm")
    assert "as in PHYLIP" in made("4\nash 0 2 5\nelm 2 0 4\noak 5 4 0\n")[1]


def test_a_triangle_of_zeros_is_a_question(made):
    text = ",ash,elm,oak\nash,0,0,0\nelm,2,0,0\noak,5,4,0\n"
    assert "--mirror. If those moves are free, pass --no-mirror" in made(text)[1]
    assert_array_equal(made(text, "--mirror")[0].ground_cost, COST)
    assert_array_equal(made(text, "--no-mirror")[0].ground_cost, np.tril(COST))
    assert "is empty" in made(text.replace("ash,0,0,0", "ash,0,,1"))[1]


def test_axes_that_differ_only_in_letter_case_are_said_to(made):
    assert "only in letter case" in made(",ASH,ELM\nash,0,2\nelm,2,0\n")[1]
    said = made(",ASH,OAK\nash,0,2\nelm,2,0\n")[1]
    assert "the same bins on both axes" in said
    assert "letter case" not in said


def test_what_is_no_cost_is_refused(made):
    assert "similarities" in made("# scores\n   a b c\na 4 -1 -2\nb -1 5 0\nc -2 0 6\n")[1]
    assert "zero everywhere" in made(",a,b\na,0,0\nb,0,0\n")[1]
    with pytest.raises(ValueError, match="similarities"):
        bayesda.Metric(np.corrcoef(np.random.default_rng(0).random((5, 9))))
    with pytest.raises(ValueError, match="all the same"):
        bayesda.Metric.from_coordinates(np.ones((3, 2)))


def test_words_with_spaces_and_words_that_repeat(made):
    metric, said = made("pear 1 0 \n. . . 0 1 \n# 2 2 \npear 9 9 \n1 4 0\n", "--word-vectors")
    assert metric.bins == ("pear", ". . .", "#", "1")
    assert metric.ground_cost[0, 3] == 3
    assert "first of 1 repeated word: 'pear'" in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"3 2\np\xc3\xa8re 1 0\ncaf\xc3 0 1\nthe 2 2\n", "the word on line 3 is not utf-8"),
        (b"5 2\npear 1 0\nplum 0 1\n", "promises 5 words, but it has 2"),
        (b"2 2\npear 1 0\nplum 0", "line 3 should have a word and 2 numbers, but has 1"),
        (b"2 2\npear 1 0\nplum 0 1 7\n", "but has 3"),
        (b"pear 1 0\nplum x 1\n", "line 2, of 'plum', holds what is not a number"),
        (b"9000000 300\n", "past the limit of 4,000,000. Keep only the words"),
    ],
)
def test_damaged_vectors_are_refused_with_the_place(made, content, cause):
    assert cause in made(content, "--word-vectors")[1]


def test_vectors_are_cut_to_a_tables_words_in_their_own_case(made, cli, monkeypatch):
    monkeypatch.setattr(cost_files, "MAX_POINTS", 4)
    vectors = "Hund 0 0\nheute 4 4\nKredit 9 8\nkommt 5 0\nEssen 0 1\nessen 0 7\n"
    Path("t.csv").write_text("id,text\na,Hund kommt\nb,KREDIT Kommt\nc,Essen\nd,essen Welpe\n")
    assert "--words-of" in made(vectors, "--word-vectors")[1]
    metric, said = made(vectors, "--word-vectors", "--words-of", "t.csv", "--text", "text")
    assert metric.bins == ("Hund", "Kredit", "kommt", "Essen", "essen")
    assert "lacks 1 of the table's: 'welpe'" in said
    assert cli("distances", "m", "t.csv", "--text", "text", "-o", "d.npy")[0] == 0
    assert_allclose(np.load("d.npy")[[0, 2], [1, 3]], [np.hypot(9, 8) / 2, 6])
    with pytest.warns(bayesda.BayesdaWarning, match="'welpe'"):
        table = metric.align(bayesda.read_table("t.csv", text="text"))
    assert_allclose(metric.distances(table)[0, 1], np.hypot(9, 8) / 2)
