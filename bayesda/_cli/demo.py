"""The command ``bayesda demo``."""

from typing import Annotated

import bayesda
from bayesda._cli.options import option


def demo(seed: Annotated[int, option("Seeds the synthetic table.", min=0)] = 0) -> None:
    """Fit a synthetic table, and compare retrieval with L1's. Needs no files."""
    import numpy as np
    from scipy.spatial.distance import cdist

    from bayesda._evaluation.synthetic import synthetic_table
    from bayesda._study.retrieval import precision_recall

    table, labels, truth = synthetic_table(seed=seed)
    print(
        f"This table is synthetic: {len(table):,} short documents over {table.shape[1]} words, "
        f"drawn from a known Λ\nin which the words fall into {labels.nunique()} themes. "
        "The fit sees the counts, and not the themes.\n"
    )
    fit = bayesda.fit(table, method="em", progress=True)
    print(f"EM {'converged' if fit.converged else 'stopped'} after {fit.n_iter} iterations.\n")
    print(f"{'Closest bins':<24}{'fitted':>8}{'true':>8}")
    for pair in fit.pairs().head(8).to_dict("records"):
        names = f"{pair['bin']} ~ {pair['other']}"
        true = truth.at[pair["bin"], pair["other"]]
        print(f"  {names:<22}{pair['affinity']:>8.2f}{true:>8.2f}")

    shares = table.div(table.sum(axis=1), axis=0)
    themes = labels.to_numpy()
    print("\nRetrieval of documents on the same theme (mean average precision)")
    for name, matrix in (
        ("learned distance", fit.distances(table[:200], table)),
        ("L1", cdist(shares[:200], shares, "cityblock")),
    ):
        scores = [
            precision_recall(np.delete(row, k), np.delete(themes == themes[k], k))[0]
            for k, row in enumerate(matrix)
        ]
        print(f"  {name:<22}{np.mean(scores):>8.3f}")
