"""The paper's model under its default settings. Usage: ``sharpened.py [PART ...]``.

The constants of sharpening were chosen on ``TOPICS_DESIGN`` and the panel's ``DESIGN``. All other
tables are held out. A table that is cut keeps its commonest bins, and a pool of the rest.
"""

import functools
import sys
import warnings
from collections.abc import Sequence

import numpy as np
from common import CHECK, DESIGN, UNSEEN, heading, load, row, shares, timed
from scipy.stats import spearmanr

import bayesda

TOPICS_DESIGN = ("reuters-20", "reuters-50-proportions", "reuters-100", "caltech-40")
TOPICS_HELD_OUT = ("reuters-50", "reuters-single-50", "caltech-20", "caltech-80")
HELD_OUT = (*CHECK, "caltech-20", *UNSEEN)
MOST_RANKED = 3000  # rows
RESAMPLES, PAIRS_OF_ROWS = 10, 15  # for coverage; the second is a side of a square of distances
SHORT_CHAIN = {"chains": 1, "draws": 400}


def cut(x: np.ndarray, bins: int = 20) -> np.ndarray:
    """The commonest bins, and a pool of the rest."""
    if x.shape[1] <= bins:
        return x
    order = np.argsort(-shares(x).mean(axis=0))
    return np.column_stack([x[:, order[: bins - 1]], x[:, order[bins - 1 :]].sum(axis=1)])


def table(columns: Sequence[str], found: dict[str, list[float]]) -> None:
    """Print a row for each table, and then the mean and the extremes of each column."""
    heading("table", *columns)
    values = np.array(list(found.values()), float)
    ends = {"**mean**": values.mean(0), "**least**": values.min(0), "**most**": values.max(0)}
    for name, cells in (found | ends).items():
        row(name, *(f"{x:.3g}" for x in cells))


def retrieval(names: Sequence[str], bins: int, *, whole_too: bool = False) -> None:
    """Mean average precision over `auto`'s, and signs that the fit is still a mixture."""
    found = {}
    for name in names:
        x, labels = load(name)
        x = cut(x, bins)
        fits = {"em": bayesda.fit(x, "em"), "auto": bayesda.fit(x)}
        fits["flat"] = bayesda.fit(x, "constant", scale=fits["auto"].options["scale"])
        if whole_too:
            fits["whole"] = bayesda.fit(x, "em", sharpen=False)
        rows = np.sort(np.random.default_rng(0).permutation(len(x))[:MOST_RANKED])
        result = bayesda.evaluate(x[rows], labels.to_numpy()[rows], fits, queries=200)
        scores = result.scores["mean_average_precision"]
        em, some = fits["em"], x[rows[:: len(rows) // 40]]
        free = em.affinity[np.triu_indices(x.shape[1], 1)]
        upper = np.triu_indices(len(some), 1)
        found[name] = [
            *(scores[key] / scores["auto"] for key in fits if key != "auto"),
            np.median(free),
            free.max(),
            em.responsibilities(some).max(axis=1).mean(),
            spearmanr(em.distances(some)[upper], fits["flat"].distances(some)[upper])[0],
        ]
    ratios = ["`em`", "L1 on that scale", *["`sharpen=False`"] * whole_too]
    signs = ["median λ", "largest λ", "largest responsibility", "rank correlation with L1"]
    table(ratios + signs, found)


def convergence(names: Sequence[str], bins: int = 20) -> None:
    """NUTS with its defaults."""
    found = {}
    for name in names:
        seconds, fit = timed(bayesda.fit, cut(load(name)[0], bins), "nuts", progress=False)
        facts = fit.diagnostics
        found[name] = [fit.converged, facts["max_rhat"], facts["min_ess"], seconds]
    table(("converged", "largest R-hat", "least effective size", "seconds"), found)


def covered(name: str, method: str, **options: object) -> list[float]:
    """How often the 90% intervals from a resample hold the whole table's λ, and its distances.

    Each resample sets its own scale, and its own use of ranks.
    """
    x, rng = cut(load(name)[0]), np.random.default_rng(0)
    x = x[rng.permutation(len(x))[:MOST_RANKED]]
    run = functools.partial(bayesda.fit, method=method, progress=False, **options)
    truth = run(x)
    a, b = x[:PAIRS_OF_ROWS], x[PAIRS_OF_ROWS : 2 * PAIRS_OF_ROWS]
    distances, upper = truth.distances(a, b), np.triu_indices(x.shape[1], 1)

    def shares_held(fit: bayesda.Fit) -> list[float]:
        draws = np.concatenate(fit.posterior["posterior"]["pair_affinity"].values)
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        shortest, longest = fit.distance_intervals(a, b, draws=200)
        of_affinity = (low <= truth.affinity[upper]) & (truth.affinity[upper] <= high)
        of_distances = (shortest <= distances) & (distances <= longest)
        return [of_affinity.mean(), of_distances[distances > 0].mean()]

    resamples = (x[rng.integers(len(x), size=len(x))] for _ in range(RESAMPLES))
    found = [shares_held(run(resample, seed=seed)) for seed, resample in enumerate(resamples)]
    return list(np.mean(found, axis=0))


def coverage(names: Sequence[str], method: str, **options: object) -> None:
    """Each table is a population, from which resamples of its own size are fitted."""
    table(("λ", "distances"), {name: covered(name, method, **options) for name in names})


def modes(names: Sequence[str]) -> None:
    """How far EM's ends from five random starts lie from its default end."""
    found = {}
    for name in names:
        x, rng = cut(load(name)[0], 50), np.random.default_rng(0)
        usual, gaps = bayesda.fit(x, "em", sharpen=True), []
        for _ in range(5):
            half = np.triu(np.minimum(rng.lognormal(-2, 1.5, usual.affinity.shape), 1))
            other = bayesda.fit(x, "em", sharpen=True, start=half + half.T)
            gaps.append(abs(other.trace[-1] - usual.trace[-1]))
        found[name] = [max(gaps)]
    table(("largest gap, in nats",), found)


def speed() -> None:
    """Whole runs at more bins."""
    heading("table", "bins", "method", "seconds", "converged")
    for bins, method in ((20, "nuts"), (50, "nuts"), (100, "laplace"), (100, "em")):
        seconds, fit = timed(bayesda.fit, cut(load("hmp")[0], bins), method, progress=False)
        row("hmp", bins, method, f"{seconds:.0f}", fit.converged)


PARTS = {
    "topics-design": lambda: retrieval(TOPICS_DESIGN, 100, whole_too=True),
    "topics": lambda: retrieval(TOPICS_HELD_OUT, 100, whole_too=True),
    "panel-design": lambda: retrieval(DESIGN, 50),
    "unseen": lambda: retrieval(UNSEEN, 50),
    "convergence": lambda: convergence((*DESIGN, *HELD_OUT)),
    "coverage-design": lambda: coverage((*DESIGN, "reuters-20"), "laplace"),
    "coverage": lambda: coverage(HELD_OUT, "laplace"),
    "coverage-nuts": lambda: coverage(UNSEEN[::3], "nuts", **SHORT_CHAIN),
    "modes": lambda: modes((*TOPICS_HELD_OUT, *UNSEEN)),
    "speed": speed,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # every fit counts, warned or not
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
