"""How often ``compare`` finds what is not there. Usage: ``groups.py [PART ...]``."""

import itertools
import sys
import warnings
from collections.abc import Callable

import numpy as np
from common import DATA, heading, load, row, shares

import bayesda

COUNTS = ("twins", "gevers", "cirrhosis")
RUNS, ROWS, BINS = 200, 80, 100
HALVES = np.arange(ROWS) % 2
Study = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray, dict]]


def commonest(name: str) -> np.ndarray:
    """A table's commonest bins, as counts, in the rows that have 500 or more."""
    x = load(name)[0]
    x = x[:, np.argsort(-shares(x).mean(axis=0))[:BINS]].astype(np.int64)
    return x[x.sum(axis=1) >= 500]


def comparisons(x: np.ndarray, study: Study) -> list[bayesda.Comparison]:
    """Draw rows, make a study of them, and fit and compare it, ``RUNS`` times."""
    found = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        rows, labels, options = study(x[rng.permutation(len(x))[:ROWS]], rng)
        fit = bayesda.fit(rows)
        found.append(fit.compare(rows, labels, permutations=199, seed=seed, **options))
    return found


def passes(found: list[bayesda.Comparison]) -> np.ndarray:
    """The shares of runs in which the groups differ, some bin does, and the spreads do."""
    least = [(x.p_value, x.bins["q_value"].min(), x.dispersion_p_value) for x in found]
    return np.mean(np.less_equal(least, 0.05), axis=0)


def rates(studies: dict[str, Study]) -> None:
    """A row for each study, with ``passes`` on each table."""
    tables = [commonest(name) for name in COUNTS]
    heading("groups differ, some bin does, spreads do", *COUNTS)
    for name, study in studies.items():
        found = (passes(comparisons(x, study)) for x in tables)
        row(name, *(", ".join(f"{share:.1%}" for share in x) for x in found))


def thinned(fold: int, remedy: str = "rarefied", shallow: np.ndarray = HALVES) -> Study:
    """One group is sequenced less deeply, and nothing else differs."""

    def study(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict]:
        x = rng.binomial(x, np.where(shallow, 1 / fold, 1)[:, None])
        known = np.log(x.sum(axis=1)) if remedy == "log depth as a covariate" else None
        return x, shallow, {"rarefy": remedy == "rarefied", "covariates": known}

    return study


def confounded(role: str | None) -> Study:
    """Four in five cases come from one site, where each bin is scaled by a factor of its own."""
    site = np.arange(ROWS) % 10 < 5
    cases = np.isin(np.arange(ROWS) % 10, (0, 1, 2, 3, 5))

    def study(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict]:
        kept = np.where(site[:, None], *10 ** -rng.random((2, 1, x.shape[1])))
        return rng.binomial(x, kept), cases, {role: site} if role else {}

    return study


def depth() -> None:
    """The default, beside the other remedies."""
    studies = {f"thinned {fold}-fold, rarefied": thinned(fold) for fold in (1, 3, 10)}
    for part in (0.2, 0.8):
        shallow = np.arange(ROWS) < part * ROWS
        studies[f"{part:.0%} of the rows thinned 10-fold, rarefied"] = thinned(10, shallow=shallow)
    others = ("as it is", "log depth as a covariate")
    rates(studies | {f"thinned 10-fold, {remedy}": thinned(10, remedy) for remedy in others})


def confounder() -> None:
    """Given and not."""
    roles = ("covariates", "strata", None)
    rates({f"a site, given as {role or 'nothing'}": confounded(role) for role in roles})


def bloom() -> None:
    """One bin of the ten commonest grows 3-fold or 50-fold in one half, at the same depth."""
    heading("table", "fold", "it is found", "other bins that pass: mean, most", "runs with any")
    for fold, name in itertools.product((3.0, 50.0), COUNTS):
        bloomed = []

        def study(
            x: np.ndarray,
            rng: np.random.Generator,
            bloomed: list[int] = bloomed,
            fold: float = fold,
        ) -> tuple[np.ndarray, np.ndarray, dict]:
            bloomed.append(rng.integers(10))
            grown = x * fold ** np.outer(HALVES, np.arange(x.shape[1]) == bloomed[-1])
            return rng.multinomial(x.sum(axis=1), shares(grown)), HALVES, {}

        passing = [
            set(x.bins.query("q_value <= 0.05")["bin"]) for x in comparisons(commonest(name), study)
        ]
        found = np.array([str(k) in bins for k, bins in zip(bloomed, passing, strict=True)])
        others = np.array(list(map(len, passing))) - found
        row(
            name,
            f"{fold:g}",
            f"{found.mean():.0%}",
            f"{others.mean():.1f}, {others.max()}",
            f"{np.mean(others > 0):.0%}",
        )


def crohns() -> None:
    """A known finding."""
    folder = DATA / "as-published"
    table = bayesda.read_table(folder / "sokol-taxatable.txt", min_total=1000, min_prevalence=0.05)
    labels = bayesda.read_labels(folder / "sokol-healthy-cd.txt", "Var").reindex(table.index)
    print(bayesda.fit(table).compare(table, labels, reference="Healthy"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    parts = {part.__name__: part for part in (depth, confounder, bloom, crohns)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
