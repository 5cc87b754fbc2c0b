"""What the two retrieval experiments share: arguments, a cache of stages, and the figures."""

import argparse
import sys
import tarfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import matplotlib.pyplot as plt
import pandas as pd

import bayesda
from bayesda import plots

METHODS = {
    "auto": {},
    "em, sharpened": {"method": "em", "sharpen": True},
    "em, whole rows": {"method": "em", "sharpen": False},
    "em-literal": {"method": "em-literal"},
}


def arguments(description: str | None) -> argparse.Namespace:
    """Parse the command line, and make the folders."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="the corpus, as a tar archive or a folder")
    parser.add_argument("-o", "--output", type=Path, default=Path("figures"))
    parser.add_argument(
        "--cache", type=Path, default=Path(".stages"), help="delete it to start afresh"
    )
    args = parser.parse_args()
    if not args.corpus.exists():
        parser.error(f"{args.corpus} does not exist")
    args.output.mkdir(parents=True, exist_ok=True)
    return args


def files(corpus: Path, suffix: str) -> dict[str, bytes]:
    """The contents of an archive's or a folder's files, in order of name."""
    if corpus.is_dir():
        found = {
            x.relative_to(corpus).as_posix(): x.read_bytes() for x in corpus.rglob(f"*{suffix}")
        }
    else:
        with tarfile.open(corpus) as archive:
            found = {
                x.name: archive.extractfile(x).read() for x in archive if x.name.endswith(suffix)
            }
    if not found:
        raise SystemExit(f"{corpus} holds no {suffix} files")
    return dict(sorted(found.items()))


def stage(args: argparse.Namespace, function: Callable[..., Any], *inputs: Any) -> Any:
    """Run a function, or take its result for the same inputs from the cache."""
    print(f"== {function.__name__}", *(x for x in inputs if isinstance(x, int)), file=sys.stderr)
    return joblib.Memory(args.cache, verbose=0).cache(function)(*inputs)


def compare(table: pd.DataFrame, labels: pd.Series, queries: int | None) -> bayesda.Evaluation:
    """Fit each method without the labels, and score it beside the fixed distances."""
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        fits = {name: bayesda.fit(table, **options) for name, options in METHODS.items()}
    return bayesda.evaluate(table, labels, fits, unlabelled="wrong", queries=queries, progress=True)


def draw_curves(result: bayesda.Evaluation, title: str, path: Path) -> None:
    """A precision-recall figure."""
    print(f"\n{title}\n{result}", flush=True)
    ax = plots.precision_recall(result)
    ax.set_title(title)
    ax.figure.savefig(path, dpi=100)


def draw_areas(results: dict[int, bayesda.Evaluation], title: str, path: Path) -> None:
    """The area under the curve against the number of topics."""
    areas = pd.DataFrame({k: x.scores["mean_average_precision"] for k, x in results.items()})
    print(f"\n{title}\n{areas.round(3)}", flush=True)
    figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name, row in areas.iterrows():
        ax.plot(row, "o-" if name in METHODS else "--", label=name)
    ax.set(title=title, xlabel="topics", ylabel="area under the precision-recall curve")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path, dpi=100)
