"""The optimal plan between two histograms, as a table of moves between named bins."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike
from bayesda._metric.space import Space
from bayesda._tables.scales import PreparedRows

#: One histogram: a user's, or one that an index has stored.
Row: TypeAlias = TableLike | PreparedRows


def moves(space: Space, a: Row, b: Row, *, staying: bool = False) -> pd.DataFrame:
    """Each move's source, target, mass and cost. With ``staying``, also what stays for free."""
    from bayesda._transport.tables import check_planned

    rows = [
        x if isinstance(x, PreparedRows) else space.prepare(x, k) for k, x in (("a", a), ("b", b))
    ]
    check_planned(*map(len, rows))
    before, after = (x.masses()[0] for x in rows)
    plan = space.cost.moves(before, after, max(x.noise for x in rows)).tocoo()
    (i, j), mass = plan.coords, plan.data
    if staying:
        left = before - np.bincount(i, mass, len(before))
        kept = np.flatnonzero((left > 1e-9 * before) & (after > 0))
        i, j, mass = np.append(i, kept), np.append(j, kept), np.append(mass, left[kept])
    source, target = (np.array([space.bins.names[k] for k in x], object) for x in (i, j))
    cost = mass * space.cost.between(i, j)
    return pd.DataFrame({"source": source, "target": target, "mass": mass, "cost": cost})


def closest_moves(space: Space, a: Row, b: Row) -> pd.DataFrame:
    """The whole plan, first the moves that save most against going as far as the longest does."""
    plan = moves(space, a, b, staying=True)
    saved = plan["mass"] * (plan["cost"] / plan["mass"]).max() - plan["cost"]
    return plan.iloc[np.lexsort((-plan["mass"], -saved))].reset_index(drop=True)
