"""Time and peak memory against rows, bins and workers, on synthetic counts.

Each case runs in a fresh process.
"""

import multiprocessing
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from common import heading, peak_gib, row, timed
from scipy import sparse

import bayesda

ROWS, BINS, WORKERS = (10**4, 10**5, 10**6), (20, 100, 300, 1000), (1, 2)
TOKENS, QUERIES = 60, 50


def write_table(folder: Path, rows: int, bins: int) -> Path:
    """Counts from a Λ with themes of five bins: a ``.npy`` at 50 bins, else a sparse ``.npz``."""
    rng, theme = np.random.default_rng(0), np.arange(bins) // 5
    affinity = np.where(theme[:, None] == theme, 0.3, 1.5 / bins) + 0.7 * np.eye(bins)
    blocks = []
    for _ in range(rows // 5000):
        x = rng.gamma(affinity[rng.integers(bins, size=5000)])
        blocks.append(rng.multinomial(TOKENS, x / x.sum(axis=1, keepdims=True)).astype(np.int32))
    path = folder / f"{rows}x{bins}.{'npy' if bins == 50 else 'npz'}"
    if bins == 50:
        np.save(path, np.concatenate(blocks))
    else:
        sparse.save_npz(path, sparse.vstack(list(map(sparse.csr_array, blocks))))
    return path


def open_table(path: Path) -> Any:
    """By memory map, or sparse."""
    return np.load(path, mmap_mode="r") if path.suffix == ".npy" else sparse.load_npz(path)


def run_em(table: Any) -> tuple[float, float, int]:
    """Seconds for the whole fit, the median seconds of an iteration, and the iterations."""
    from bayesda._mixture import em

    stamps, run = [], em.in_python

    def stamped(*args: Any, **options: Any) -> Any:
        return run(*args, **options | {"advance": lambda _: stamps.append(time.perf_counter())})

    em.in_python = stamped
    seconds, fit = timed(bayesda.fit, table, "em", sharpen=False)
    assert fit.converged
    return seconds, float(np.median(np.diff(stamps))), fit.n_iter


def fit_case(path: Path) -> tuple:
    """EM on one machine, then the default fit."""
    return *run_em(open_table(path)), peak_gib(), timed(bayesda.fit, open_table(path))[0]


def cluster_case(path: Path, workers: int) -> tuple:
    """EM on a local cluster of one-thread workers."""
    import dask.array as da
    from distributed import LocalCluster

    options = {
        "threads_per_worker": 1,
        "dashboard_address": None,
        "env": {"NUMBA_NUM_THREADS": "1"},
    }
    with LocalCluster(n_workers=workers, **options) as cluster, cluster.get_client() as client:
        found = run_em(da.from_array(open_table(path), (125_000, -1)))
        return *found, max(client.run(peak_gib).values())


def index_case(path: Path) -> tuple:
    """Build an index and save it."""
    table = open_table(path)
    seconds, index = timed(bayesda.fit(table).index, table)
    index.save(path.with_suffix(".index"))
    return seconds, peak_gib()


def search_case(path: Path) -> tuple:
    """Seconds a query on one thread from the mapped index, and for an L1 scan."""
    import numba
    from scipy.spatial.distance import cdist

    numba.set_num_threads(1)
    index, table = bayesda.load_index(path.with_suffix(".index")), open_table(path)
    counts = table[:QUERIES].toarray() if sparse.issparse(table) else table[:QUERIES]
    queries = np.random.default_rng(1).multinomial(TOKENS, counts / TOKENS)  # new rows
    index.nearest(queries[:1])
    seconds, peak = timed(index.nearest, queries)[0] / QUERIES, peak_gib()
    dense = (table.toarray() if sparse.issparse(table) else table) / TOKENS
    scan = timed(lambda: np.argpartition(cdist(queries[:5] / TOKENS, dense, "cityblock"), 10))[0]
    return seconds, peak, scan / 5


def fresh(case: Callable[..., Any], *args: Any) -> Any:
    """Run a case in a process of its own, whose peak memory is the case's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(case, *args).result()


def main() -> None:
    """Print two tables."""
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        shapes = [*((rows, 50) for rows in ROWS), *((20_000, bins) for bins in BINS)]
        paths = {shape: fresh(write_table, Path(folder), *shape) for shape in shapes}
        heading("rows × bins", "EM", "an iteration", "iterations", "peak memory", "`auto`")
        for (rows, bins), path in paths.items():
            whole, each, count, peak, auto = fresh(fit_case, path)
            row(
                f"{rows:,} × {bins:,}",
                f"{whole:.1f} s",
                f"{each:.3f} s",
                count,
                f"{peak:.2f} GiB",
                f"{auto:.1f} s",
            )
        for workers in WORKERS:
            whole, each, count, peak = fresh(cluster_case, paths[10**6, 50], workers)
            row(
                f"1,000,000 × 50, Dask workers: {workers}",
                f"{whole:.1f} s",
                f"{each:.3f} s",
                count,
                f"{peak:.2f} GiB a worker",
                "",
            )
        print()
        heading("rows × bins", "build", "its peak memory", "a query", "its peak memory", "L1 scan")
        for shape in ((10**6, 50), (20_000, 1000)):
            (build, most), (each, peak, scan) = (
                fresh(case, paths[shape]) for case in (index_case, search_case)
            )
            row(
                "{:,} × {:,}".format(*shape),
                f"{build:.1f} s",
                f"{most:.2f} GiB",
                f"{each * 1e3:.1f} ms",
                f"{peak:.2f} GiB",
                f"{scan * 1e3:.0f} ms",
            )


if __name__ == "__main__":
    main()
