"""A model's findings as DataFrames."""

import itertools
import numbers

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._fitting.model import Model
from bayesda._metric.metric import Metric
from bayesda._model.affinity import pairs, position
from bayesda._model.places import Places, principal_coordinates
from bayesda._posterior.draws import interval
from bayesda._posterior.evidence import PASS, Evidence


def pair_table(
    model: Model, level: float, top: int | None, max_q: float | None = None
) -> pd.DataFrame:
    """See ``Fit.pairs``."""
    check_between("level", level, 0, 1)
    if top is not None:
        check_whole("top", top, least=0)
    if max_q is not None and not (isinstance(max_q, numbers.Real) and max_q >= 0):
        raise ValueError(f"max_q must be a number of at least 0, not {max_q!r}")
    names, (i, j) = np.array(model.metric.bins.names, dtype=object), _candidates(model, top, max_q)
    affinity = np.exp(-model.metric.costs(i, j)) if model.fitted is None else model.fitted[i, j]
    order = np.argsort(-affinity, kind="stable")[:top]
    i, j = i[order], j[order]
    table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": affinity[order]})
    if model.draws:
        table["lower"], table["upper"] = interval(model.draws.of_pairs(i, j), level)
    table["cost"] = model.metric.costs(i, j)
    if model.evidence:
        rank, tested = np.full(len(names), -1), _tested(model)
        rank[tested] = range(len(tested))
        known = (rank[i] >= 0) & (rank[j] >= 0)
        at = position(rank[i], rank[j], len(tested)) * known
        table["support"], table["q_value"] = (pd.Series(x[at]).where(known) for x in model.evidence)
    return table


def group_table(model: Model) -> pd.DataFrame:
    """See ``Fit.groups``."""
    from bayesda._posterior.groups import recurrence, supported_groups

    passes, tested = _evidence(model).q_value <= PASS, _tested(model)
    groups = supported_groups(model.metric.among(tested), passes & (not model.flat))
    shares, names = np.zeros(0), np.array(model.metric.bins.names, object)[tested]
    if groups and model.draws:
        shares = recurrence(groups, (x.among(tested) for x in model.draws.thinned(100).metrics()))
    members = pd.Series([tuple(names[group]) for group in groups], dtype=object)
    return pd.DataFrame({"bins": members, "recurrence": shares}).rename_axis("group")


def _tested(model: Model) -> np.ndarray:
    return np.arange(len(model.metric.bins.names)) if model.common is None else model.common


def _candidates(
    model: Model, top: int | None, max_q: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of bins, among which are all that are asked for."""
    if max_q is not None:
        passes, tested = _evidence(model).q_value <= max_q, _tested(model)
        i, j = (tested[x[passes]] for x in pairs(len(tested)))
        return np.minimum(i, j), np.maximum(i, j)
    if isinstance(ground := model.metric.ground, Places) and top is not None:
        return ground.closest(top)
    count = len(ground) * (len(ground) - 1) // 2
    check_memory(
        100 * count * (model.fitted is None), f"Listing {count:,} pairs", "Pass top=, or max_q="
    )
    return pairs(len(ground))


def _evidence(model: Model) -> Evidence:
    if model.evidence is None:
        raise ValueError("this fit's pairs were not tested; fit with resamples=200 (--resamples)")
    return model.evidence


def move_table(metric: Metric, a: TableLike, b: TableLike) -> pd.DataFrame:
    """See ``Fit.transport_plan``."""
    before, after = metric.prepare(a, "a"), metric.prepare(b, "b")
    if len(before) * len(after) > 1:
        raise ValueError("a and b must be one histogram each")
    plan = metric.moves(before.masses()[0], after.masses()[0]).tocoo()
    (i, j), names = plan.coords, np.array(metric.bins.names, dtype=object)
    moves = pd.DataFrame({"source": names[i], "target": names[j], "mass": plan.data})
    moves["cost"] = plan.data * metric.costs(i, j)
    moves = moves.sort_values("cost", ascending=False, kind="stable", ignore_index=True)
    moves.attrs["scale"] = scale = metric.scale.name
    return moves if scale == "shares" else moves.rename_axis(columns=f"on the {scale} scale")


def ordination(metric: Metric, data: TableLike, axes: int) -> pd.DataFrame:
    """See ``Fit.ordinate``."""
    check_whole("axes", axes)
    table = metric.bins.align(data, "data")
    check_memory(
        56 * len(table) ** 2, f"Ordinating {len(table):,} samples", "Use a sample of the rows"
    )
    points, shares = principal_coordinates(np.asarray(metric.distances(table, None)), axes)
    frame = pd.DataFrame(points, table.row_names, [f"PC{k + 1}" for k in range(len(shares))])
    frame.attrs["explained"] = tuple(shares.tolist())
    return frame


def named_rows(rows: object, ids: pd.Index, bins: tuple[str, ...]) -> pd.DataFrame:
    """Give rows their ids and their bins' names. Sparse rows give sparse columns."""
    if not sparse.issparse(rows):
        return pd.DataFrame(rows, ids, list(bins))
    columns, arrays = sparse.csc_array(rows), {}
    for name, (start, stop) in zip(bins, itertools.pairwise(columns.indptr), strict=True):
        values = np.zeros(len(ids))  # DataFrame.sparse.from_spmatrix fills with NaN in pandas 3
        values[columns.indices[start:stop]] = columns.data[start:stop]
        arrays[name] = pd.arrays.SparseArray(values, fill_value=0.0)
    return pd.DataFrame(arrays, ids)
