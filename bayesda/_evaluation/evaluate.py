"""Does the learned metric help on this table?"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_map
from bayesda._evaluation.baselines import Distances, baselines
from bayesda._evaluation.labels import label_sets, membership
from bayesda._evaluation.ranking import RECALLS, nearest_shares, precision_recall
from bayesda._fitting import api
from bayesda._fitting.result import Fit
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms

_MEASURES = ("mean_average_precision", "precision_at_k", "knn_accuracy")
_RESAMPLES = 2000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well each distance retrieves rows that share a label.

    Attributes:
        scores: A row for each distance, learned ones first. ``mean_average_precision`` is the
            area under the precision-recall curve. ``gain`` is the first learned distance's
            lead in it over that row's; ``gain_lower`` and ``gain_upper`` bound a paired 95%
            bootstrap interval. There are also ``precision_at_k`` and ``knn_accuracy``.
        curves: Mean precision by recall, a column for each distance.
        verdict: The first learned distance against the best fixed one, in a sentence.
        learned: The names of the learned distances.
        n_queries: The number of queries.
        k: The number of neighbours.
    """

    scores: pd.DataFrame
    curves: pd.DataFrame
    verdict: str
    learned: tuple[str, ...]
    n_queries: int
    k: int

    def summary(self) -> pd.DataFrame:
        """``scores`` as text, for reading."""
        table = self.scores[list(_MEASURES)].map("{:.3f}".format)
        table.columns = ["area (mAP)", f"precision at {self.k}", f"{self.k}-NN accuracy"]
        gain = "{gain:+.3f} [{gain_lower:+.3f}, {gain_upper:+.3f}]"
        gains = [gain.format_map(row) for row in self.scores.to_dict("records")]
        table["gain over it [95%]"] = ["", *gains[1:]]
        return table.rename_axis(None)

    def __repr__(self) -> str:
        table = self.summary().to_string()
        return f"Retrieval over {self.n_queries:,} queries\n{table}\n{self.verdict}"


def evaluate(
    data: Any,
    labels: Any,
    fit: Fit | Mapping[str, Fit] | None = None,
    *,
    queries: int | None = 500,
    k: int = 10,
    seed: int = 0,
    progress: bool = False,
) -> Evaluation:
    """Compare the learned distance with L1, L2, cosine, Jeffrey, Hellinger and Aitchison.

    Each query ranks all other rows, and a row is relevant if it shares a label. Aitchison's
    distance is left out of a table with zeros, where it is not defined.

    Args:
        data: One histogram a row.
        labels: One entry a row: a label, a list of them, text with ``|`` between them, or
            nothing (``None``, NaN or empty text). A row with none is never a query.
        fit: The model to judge, or several by name. By default ``bayesda.fit(data)``.
        queries: How many labelled rows to use, evenly spaced; ``None`` for all.
        k: The number of neighbours, for precision and for the vote.
        seed: Seeds the bootstrap.
        progress: Show progress on standard error.
    """
    check_whole("k", k)
    table = as_histograms(data)
    members = membership(label_sets(labels, table))
    asked = _queries(members, queries)
    check_memory(
        40 * len(table) * table.width,
        "Comparing with the fixed distances",
        "Use a sample of the rows",
    )
    fits = fit if isinstance(fit, Mapping) else {"learned": fit or api.fit(table)}
    fixed = baselines(table.proportions())
    if not fits or fits.keys() & fixed.keys():
        raise ValueError("fit must name at least one model, and not after a fixed distance")
    learned = {name: functools.partial(_learned, x, table) for name, x in fits.items()}
    distances: dict[str, Distances] = {**learned, **fixed}

    def score(rows: np.ndarray) -> np.ndarray:
        relevant = (members[rows] @ members.T).toarray() > 0
        return np.array([_score(f(rows), rows, relevant, members, k) for f in distances.values()])

    parts = []
    with track("Queries", len(asked), show=progress) as advance:
        blocks = [asked[block] for block in spans(len(asked), min(32, 2**22 // len(table)))]
        for part in thread_map(score, blocks):
            parts.append(part)
            advance(part.shape[1])
    results = np.concatenate(parts, axis=1)  # (distance, query, measures and curve)
    names, means = pd.Index(list(distances), name="distance"), results.mean(axis=1)
    scores = pd.DataFrame(means[:, :3], names, list(_MEASURES))
    scores[["gain", "gain_lower", "gain_upper"]] = _gains(results[:, :, 0], seed)
    curves = pd.DataFrame(means[:, 3:].T, pd.Index(RECALLS, name="recall"), names)
    return Evaluation(scores, curves, _verdict(scores, list(fixed)), tuple(fits), len(asked), k)


def _learned(model: Fit, table: Histograms, rows: np.ndarray) -> np.ndarray:
    return np.asarray(model.distances(table.take(rows), table))


def _queries(members: sparse.csr_array, count: int | None) -> np.ndarray:
    """Evenly spaced among the labelled rows, less any that no other row shares a label with."""
    rows = np.flatnonzero(members.sum(axis=1))
    if count is not None:
        check_whole("queries", count)
        rows = rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]
    rows = rows[members[rows] @ (members.sum(axis=0) > 1) > 0]
    if not len(rows):
        raise ValueError(
            "no query shares a label with another row, so there is nothing to retrieve"
        )
    return rows


def _score(
    matrix: np.ndarray, rows: np.ndarray, relevant: np.ndarray, members: sparse.csr_array, k: int
) -> list[list[float]]:
    labelled, scores = np.flatnonzero(np.diff(members.indptr)), []
    for query, distances, hits in zip(rows, matrix, relevant, strict=True):
        others, matches = np.delete(distances, query), np.delete(hits, query)
        area, curve = precision_recall(others, matches)
        near, chance = nearest_shares(others, k)
        precision = chance @ matches[near] / chance.sum()
        # Only labelled rows vote. A tied vote earns the share of its winners that are right.
        voters = labelled[labelled != query]
        near, chance = nearest_shares(distances[voters], k)
        votes = chance @ members[voters[near]]
        own = members.indices[members.indptr[query] : members.indptr[query + 1]]
        winners = votes > votes.max() - 1e-9
        scores.append([area, precision, winners[own].sum() / winners.sum(), *curve])
    return scores


def _gains(areas: np.ndarray, seed: int) -> np.ndarray:
    """The first distance's lead over each, with an interval from resampling the queries."""
    leads, rng = areas[0] - areas, np.random.default_rng(seed)
    count = leads.shape[1]
    resampled = [leads[:, rng.integers(count, size=count)].mean(axis=1) for _ in range(_RESAMPLES)]
    return np.column_stack([leads.mean(axis=1), *np.quantile(resampled, [0.025, 0.975], axis=0)])


def _verdict(scores: pd.DataFrame, fixed: list[str]) -> str:
    areas = scores["mean_average_precision"]
    rival = areas[fixed].idxmax()
    ours, theirs = areas.iloc[0], areas[rival]
    if scores.at[rival, "gain_lower"] > 0:
        near = scores["precision_at_k"][[scores.index[0], *fixed]].idxmax()
        return (
            f"The learned distance wins: {ours:.3f} against {theirs:.3f} for {rival}, the best "
            "fixed distance."
        ) + (f" Among the very nearest rows, {near} is more precise." if near in fixed else "")
    if scores.at[rival, "gain_upper"] < 0:
        return (
            f"A fixed distance wins: {rival} scores {theirs:.3f} against {ours:.3f} for the "
            f"learned distance. Use {rival} for these labels."
        )
    return (
        f"No clear winner: the learned distance scores {ours:.3f} and {rival} {theirs:.3f}, "
        "which is within the noise of the queries."
    )
