"""Every example in the README and the docs runs, and what the docs say of the source is so.

A page's examples run in order, in a folder that holds small stand-ins for the reader's own files.
"""

import importlib.util
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import random_tree
from scipy.spatial.distance import cdist

import bayesda

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(x.relative_to(ROOT).as_posix() for x in ROOT.glob("docs/**/*.md"))]
WORDS = {
    "oil": ["opec", "cuts", "crude", "output", "petroleum", "barrel", "price", "refinery"],
    "farm": ["wheat", "harvest", "grain", "corn", "rain", "export", "price", "tonnes"],
}


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def outputs(page):
    """Return what the page says that its Python prints, which is the text right after the code."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n[^`]*```\n\n```text\n(.*?)```", text, re.S)


def commands(page):
    """Return the page's ``bayesda`` commands. Its other lines install or test the package."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bayesda ")]


def write_tables(rng):
    """Write a table of counts with what describes it, under each name that the docs use."""
    table, themes, truth = bayesda.synthetic_table(200)
    about = pd.DataFrame(
        {
            "group": np.where(themes.isin(["finance", "land"]), "control", "case"),
            "subject": [f"person{k % 20}" for k in range(200)],
            "age": rng.integers(20, 70, 200),
            "sex": rng.choice(["f", "m"], 200),
        },
        table.index,
    )
    about.to_csv("metadata.csv")
    Path("counts").mkdir()
    table.to_parquet("counts/part.parquet")

    names = pd.Index([f"sample{k}" for k in range(200)], name="id")
    table, about = table.set_axis(names), about.set_axis(names)
    table[:180].join(about["group"]).to_csv("table.csv")
    table[180:190].to_csv("more.csv")
    table[190:].to_csv("queries.csv")
    bayesda.fit(table[:180]).save("table.model")
    pd.DataFrame(cdist(table, table), names, names).to_csv("unifrac.tsv", sep="\t")

    lines = table.rename_axis(index="sample", columns="taxon").stack().rename("count").reset_index()
    lines.to_csv("counts.csv", index=False)
    lines.set_axis(["pond", "critter", "seen"], axis=1).assign(date="May").to_csv(
        "survey.csv", index=False
    )

    bayesda.ground_cost(truth).to_csv("costs.csv")
    points = pd.DataFrame(rng.normal(size=(20, 3)), table.columns, ["x", "y", "z"])
    points.rename_axis("id").to_csv("points.csv")
    points.to_csv("glove.txt", sep=" ", header=False)

    otus = (100 * table).T.rename_axis("#OTU ID")
    otus.to_csv("sokol-taxatable.txt", sep="\t")
    otus.to_csv("moving-pictures-table.tsv", sep="\t")
    diagnosis = about["group"].map({"control": "Healthy", "case": "Crohn's disease"})
    diagnosis.rename("Var").rename_axis("#SampleID").to_csv("sokol-healthy-cd.txt", sep="\t")
    about.rename(columns={"group": "body-site"}).to_csv("moving-pictures-metadata.tsv", sep="\t")


def write_tree_and_line(rng):
    table = pd.read_csv("table.csv", index_col=0).drop(columns="group")
    table.set_axis([f"t{k}" for k in range(20)], axis=1).to_csv("otus.csv")
    about = pd.read_csv("metadata.csv", index_col=0)[:180]
    about.assign(group=about["subject"].str.len()).set_axis(table.index).to_csv("metadata.csv")
    Path("tree.nwk").write_text(random_tree(rng, 25)[0])
    lines = (f"t{k}\tk__K; p__P; c__C; o__O; f__F; g__G{k % 7}\n" for k in range(20))
    Path("taxonomy.tsv").write_text("Feature ID\tTaxon\n" + "".join(lines))
    table.set_axis(np.geomspace(0.5, 200, 20).round(2), axis=1).to_csv("loess.csv")


def write_documents(rng):
    """Write stories on two subjects, in folders and in a table. Return some further ones."""
    topics = list(WORDS) * 25
    texts = [" ".join(rng.choice(WORDS[topic], 12)) for topic in topics]
    for k, (topic, text) in enumerate(zip(topics, texts, strict=True)):
        folder = Path("stories", topic) if k < 46 else Path("new")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{k}.txt").write_text(text)
    reviews = pd.DataFrame({"title": "news", "body": texts, "topic": topics})
    reviews.index = pd.Index([f"review{k}" for k in range(50)], name="id")
    reviews[:46].to_csv("reviews.csv")
    return reviews[46:]


def write_images(rng):
    cv2 = pytest.importorskip("cv2")
    Path("images").mkdir()
    for k in range(8):
        noise = rng.integers(256, size=(64, 64), dtype=np.uint8)
        cv2.imwrite(f"images/{k}.png", cv2.resize(noise, (256, 256)))


@pytest.fixture
def page(request, tmp_path, monkeypatch):
    """Go to a folder that has the files which a page speaks of, and return the page's name."""
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    write_tables(rng)
    more_reviews = write_documents(rng)
    if request.param == "docs/tutorial.md":  # Its commands use the files that its Python writes.
        table, themes, _ = bayesda.synthetic_table(200)
        table.join(themes).to_csv("words.csv")
        bayesda.fit(table).save("words.model")
    if request.param == "docs/distances.md":
        write_tree_and_line(rng)
    if request.param == "docs/tables.md":
        more_reviews.to_csv("more.csv")
    if request.param == "docs/documents.md":
        write_images(rng)
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], indirect=True)
def test_a_pages_python_runs_and_prints(page):
    script = "\n".join(blocks(page, "python"))
    for optional in {"distributed", "faiss"} & set(re.findall(r"\w+", script)):
        if not importlib.util.find_spec(optional):
            pytest.skip(f"{optional} is not installed")
    # A fresh process shows that the page imports all that it uses.
    command = [sys.executable, "-X", "utf8", "-c", script]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout
    assert "nan" not in done.stdout.split()
    printed = "".join(f"{line.rstrip()}\n" for line in done.stdout.splitlines())
    for shown in outputs(page):
        assert shown in printed


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], indirect=True)
def test_a_pages_commands_run_and_give_their_output(page, cli):
    for arguments in commands(page):
        code, output, errors = cli(*arguments)
        assert code == 0, (arguments, errors)
        if "-o" in arguments:
            assert Path(arguments[arguments.index("-o") + 1]).stat().st_size, arguments
        else:
            assert output or "Saved" in errors, arguments


def test_the_tutorial_shows_output_for_the_tests_to_check():
    assert len(outputs("docs/tutorial.md")) >= 8


def text_of_all_pages():
    pages = [*PAGES, "CONTRIBUTING.md"]
    return "".join((ROOT / page).read_text(encoding="utf-8") for page in pages)


def test_the_files_that_the_docs_name_exist():
    text = text_of_all_pages()
    sources = set(re.findall(r"`(_[a-z_]+/[a-z_/]*(?:\.py)?)`", text))
    others = set(re.findall(r"`((?:tests|docs|examples|benchmarks|notebooks)/[\w./-]*)", text))
    assert sources
    assert others
    paths = [ROOT / "bayesda" / name for name in sources] + [ROOT / name for name in others]
    assert not [path for path in paths if not path.exists()]


def test_the_docs_name_every_benchmark():
    named = set(re.findall(r"benchmarks/(\w+)\.py", text_of_all_pages()))
    assert named == {path.stem for path in ROOT.glob("benchmarks/*.py")} - {"common", "peers"}


def test_the_lists_of_options_and_commands_are_current():
    updated = runpy.run_path(str(ROOT / "docs/generate.py"))["updated"]
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    assert "| `--min-total` |" in page
    assert updated(page) == page, "run docs/generate.py"


def test_the_site_has_every_page():
    named = re.findall(r"[-:] ([\w/-]+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert sorted(f"docs/{page}" for page in named) == PAGES[1:]


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"])
def test_links_into_the_manual_lead_somewhere(name):
    """The site's builder checks only the links that are written in its own pages."""
    links = re.findall(r"\]\((docs/[\w./-]+)#?([\w-]*)\)", (ROOT / name).read_text("utf-8"))
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", (ROOT / path).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_api_reference_has_every_public_name():
    text = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/api/*.md"))
    assert set(re.findall(r"^::: bayesda\.(\w+)$", text, re.M)) == set(bayesda.__all__)


def test_the_version_is_the_same_everywhere():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["version"] == bayesda.__version__
    assert f"\n## {bayesda.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert f"\nversion: {bayesda.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
