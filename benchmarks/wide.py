"""Wide tables: the whole command, a large sparse fit, and retrieval on single cells."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import DATA, best, heading, load, peak_gib, row, timed
from retrieval import scored
from scale import fresh
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import bayesda

ROWS, BINS, HELD, THEMES = 20_000, 30_000, 0.05, 20


def write_table(path: Path, uneven: bool) -> None:
    """Counts in which each row favours one theme's bins, which may differ greatly in size."""
    rng, blocks = np.random.default_rng(0), []
    sizes = rng.lognormal(0, 1.5 * uneven, BINS)
    for _ in range(ROWS // 500):
        favoured = np.arange(BINS) % THEMES == rng.integers(THEMES, size=(500, 1))
        block = sparse.csr_array(
            rng.random((500, BINS), np.float32)
            < np.where(favoured, 0.2, (HELD - 0.2 / THEMES) / (1 - 1 / THEMES))
        )
        block.data = 1.0 + rng.poisson(sizes[block.indices])
        blocks.append(block)
    sparse.save_npz(path, sparse.vstack(blocks), compressed=False)


def large(path: Path, scale: str) -> tuple:
    """Ours, its peak memory, and TruncatedSVD with as many dimensions as we search."""
    table = sparse.load_npz(path)
    fitting, fit = timed(bayesda.fit, table, "coordinates", scale=scale)
    embedding, vectors = timed(fit.embed, table)
    peer = TruncatedSVD(max(32, vectors.shape[1]), random_state=0)
    peak, theirs = peak_gib(), timed(peer.fit_transform, table)[0]
    return (
        scale,
        vectors.shape[1],
        f"{fitting + embedding:.1f} s",
        f"{peak:.2f} GiB",
        f"{theirs:.1f} s",
    )


def main() -> None:
    """Print the tables."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    with tempfile.TemporaryDirectory() as folder:
        table = DATA / "as-published" / "sokol-otutable.biom"
        command = [sys.executable, "-m", "bayesda", "fit", table, "-o", Path(folder, "model")]
        seconds = best(3, subprocess.run, command, check=True, capture_output=True)[0]
        print(f"bayesda fit {table.name}: {seconds:.1f} s\n")
        heading("scale", "dimensions", "fit and embed", "peak memory", "TruncatedSVD")
        for scale in ("shares", "log-ratios", "tf-idf"):
            fresh(write_table, path := Path(folder, "table.npz"), scale == "log-ratios")
            row(*fresh(large, path, scale))
    print()
    heading(
        "table", "dimensions", "vectors", "exact", "TF-IDF and LSI: 10, 30 dimensions", "best fixed"
    )
    for name in ("cells-atac-7602", "cells-rna-1000"):
        x, labels = load(name)
        fit, weighted = bayesda.fit(x), TfidfTransformer().fit(x)
        rivals = {
            "vectors": lambda a, b, f=fit: cdist(f.embed(a), f.embed(b)),
            "exact": fit.distances,
        }
        for size in (10, 30):
            lsi = TruncatedSVD(size + 1, random_state=0).fit(weighted.transform(x))

            def by_lsi(
                a: np.ndarray,
                b: np.ndarray,
                lsi: TruncatedSVD = lsi,
                w: TfidfTransformer = weighted,
            ) -> np.ndarray:
                """Without the first component, which follows depth, as is usual."""
                return cdist(*(lsi.transform(w.transform(y))[:, 1:] for y in (a, b)), "cosine")

            rivals[f"LSI {size}"] = by_lsi
        scores = scored(x, labels, rivals)["area"].map("{:.3f}".format)
        row(name, fit.options["dimensions"], *scores[:2], ", ".join(scores[2:4]), scores[4:].max())


if __name__ == "__main__":
    main()
