"""A model's findings as DataFrames."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._fitting.model import Model
from bayesda._metric.metric import Metric
from bayesda._model.affinity import pairs
from bayesda._posterior.draws import interval


def pair_table(model: Model, level: float, top: int | None) -> pd.DataFrame:
    """See ``Fit.pairs``."""
    names = np.array(model.metric.bins.names, dtype=object)
    i, j = pairs(len(names))
    order = np.argsort(-model.affinity[i, j], kind="stable")[:top]
    i, j = i[order], j[order]
    table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": model.affinity[i, j]})
    if model.draws:
        table["lower"], table["upper"] = interval(model.draws.values[:, order], level)
    table["cost"] = model.metric.ground_cost[i, j]
    return table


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
