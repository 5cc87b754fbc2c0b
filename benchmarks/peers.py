"""The other exact solvers, each set up as an expert would.

Under a metric only a − b has to move. So each peer gets just that: the bins that send, the bins
that receive, and the costs between them. Cutting those out is not timed.

``wasserstein`` needs NumPy 1, so uv runs this file for it in an environment of its own.
"""

import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

Problem = tuple[np.ndarray, np.ndarray, np.ndarray]
#: A run of a peer over some problems, which returns the seconds taken and the distances.
Run = Callable[[], tuple[float, np.ndarray]]

# LEMON takes whole numbers. Their products must fit 63 bits.
_MASS_UNITS, _COST_UNITS = 2**30, 2**30


def difference(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> Problem:
    """Return the supplies, the demands and the costs of moving a − b."""
    supply, demand = (a - b)[a > b], (b - a)[b > a]
    return supply, demand * (supply.sum() / demand.sum()), cost[np.ix_(a > b, b > a)]


def _looped(solve: Callable[..., float], problems: list[tuple[np.ndarray, ...]]) -> Run:
    def run() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        values = [solve(*problem) for problem in problems]
        return time.perf_counter() - start, np.array(values)

    return run


def pot_kernel(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    """Return one distance by POT's network simplex, without its Python wrapper."""
    return _emd_c()(a, b, cost, 10**9, 1)[1]


def pot(problems: list[Problem]) -> Run:
    """The same, over some problems."""
    solve = _emd_c()
    return _looped(lambda a, b, cost: solve(a, b, cost, 10**9, 1)[1], problems)


@functools.cache
def _emd_c() -> Callable[..., tuple]:
    from ot.lp.emd_wrap import emd_c

    return emd_c


def lemon(problems: list[Problem]) -> Run:
    """LEMON's network simplex, on the complete graph from the sources to the sinks."""
    networks = []
    for supply, demand, cost in problems:
        sources, sinks = np.indices(cost.shape).reshape(2, -1)
        networks.append((np.append(supply, -demand), sources, sinks + len(supply), cost.ravel()))
    return lemon_on_networks(networks)


def lemon_on_networks(networks: list[tuple[np.ndarray, ...]]) -> Run:
    """The same on any graphs, each given as the nodes' supplies and the arcs' ends and costs."""
    from pylmcf.pylmcf_cpp import lmcf

    def in_units(
        supply: np.ndarray, starts: np.ndarray, ends: np.ndarray, cost: np.ndarray
    ) -> tuple:
        units = np.rint(supply * _MASS_UNITS).astype(np.int64)
        units[units.argmax()] -= units.sum()
        prices = np.rint(cost / cost.max() * _COST_UNITS).astype(np.int64)
        return cost, units, starts, ends, np.full(len(cost), _MASS_UNITS), prices

    def solve(cost: np.ndarray, *network: np.ndarray) -> float:
        return lmcf(*network) @ cost / _MASS_UNITS

    return _looped(solve, [in_units(*network) for network in networks])


def wasserstein(problems: list[Problem]) -> Run:
    """The ``wasserstein`` package's network simplex, in the other process."""
    request = json.dumps([[x.tolist() for x in problem] for problem in problems])

    def run() -> tuple[float, np.ndarray]:
        print(request, file=_server().stdin, flush=True)
        seconds, values = json.loads(_server().stdout.readline())
        return seconds, np.array(values)

    return run


@functools.cache
def _server() -> subprocess.Popen:
    environment = "--no-project", "--isolated", "--python", "3.11"
    packages = "--with", "wasserstein", "--with", "numpy<2"
    command = ["uv", "run", "--quiet", *environment, *packages, "python", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve() -> None:
    from wasserstein import EMD

    solve = EMD(external_dists=True)
    for line in sys.stdin:
        run = _looped(solve, [tuple(map(np.array, problem)) for problem in json.loads(line)])
        seconds, values = min(run(), run(), key=lambda result: result[0])
        print(json.dumps([seconds, values.tolist()]), flush=True)


if __name__ == "__main__":
    _serve()
