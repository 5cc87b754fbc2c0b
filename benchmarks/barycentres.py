"""``Metric.barycentre`` on 100 rows of 100 bins, beside POT's two solvers and ott-jax's.

Everything runs on one thread. The excess is that of the mean exact distance to the rows, over the
optimum of POT's linear programme. The entropic solvers get the largest ε, of a few, at which they
come within 1%, or else their best one. ott's times leave out compiling.
"""

import os

for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

import sys
import warnings
from collections.abc import Callable

import jax
import numpy as np
import ot
from common import best, heading, load, row, shares, timed
from ott.geometry.geometry import Geometry
from ott.problems.linear.barycenter_problem import FixedBarycenterProblem
from ott.solvers.linear.discrete_barycenter import FixedBarycenter
from scipy.spatial.distance import cdist

import bayesda

EPSILONS = (0.02, 0.005, 0.002)  # as shares of the largest cost


def problems() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Rows and a cost, by name."""
    rng = np.random.default_rng(0)
    grid = np.indices((10, 10)).reshape(2, -1).T
    widths = rng.uniform(1, 6, (100, 1))
    blobs = np.exp(-cdist(rng.uniform(1, 8, (100, 2)), grid, "sqeuclidean") / widths)
    topics = load("reuters-100")[0]
    return {
        "blobs on a grid, squared": (shares(blobs), cdist(grid, grid, "sqeuclidean")),
        "noise on a grid": (rng.dirichlet(np.ones(100), 100), cdist(grid, grid)),
        "reuters-100, its learned cost": (shares(topics[:100]), bayesda.fit(topics).ground_cost),
    }


def with_pot(rows: np.ndarray, cost: np.ndarray, epsilon: float) -> np.ndarray:
    """POT's iterative Bregman projections."""
    return ot.bregman.barycenter(rows.T, cost / cost.max(), epsilon)


@jax.jit
def with_ott(rows: np.ndarray, cost: np.ndarray, epsilon: float) -> jax.Array:
    """The entropic barycentre of ott-jax."""
    problem = FixedBarycenterProblem(Geometry(cost / cost.max(), epsilon=epsilon), rows)
    return FixedBarycenter(max_iterations=500)(problem).histogram


def main() -> None:
    """Print a row for each problem. Its arguments choose the problems by number."""
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", True)
    heading("rows", "ours", "POT's linear programme", "POT's entropic", "ott's entropic")
    for number, (name, (rows, cost)) in enumerate(problems().items()):
        if sys.argv[1:] and str(number) not in sys.argv[1:]:
            continue
        row(name, *compared(rows, cost))


def compared(rows: np.ndarray, cost: np.ndarray) -> list[str]:
    """Each solver's time and excess."""
    metric = bayesda.Metric(cost)
    programme, optimum = timed(ot.lp.barycenter, rows.T, cost)
    least = metric.distances(np.maximum(optimum, 0), rows).mean()

    def excess(centre: np.ndarray) -> float:
        is_sound = np.isfinite(centre).all() and centre.any()
        return metric.distances(centre, rows).mean() / least - 1 if is_sound else np.inf

    def entropic(solve: Callable[..., np.ndarray]) -> tuple[float, float]:
        runs = []
        for epsilon in EPSILONS:
            seconds, centre = best(2, lambda e=epsilon: np.asarray(solve(rows, cost, e)))
            runs.append((seconds, excess(centre)))
            if runs[-1][1] < 0.01:
                break
        return min(runs, key=lambda run: run[1])

    seconds, centre = best(3, lambda: bayesda.Metric(cost).barycentre(rows))
    results = (seconds, excess(centre)), (programme, 0), entropic(with_pot), entropic(with_ott)
    return [f"{seconds:.2f} s, {above:+.1%}" for seconds, above in results]


if __name__ == "__main__":
    main()
