"""The manual's examples run, and what it says of the source is so."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted(x.stem for x in ROOT.glob("docs/*.md") if x.stem not in ("paper", "performance"))


def examples(page):
    return re.findall("```python(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.slow
def test_the_readmes_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(examples("README.md")), names := {})
    assert names["rows"][:, 0].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_each_pages_first_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples(f"docs/{page}.md")[0], {})
    assert capsys.readouterr().out


def test_the_source_files_that_the_manual_names_exist():
    text = "".join(x.read_text(encoding="utf-8") for x in ROOT.glob("docs/*.md"))
    named = set(re.findall(r"`(_[a-z_]+/[a-z_/]*(?:\.py)?)`", text))
    assert named
    assert not [name for name in named if not (ROOT / "bayesda" / name).exists()]


def test_the_shells_do_not_reach_inside_a_fit_or_a_metric():
    shells = [*ROOT.glob("bayesda/_estimator.py")]
    shells += [
        x for name in ("_cli", "_report", "plots") for x in ROOT.glob(f"bayesda/{name}/*.py")
    ]
    private = re.compile(r"\._(?:estimate|space|searcher|draws\(|aligned)|space_of|metric_of")
    assert not {x.name: y for x in shells if (y := private.findall(x.read_text(encoding="utf-8")))}
