"""What ``lint-imports`` cannot see of the layers."""

import ast
from pathlib import Path

import bayesda

PACKAGE = Path(bayesda.__file__).parent


def nodes(*patterns):
    paths = [path for pattern in patterns for path in PACKAGE.glob(pattern)]
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path.name, node


def test_other_folders_use_no_private_attribute_of_a_fit_a_metric_or_an_index():
    private = {
        "_bins",
        "_cost",
        "_scale",
        "_fitted_rows",
        "_with",
        "_estimate",
        "_searcher",
        "_draws",
    }
    private |= {"_names", "_mixture"}
    folders = "_cli", "_report", "plots", "_files", "_evaluation"
    others = nodes("_estimator.py", *(f"{folder}/*.py" for folder in folders))
    found = [(name, x.attr) for name, x in others if getattr(x, "attr", None) in private]
    assert not found


def test_the_metric_layer_has_no_name_for_affinities_or_draws():
    names = {
        getattr(node, field, None)
        for _, node in nodes("_metric/**/*.py")
        for field in ("id", "attr", "name", "arg")
    }
    assert "GroundCost" in names
    words = ("affinit", "draw", "mixture", "resampl")
    assert not [name for name in filter(None, names) if any(x in name.lower() for x in words)]
