"""The command ``bayesda compile``.

A kernel is compiled when a call first reaches it. So this makes a small call of every kind.
"""

import warnings
from itertools import product
from typing import TYPE_CHECKING

import bayesda
from bayesda._base.progress import track

if TYPE_CHECKING:
    import numpy as np


def compile() -> None:
    """Compile every kernel now, for an image or a cluster, so that no later run waits for one."""
    import numpy as np

    from bayesda._kernels import cache

    folder = cache.writable_folder()
    if folder is None:
        places = " or ".join(map(str, cache.folders()))
        raise ValueError(
            f"cannot write to {places}, or others can too. Set NUMBA_CACHE_DIR to a folder that "
            "only you can write to"
        )
    cache.unsaved.clear()
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # The tables are only noise.
        for description, work in (
            ("Distances under a matrix", _matrices),
            ("Distances between points", _points),
            ("Trees and lines", _lines),
            ("The mixture", _mixture),
        ):
            with track(description):
                work(rng)
    if cache.unsaved:
        raise ValueError(
            f"{len(cache.unsaved)} kernels could not be saved in {folder}. Is it full?"
        )
    print(f"The kernels for this kind of processor are in {folder}")


def _use(metric: "bayesda.Metric", rows: "np.ndarray") -> None:
    metric.distances(rows)
    metric.distances(rows[0], rows[1])
    metric.paired(rows, rows[::-1])
    metric.nearest(rows, rows, k=2)
    metric.transport_plan(rows[0], rows[1])


def _matrices(rng: "np.random.Generator") -> None:
    """Reach both simplexes, with and without ties, both searches, and the checks of a cost."""
    import numpy as np
    from scipy.spatial.distance import cdist

    for side, name in product((5, 20), ("euclidean", "cityblock", "sqeuclidean")):
        grid = np.indices((side, side)).reshape(2, -1).T
        rows = rng.random((4, len(grid)))
        cost = cdist(grid, grid, name)
        _use(bayesda.Metric(cost), rows)
        bayesda.transport_plan(rows[0], rows[1], cost)
    bayesda.emd([1, 0], [0, 1], [[0, np.inf], [1, 0]])


def _points(rng: "np.random.Generator") -> None:
    """Reach the search of sparse rows. An index numbers its bins in 16 bits, or else in 32."""
    import numpy as np
    import pandas as pd

    for bins in (100, 2**16 + 1):
        rows = np.zeros((4, bins))
        rows[:, :20] = rng.random((4, 20))
        points = pd.DataFrame(rng.random((bins, 4))).rename("w{}".format)
        metric = bayesda.Metric.from_coordinates(points)
        _use(metric, rows)
        metric.nearest("w1", rows, k=2)


def _lines(rng: "np.random.Generator") -> None:
    """Reach the formulas. A line is a tree."""
    import numpy as np

    dense, peaks = rng.random((4, 10)), np.eye(4, 5000)
    for rows, squared in ((dense, False), (dense, True), (peaks, False)):
        metric = bayesda.Metric.from_coordinates(range(rows.shape[1]), squared)
        _use(metric, rows)
        metric.embed(rows)
    tree = bayesda.Metric.from_tree("((a:1,b:1):1,c:1);")
    tree.transport_plan([1, 0, 0], [0, 0, 1])
    tree.barycentre(np.eye(3))


def _mixture(rng: "np.random.Generator") -> None:
    counts = 1 + rng.poisson(3, (50, 4))
    bayesda.fit(counts, "em", sharpen=False, backend="numba").responsibilities(counts)
