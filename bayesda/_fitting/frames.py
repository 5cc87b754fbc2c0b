"""A model's findings as DataFrames."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._fitting.model import Model
from bayesda._metric.metric import Metric
from bayesda._model.affinity import is_flat, pairs
from bayesda._posterior.draws import interval
from bayesda._posterior.evidence import PASS, Evidence
from bayesda._study.ordination import principal_coordinates


def pair_table(
    model: Model, level: float, top: int | None, max_q: float | None = None
) -> pd.DataFrame:
    """See ``Fit.pairs``."""
    names = np.array(model.metric.bins.names, dtype=object)
    i, j = pairs(len(names))
    order = np.argsort(-model.affinity[i, j], kind="stable")
    if max_q is not None:
        order = order[_evidence(model).q_value[order] <= max_q]
    order = order[:top]
    i, j = i[order], j[order]
    table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": model.affinity[i, j]})
    if model.draws:
        table["lower"], table["upper"] = interval(model.draws.values[:, order], level)
    table["cost"] = model.metric.ground_cost[i, j]
    if model.evidence:
        table["support"], table["q_value"] = (x[order] for x in model.evidence)
    return table


def group_table(model: Model) -> pd.DataFrame:
    """See ``Fit.groups``."""
    from bayesda._posterior.groups import recurrence, supported_groups

    passes, names = _evidence(model).q_value <= PASS, np.array(model.metric.bins.names, object)
    groups = supported_groups(model.metric.ground_cost, passes & (not is_flat(model.affinity)))
    shares = np.zeros(0)
    if groups and model.draws:
        shares = recurrence(groups, (x.ground_cost for x in model.draws.thinned(100).metrics()))
    members = pd.Series([tuple(names[group]) for group in groups], dtype=object)
    return pd.DataFrame({"bins": members, "recurrence": shares}).rename_axis("group")


def _evidence(model: Model) -> Evidence:
    if model.evidence is None:
        raise ValueError("this fit's pairs were not tested; fit with resamples=200 (--resamples)")
    return model.evidence


def move_table(metric: Metric, a: TableLike, b: TableLike) -> pd.DataFrame:
    """See ``Fit.transport_plan``."""
    plan, names = metric.plan(a, b), np.array(metric.bins.names, dtype=object)
    np.fill_diagonal(plan, 0.0)
    i, j = plan.nonzero()
    moves = pd.DataFrame({"source": names[i], "target": names[j], "mass": plan[i, j]})
    moves["cost"] = plan[i, j] * metric.ground_cost[i, j]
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


def named_like(data: pd.DataFrame, rows: object, bins: tuple[str, ...]) -> pd.DataFrame:
    """Give transformed rows their ids and their bins' names."""
    if not sparse.issparse(rows):
        return pd.DataFrame(rows, data.index, list(bins))
    columns = sparse.csc_array(rows)
    # DataFrame.sparse.from_spmatrix fills with NaN in pandas 3.
    arrays = (
        pd.arrays.SparseArray(columns[:, [k]].toarray()[:, 0], fill_value=0.0)
        for k in range(len(bins))
    )
    return pd.DataFrame(dict(zip(bins, arrays, strict=True)), data.index)
