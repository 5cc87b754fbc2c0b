"""Ten million lines of sample, bin and amount, beside pandas' parse of the same file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import heading, peak_gib, row, timed
from scale import fresh
from scipy import sparse

import bayesda

SAMPLES, BINS, HELD = 50_000, 20_000, 200


def write(path: Path, kind: str) -> None:
    """As SQL would export it, with names or with numbers; or as R does, with further columns."""
    rng = np.random.default_rng(0)
    samples = np.repeat(np.arange(SAMPLES), HELD)
    bins = np.tile(np.arange(HELD), SAMPLES) * (BINS // HELD) + rng.integers(
        BINS // HELD, size=len(samples)
    )
    lines = pd.DataFrame({"sample": samples, "otu": bins, "count": rng.geometric(0.1, len(bins))})
    if kind != "numbers":
        lines["sample"] = pd.Categorical.from_codes(samples, [f"S{k}" for k in range(SAMPLES)])
        lines["otu"] = pd.Categorical.from_codes(bins, [f"Otu{k:05}" for k in range(BINS)])
    if kind == "melted":
        lines = lines.assign(
            ph=samples % 50 / 10, Phylum=pd.Categorical.from_codes(bins % 3, list("ABC"))
        )
    lines.to_csv(path, index=kind == "melted")


def by_hand(path: Path) -> pd.DataFrame:
    """The least that makes the same sparse table, with no checks."""
    lines = pd.read_csv(path)
    (i, samples), (j, bins) = pd.factorize(lines["sample"]), pd.factorize(lines["otu"])
    return pd.DataFrame.sparse.from_spmatrix(
        sparse.csc_array((lines["count"], (i, j))), samples, bins
    )


def measure(path: Path, reader: int) -> tuple[float, float]:
    """Seconds, and the memory that the reading adds."""
    read = (bayesda.read_table, pd.read_csv, by_hand)[reader]
    before = peak_gib()
    return timed(read, path)[0], peak_gib() - before


def main() -> None:
    """Print one row a file."""
    heading(
        "keys",
        "`read_table`",
        "`pandas.read_csv`",
        "and a sparse pivot",
        "ratio of times",
        "of memory",
    )
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("names", "numbers", "melted"):
            fresh(write, path := Path(folder, "long.csv"), kind)
            runs = np.min([[fresh(measure, path, x) for x in range(3)] for _ in range(2)], axis=0)
            cells = [f"{seconds:.1f} s, {memory:.2f} GiB" for seconds, memory in runs]
            row(kind, *cells, *(f"{x:.1f}" for x in runs[0] / runs[1]))


if __name__ == "__main__":
    main()
