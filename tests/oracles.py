"""Reference answers that share no code with the package."""

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.optimize import linprog
from scipy.sparse.csgraph import floyd_warshall
from scipy.special import logsumexp

TOY = np.array([[1, 0.7, 0.1, 0.1], [0.7, 1, 0.1, 0.1], [0.1, 0.1, 1, 0.6], [0.1, 0.1, 0.6, 1]])
A, B = [0.5, 0.3, 0.2], [0.2, 0.3, 0.5]
LINE = np.abs(np.subtract.outer(np.arange(3.0), np.arange(3.0)))
FORBIDDEN = np.where(LINE == 2, np.inf, LINE)
HUGE = [[0, 2, 1, 1e32], [2, 0, 2, 3], [1, 2, 0, 2], [1e32, 3, 2, 0]]
NO_METRIC = -np.log([[1, 0.5, 0.01], [0.5, 1, 0.5], [0.01, 0.5, 1]])

#: name -> a, b, cost, the distance worked by hand
TRANSPORT_CASES = {
    "line": (A, B, LINE, 0.6),
    "huge entries": ([2, 4, 1, 1], [4, 2, 1, 1], HUGE, 0.5),
    "huge entry used": ([1, 0, 0, 0], [0, 0, 0, 1], HUGE, 1e32),
    "forbidden moves": (A, B, FORBIDDEN, 0.6),
    "no plan": ([1, 0, 0], [0, 0, 1], FORBIDDEN, np.inf),
    "no metric": ([0.5, 0.5, 0], [0, 0.5, 0.5], NO_METRIC, np.log(2)),
    "diagonal": ([0.5, 0.5], [0.5, 0.5], -np.log([[0.5, 0.25], [0.25, 0.5]]), np.log(2)),
    "negative": (A, B, LINE - 5, -4.4),
    "all ties": ([1 / 3] * 3, [1, 0, 0], np.zeros((3, 3)), 0.0),
    "float32": (np.full(3, 1 / 3, np.float32), B, LINE, 0.3),
    "not normalised": ([0.6, 0.3, 0], [0, 0.5, 0.5], LINE, 7 / 6),
    "equal rows": (A, A, LINE, 0.0),
}
KINDS = ("random", "tied", "sparse", "signed", "metric", "one-way metric", "forbidden")


def shares(x):
    x = np.asarray(x, dtype=float)
    return x / x.sum(axis=-1, keepdims=True)


def linprog_emd(a, b, cost):
    m, n = cost.shape
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(m), np.ones((1, n))), sparse.kron(np.ones((1, m)), sparse.eye(n))]
    )
    allowed = np.isfinite(cost).ravel()
    result = linprog(
        np.where(allowed, cost.ravel(), 0),
        A_eq=sums,
        b_eq=np.concatenate([shares(a), shares(b)]),
        bounds=[(0, None if ok else 0) for ok in allowed],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    assert result.status in (0, 2)
    return result.fun if result.status == 0 else np.inf


def random_metric(rng, size):
    cost = rng.uniform(0.1, 1, (size, size))
    return floyd_warshall((cost + cost.T) / 2)


def random_problem(rng, kind, m, n=None):
    n = m if n is None or "metric" in kind else n
    a, b, cost = rng.dirichlet(np.ones(m)), rng.dirichlet(np.ones(n)), rng.random((m, n))
    if kind == "tied":
        a, b, cost = rng.integers(1, 3, m), rng.integers(1, 3, n), rng.integers(0, 3, (m, n)) * 0.5
    elif kind == "sparse":
        a, b = (x * ((rng.random(len(x)) < 0.3) | (x == x.max())) for x in (a, b))
    elif kind == "signed":
        cost = 2 * cost - 1
    elif kind == "metric":
        cost = random_metric(rng, m)
    elif kind == "one-way metric":
        cost = floyd_warshall(cost + 0.01)
    elif kind == "forbidden":
        cost[1:][rng.random((m - 1, n)) < 0.35] = np.inf
    return a, b, cost


def component_logpdf(x, affinity):
    return np.array([stats.dirichlet.logpdf(shares(x).T, row) for row in affinity]).T


def component_logpmf(x, affinity):
    return np.array([stats.dirichlet_multinomial.logpmf(x, r, x.sum(axis=1)) for r in affinity]).T


def mixture(scores):
    return logsumexp(scores, axis=1) - np.log(scores.shape[1])


def draw(rng, affinity, rows, total=None):
    x = shares(np.maximum(rng.gamma(affinity[rng.integers(len(affinity), size=rows)]), 1e-300))
    return x if total is None else rng.multinomial(total, x)


def assert_metric(cost):
    assert np.isfinite(cost).all()
    assert not cost.diagonal().any()
    np.testing.assert_array_equal(cost, cost.T)
    assert (cost[:, None, :] <= cost[:, :, None] + cost[None] + 1e-12).all()


def survey_like(rows, bins=24, seed=0):
    """Counts whose bins differ a thousandfold in size, and vary in four guilds; and each site."""
    rng, guild = np.random.default_rng(seed), np.arange(bins) % 4
    sites = rng.integers(3, size=rows)
    factors = rng.normal(size=(rows, 4)) + 2 * np.eye(4)[sites]
    logs = np.linspace(0, -7, bins) + 0.7 * factors[:, guild] + rng.normal(0, 0.7, (rows, bins))
    ids = pd.Index([f"s{k}" for k in range(rows)], name="id")
    counts = rng.multinomial(5000, shares(np.exp(logs)))
    table = pd.DataFrame(counts, ids, [f"taxon{k}" for k in range(bins)])
    return table, pd.Series(sites, ids, name="site").map("site{}".format)


def random_tree(rng, tips):
    """Newick text over t0, t1 and so on, with forks of up to three; and the tips' distances."""
    cost = np.zeros((tips, tips))
    clades = [(f"t{k}", [k]) for k in range(tips)]
    while len(clades) > 1:
        count = min(len(clades), rng.choice([2, 2, 3]))
        texts, members = [], []
        for _ in range(count):
            text, inside = clades.pop(rng.integers(len(clades)))
            length = float(rng.exponential() * (rng.random() < 0.9))
            is_inside = np.isin(np.arange(tips), inside)
            cost += length * (is_inside[:, None] != is_inside)
            texts.append(f"{text}:{length!r}")
            members += inside
        clades.append((f"({','.join(texts)})", members))
    names = [f"t{k}" for k in range(tips)]
    return clades[0][0] + ";", pd.DataFrame(cost, names, names)


def linprog_barycentre(rows, cost, weights):
    """The least weighted mean distance from one histogram to the rows."""
    count, bins = rows.shape
    eye, ones = sparse.eye(bins), np.ones((1, bins))
    leaving = sparse.block_diag([sparse.kron(eye, ones)] * count)
    arriving = sparse.block_diag([sparse.kron(ones, eye)] * count)
    sums = sparse.bmat([[leaving, -sparse.vstack([eye] * count)], [arriving, None]])
    prices = np.append(np.outer(shares(weights), cost.ravel()), np.zeros(bins))
    return linprog(prices, A_eq=sums, b_eq=np.append(np.zeros(rows.size), shares(rows))).fun
