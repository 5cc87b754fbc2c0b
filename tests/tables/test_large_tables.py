import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayesda
from bayesda._cli import distances as command
from bayesda._metric import distance_file
from bayesda._mixture import likelihood
from bayesda._tables import histograms
from bayesda._transport import on_host


@pytest.mark.filterwarnings("ignore:.*does not suit")
@pytest.mark.parametrize(
    "options",
    [{"method": "em"}, {"method": "em", "sharpen": False}, {"method": "em", "zeros": 0.01}, {}],
)
def test_streaming_changes_nothing(words, options, tmp_path, monkeypatch):
    expected = bayesda.fit(words, **options).affinity
    np.save(tmp_path / "x.npy", words.to_numpy())
    monkeypatch.setattr(histograms, "_BLOCK_CELLS", 1200)
    monkeypatch.setattr(likelihood, "_BUDGET", 20_000)
    for table in (np.load(tmp_path / "x.npy", mmap_mode="r"), sparse.csr_array(words.to_numpy())):
        assert_allclose(bayesda.fit(table, **options).affinity, expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::bayesda.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["counts", "proportions"])
@pytest.mark.slow
def test_a_sparse_table_is_never_dense_as_a_whole(words, kind, monkeypatch):
    monkeypatch.setattr(histograms, "_BLOCK_CELLS", 2**14)
    monkeypatch.setattr(likelihood, "_BUDGET", 2**18)
    rows = 100_000
    cells = np.arange(rows), np.random.default_rng(0).integers(20, size=rows)
    table = sparse.csr_array((np.ones(rows), cells))
    bayesda.fit(table[:2000], "em", likelihood=kind, max_iter=1)  # compile
    tracemalloc.start()
    bayesda.fit(table, "em", likelihood=kind, max_iter=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * 20


def test_an_index_opens_by_memory_map(model, words, tmp_path):
    model.index(words).save(tmp_path / "index")
    index = bayesda.load_index(tmp_path / "index")
    assert_array_equal(index.nearest(words.iloc[:9, ::-1]), model.nearest(words[:9], words))
    tree = index._searcher.segments[0].tree
    assert all(isinstance(x.base, np.memmap) and x.flags.aligned for x in tree)
    (tmp_path / "cut").write_bytes((tmp_path / "index").read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        bayesda.load_index(tmp_path / "cut")
    with pytest.raises(ValueError, match="not a bayesda model"):
        bayesda.load(tmp_path / "index")


@pytest.mark.parametrize("within", [True, False])
def test_an_interrupted_matrix_resumes(model, words, within, tmp_path, monkeypatch):
    a, b, path = words[:50], None if within else words[50:100], tmp_path / "d.npy"
    expected, solved, solve = model.distances(a, b), [], on_host.distances
    path.write_text("an earlier result")

    def interrupted(left, *rest, **options):
        solved.append(left.place(0).split("'")[1])
        if solved.count("doc30") == 1 and solved[-1] == "doc30":
            raise KeyboardInterrupt
        return solve(left, *rest, **options)

    monkeypatch.setattr(distance_file, "_STRIP_CELLS", 500)
    monkeypatch.setattr(on_host, "distances", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.write_distances(path, a, b)
    assert path.read_text() == "an earlier result"
    with pytest.raises(ValueError, match="the table changed"):
        model.write_distances(path, a[::-1], b)
    with pytest.raises(ValueError, match="the model changed"):
        bayesda.fit(words).write_distances(path, a, b)
    before = len(solved)
    model.write_distances(path, a, b)
    assert set(solved[before:]) == {"doc30", "doc40"}
    assert_array_equal(np.load(path), expected)
    assert list(tmp_path.iterdir()) == [path]


def test_large_text_matrices_equal_small_ones(cli, model, words, monkeypatch):
    model.save("m")
    words[:40].to_csv("t.csv")
    expected = cli("distances", "m", "t.csv")[1]
    monkeypatch.setattr(command, "_MOST_IN_MEMORY", 100)
    monkeypatch.setattr(distance_file, "_STRIP_CELLS", 500)
    assert cli("distances", "m", "t.csv")[1] == expected
    cli("distances", "m", "t.csv", "-o", "d.tsv")
    assert_allclose(pd.read_table("d.tsv", index_col=0), model.distances(words[:40]))
    assert sorted(os.listdir()) == ["d.tsv", "m", "t.csv"]


def test_a_matrix_past_the_disk_is_refused(tmp_path):
    fit, huge = (
        bayesda.fit([[1, 2], [3, 1]], "moments"),
        np.broadcast_to([1.0, 2.0], (5 * 10**6, 2)),
    )
    with pytest.raises(ValueError, match=r"5,000,000 × 5,000,000 matrix needs .* of disk.*nearest"):
        fit.write_distances(tmp_path / "d.npy", huge)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_refusal_under_a_memory_cap():
    script = """
import resource, numpy, psutil, bayesda
fit = bayesda.fit([[1, 2], [3, 1]], "moments")
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
fit.distances(numpy.ones((20_000, 2)))
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "matrix needs 3.0 GiB" in error
    assert "write_distances" in error
