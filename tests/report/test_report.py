import html
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import survey_like

import bayesda
from bayesda import plots

NAMES = {
    "bank": "<b>x</b>",
    "price": "=1+1",
    "goal": r"$\frac$",
    "oven": "</td><script>document.title='run'</script>",
}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    words, themes, _ = bayesda.synthetic_table(900, words=25)
    path, table = tmp_path_factory.mktemp("report") / "report.html", words.rename(columns=NAMES)
    labels = themes.replace("land", "<i>land")
    bayesda.report(bayesda.fit(table, "laplace"), path, table[:200], labels, evaluate=True)
    return path


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_page_is_complete_and_self_contained(page):
    text = page.read_text(encoding="utf-8")
    for part in (
        "Whether to trust it",
        "simulations",
        "90% credible interval",
        "learned distance wins",
    ):
        assert part in text
    assert "cannot fail" not in text
    assert "of draws" in text
    assert set(re.findall(r'(?:src|href)="(\w*)', text)) == {"data"}
    assert "http" not in re.sub(r'base64,[^"]*|http-equiv', "", text)


@pytest.mark.slow
def test_names_stay_text_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    dom = re.sub(r' title="[^"]*"', "", dom)
    assert "&lt;b&gt;x&lt;/b&gt;" in dom
    assert "<script" not in dom
    assert dom.count("<img") >= 7


def test_the_page_confirms_nothing_that_fails(cli, tmp_path):
    table = survey_like(100, 8)[0]
    table[:] = np.random.default_rng(0).permuted(table, axis=0)
    table.to_csv("t.csv")
    for flags in ([], ["--resamples", 20]):
        cli("fit", "t.csv", "-o", "m", *flags)
        assert cli("report", "m", "-o", "r.html")[0] == 0
        text = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert ("No pair of bins goes together" in text, "<td>confirmed" in text) == (True, False)
    assert "--table" in cli("report", "m", "--label", "x", "-o", "r.html")[2]


def test_the_heat_map_is_the_affinity_ordered_by_theme(model, ax):
    assert plots.affinity(model, ax) is ax
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert_allclose(ax.images[0].get_array().filled(1), model.to_frame().loc[names, names])
    assert np.count_nonzero(np.diff([model.bins.index(name) // 5 for name in names])) == 3


def test_long_lineages_are_shortened(words, ax):
    lineages = [f"k__Bacteria; p__Firmicutes; g__Genus{k % 10}; s__species; t__" for k in range(20)]
    fit = bayesda.fit(words.set_axis([f"d__{k}; {x}" for k, x in enumerate(lineages)], axis=1))
    names = {label.get_text() for label in plots.dendrogram(fit, ax).get_yticklabels()}
    assert len(names) == 20
    assert "Genus0 species (11)" in names


def test_the_transport_picture_draws_each_move(model, words, ax):
    a, b = words.iloc[0], words.iloc[1]
    assert len(plots.transport(model, a, b, ax).lines) == len(model.transport_plan(a, b))


def test_the_triangle(model, ax):
    plots.triangle(model, ax, bins=["bank", "price", "oven"])
    assert [text.get_text() for text in ax.texts] == ["bank", "price", "oven"]
    with pytest.raises(ValueError, match="three"):
        plots.triangle(model, ax)
    with pytest.raises(ValueError, match="no posterior"):
        plots.intervals(model, ax)


@pytest.mark.slow
def test_one_command_goes_from_a_file_to_a_page_that_remakes_itself(cli, tmp_path):
    table, sites = survey_like(90, 12)
    table.iloc[0] //= 100
    table.assign(site=sites).to_csv("my table.csv")
    flags = "--label", "site", "--min-total", 1000, "--resamples", 20, "-o", "r.html"
    assert cli("report", "my table.csv", *flags)[0] == 0
    text = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    for part in (
        "The 3 groups of 'site' differ",
        "a total under 1,000: 's0'",
        "PERMANOVA (Anderson",
    ):
        assert part in text
    assert cli(*shlex.split(re.search("<pre>bayesda (.*)</pre>", text)[1]))[0] == 0
    assert html.unescape((tmp_path / "r.html").read_text(encoding="utf-8")) == text


def test_a_shuffled_table_gets_a_page_that_claims_nothing(tmp_path):
    table, sites = survey_like(90, 12)
    table[:] = np.random.default_rng(0).permuted(table, axis=0)
    bayesda.report(
        bayesda.fit(table, resamples=20), tmp_path / "r.html", table, sites, evaluate=True
    )
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    for part in ("no difference beyond chance", "No pair of bins", "No distance beats chance"):
        assert part in text
    assert ("<td>unconfirmed" in text, "<td>confirmed" in text) == (True, False)


@pytest.mark.slow
def test_a_difference_in_depth_is_no_headline(tmp_path):
    rng, deep = np.random.default_rng(0), np.arange(60) % 2
    table = rng.multinomial(np.where(deep, 5000, 150), 0.7 ** np.arange(25) * 0.3)

    def headlines(**options):
        bayesda.report(bayesda.fit(table), tmp_path / "r.html", table, deep, **options)
        return (tmp_path / "r.html").read_text(encoding="utf-8").partition("Whether to trust")[0]

    scored = headlines(evaluate=True)
    assert re.search("no difference beyond chance.*No distance beats chance", scored, re.S)
    assert "no difference between them is claimed" in (raw := headlines(rarefy=False))
    assert "pseudo-F" not in raw
