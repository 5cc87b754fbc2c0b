"""What the benchmarks share: the tables, a timer, and Markdown output."""

import contextlib
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("BAYESDA_DATA", ROOT.parent / "shared" / "data"))
TABLES = (
    *("reuters-20", "reuters-50", "reuters-100", "reuters-50-proportions"),
    *("caltech-20", "caltech-40", "caltech-80", "caltech-words-100"),
    *("ravel-100", "hydrochem", "bronze"),
)
TEXT_AND_IMAGES = TABLES[:8]
#: The default was designed on the first part of the panel, and checked on the second.
DESIGN = ("twins", "sokol", "cho", "mites", "olive", "honey", "hydrochem", "mutations")
CHECK = ("david", "cirrhosis", "hmp", "glass", "plants", "ravel-100", "bronze")
PANEL = (*DESIGN, *CHECK)
#: These are held out: they had no part in any choice of method or constant.
UNSEEN = (
    *("gut", "families", "families-otu", "gevers", "kostic", "subjects"),
    *("kimberlite", "amphipods", "soils", "saffron", "jura", "sediments"),
)


def path_of(name: str) -> Path:
    """Where a benchmark table is."""
    for path in DATA.resolve().glob(f"*/{name}.csv.gz"):
        return path
    raise SystemExit(f"{name} is not in {DATA}; set BAYESDA_DATA (see docs/performance.md)")


def load(name: str) -> tuple[np.ndarray, pd.Series]:
    """A benchmark table's histograms and labels."""
    frame = pd.read_csv(path_of(name), keep_default_na=False, dtype={"label": str})
    return np.ascontiguousarray(frame.iloc[:, 2:], dtype=float), frame["label"]


def shares(x: np.ndarray) -> np.ndarray:
    """Rows scaled to sum to 1."""
    return x / x.sum(axis=1, keepdims=True)


def shuffled(x: np.ndarray, seed: int) -> np.ndarray:
    """Each column in an order of its own, which destroys every link between bins."""
    x = np.random.default_rng(seed).permuted(x, axis=0)
    return x[x.any(axis=1)]


def timed(work: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    """Seconds taken, and the result."""
    start = time.perf_counter()
    result = work(*args, **options)
    return time.perf_counter() - start, result


def best(repeats: int, work: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    """The quickest of several runs."""
    return min((timed(work, *args, **options) for _ in range(repeats)), key=lambda run: run[0])


@contextlib.contextmanager
def source_of(commit: str) -> Iterator[Path]:
    """Yield a folder from which an earlier commit's package can be imported."""
    archive = subprocess.check_output(["git", "archive", commit, "bayesda"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        yield Path(folder)


def peak_gib() -> float:
    """This process's peak resident memory, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def heading(*cells: str) -> None:
    """Start a Markdown table."""
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
