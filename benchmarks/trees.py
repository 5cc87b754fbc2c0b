"""All pairs on trees and lines, beside the best peers. Usage: ``trees.py [PART ...]``.

Everything runs on one thread, and our times include making the metric. Striped UniFrac is the
program ``ssu``, from Debian's ``unifrac-tools``. It reads files, so against it we parse the Newick
file too. scikit-bio takes a ``TreeNode``, so against it we take the same one. It gets the tree
with only the table's tips, and the time to cut that out is not counted.
"""

import os

if __name__ == "__main__":
    os.environ |= dict.fromkeys(
        ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
    )

import io
import itertools
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, best, heading, row, shares, timed
from ot.lp.emd_wrap import emd_1d_sorted
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import bayesda


def random_tree(tips: int, rng: np.random.Generator) -> str:
    """Newick text, made by joining two clades at random until one is left."""
    clades = [f"t{k}" for k in range(tips)]
    while len(clades) > 1:
        parts = []
        for _ in range(2):
            k = rng.integers(len(clades))
            clades[k], clades[-1] = clades[-1], clades[k]
            parts.append(f"{clades.pop()}:{rng.exponential(0.05):.6f}")
        clades.append(f"({','.join(parts)})")
    return clades[0] + ";"


def random_study(samples: int, tips: int) -> tuple[str, pd.DataFrame]:
    """A tree, and counts of 10,000 reads whose tips differ widely in abundance."""
    rng = np.random.default_rng(0)
    usual = rng.normal(0, 2, tips)
    counts = [
        rng.multinomial(10_000, shares(np.exp(rng.normal(usual, 2)[None]))[0])
        for _ in range(samples)
    ]
    table = pd.DataFrame(np.array(counts, np.int32)).add_prefix("t").rename("s{}".format)
    return random_tree(tips, rng), table


def real_study() -> tuple[str, pd.DataFrame]:
    """The shared study, without the bins that its tree lacks, which the peers refuse."""
    with zipfile.ZipFile(DATA / "tree" / "tree.qza") as archive:
        text = archive.read(next(x for x in archive.namelist() if x.endswith(".nwk"))).decode()
    table = bayesda.read_table(DATA / "tree" / "table.qza")
    return text, table.loc[:, table.columns.isin(bayesda.Metric.from_tree(text).bins)]


def striped(folder: Path, table: pd.DataFrame) -> float:
    """Seconds for Striped UniFrac in single precision, which is its quickest."""
    import biom
    import h5py

    if not shutil.which("ssu"):
        return np.nan
    with h5py.File(folder / "table.biom", "w") as file:
        biom.Table(table.to_numpy().T, table.columns, table.index).to_hdf5(file, "a benchmark")
    command = "ssu -i table.biom -t tree.nwk -m weighted_unnormalized_fp32 -r hdf5 -o out.h5"
    return best(3, subprocess.run, command.split(), cwd=folder, check=True, capture_output=True)[0]


def on_tree(tree: object, table: pd.DataFrame) -> np.ndarray:
    """Our whole job."""
    return bayesda.Metric.from_tree(tree).distances(table)


def on_saved(path: Path, table: pd.DataFrame) -> np.ndarray:
    """Our job, once ``bayesda metric`` has parsed the tree."""
    return bayesda.load(path).distances(table)


def trees() -> None:
    """Print a row for each study."""
    import skbio

    studies = {
        "500 tips": random_study(1000, 500),
        "6,000 tips": random_study(400, 6000),
        "`tree/`": real_study(),
    }
    heading(
        *("tree", "samples", "from a `TreeNode`, s", "× scikit-bio", "× its Numba engine"),
        *("from the file, s", "× Striped UniFrac", "the same, from a saved metric"),
    )
    for name, (text, table) in studies.items():
        node = skbio.TreeNode.read(io.StringIO(text), convert_underscores=False)
        ours, found = best(4, on_tree, node, table)
        arguments = "weighted_unifrac", table.to_numpy().astype(int)
        options = {"tree": node.shear(list(table)), "taxa": list(table), "validate": False}
        default, expected = timed(skbio.diversity.beta_diversity, *arguments, **options)
        numba = best(2, skbio.diversity.beta_diversity, *arguments, engine="numba", **options)[0]
        np.testing.assert_allclose(found, expected.data, 1e-9, 1e-12)
        del node, options
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tree.nwk").write_text(text)
            parsing = best(3, on_tree, Path(folder, "tree.nwk"), table)[0]
            bayesda.Metric.from_tree(text).save(Path(folder, "metric"))
            saved = best(3, on_saved, Path(folder, "metric"), table)[0]
            peer = striped(Path(folder), table)
        ratios = f"{default / ours:.0f}", f"{numba / ours:.1f}"
        from_files = f"{parsing:.3f}", f"{peer / parsing:.1f}", f"{peer / saved:.1f}"
        row(name, len(table), f"{ours:.3f}", *ratios, *from_files)


def on_line(points: np.ndarray, x: np.ndarray, squared: bool) -> np.ndarray:
    """Our whole job."""
    return bayesda.Metric.from_coordinates(points, squared).distances(x)


def cumulative(points: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The formula, in NumPy and SciPy."""
    return pdist(np.cumsum(shares(x), axis=1)[:, :-1] * np.diff(points), "cityblock")


def pot_kernel(points: np.ndarray, x: np.ndarray) -> np.ndarray:
    """POT's compiled merge, with none of its checks or sorting."""
    pairs = itertools.combinations(shares(x), 2)
    return np.array([emd_1d_sorted(a, b, points, points, "sqeuclidean")[2] for a, b in pairs])


def lines() -> None:
    """Print a row for each size."""
    rng = np.random.default_rng(0)
    heading("bins", "rows", "ms", "× `cumsum` and `pdist`", "squared, ms", "× POT's kernel")
    for bins, rows in ((256, 300), (256, 1500), (2000, 300), (2000, 800)):
        points, x = np.sort(rng.random(bins)), rng.gamma(1, size=(rows, bins))
        cells = []
        for squared, peer in ((False, cumulative), (True, pot_kernel)):
            ours, found = best(3 if squared else 9, on_line, points, x, squared)
            theirs, expected = best(1 if squared else 9, peer, points, x)
            np.testing.assert_allclose(squareform(found), expected, 1e-7)
            cells += [f"{1000 * ours:,.1f}", f"{theirs / ours:.1f}"]
        row(f"{bins:,}", f"{rows:,}", *cells)


def peaks() -> None:
    """Print the time and the memory for 1,000 rows of ten peaks, on 200,000 bins."""
    rng, bins = np.random.default_rng(0), 200_000
    cells = np.repeat(np.arange(1000), 10), rng.integers(bins, size=10_000)
    x, points = sparse.csr_array((rng.random(10_000), cells), (1000, bins)), rng.random((bins, 2))
    metrics = {
        "a line": bayesda.Metric.from_coordinates(points[:, 0]),
        "a tree": bayesda.Metric.from_tree(random_tree(bins, rng)),
        "the general solver, in a plane": bayesda.Metric.from_coordinates(points),
    }
    heading("cost", "all pairs", "ten neighbours", "vectors")
    for name, metric in metrics.items():
        cells = []
        for work, *tables in ((metric.distances, x), (metric.nearest, x, x), (metric.embed, x)):
            seconds = best(2, work, *tables)[0]
            tracemalloc.start()
            work(*tables)
            cells.append(f"{seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
            tracemalloc.stop()
        row(name, *cells)


def large() -> None:
    """Print the time and the memory at ten times the samples, the tips, and both."""
    heading("tips", "samples", "parsing, s", "distances, s", "their peak memory, GiB")
    for samples, tips in ((500, 6000), (5000, 6000), (500, 60_000), (5000, 60_000), (100, 10**6)):
        text, table = random_study(samples, tips)
        parsing, metric = timed(bayesda.Metric.from_tree, text)
        seconds = best(2, metric.distances, table)[0]
        tracemalloc.start()
        metric.distances(table)
        peak = tracemalloc.get_traced_memory()[1] / 2**30
        tracemalloc.stop()
        row(f"{tips:,}", f"{samples:,}", f"{parsing:.2f}", f"{seconds:.2f}", f"{peak:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("trees", "lines", "peaks", "large"):
        {"trees": trees, "lines": lines, "peaks": peaks, "large": large}[part]()
        print()
