"""The optimal plan between two histograms, as a table of moves between named bins."""

import numpy as np
import pandas as pd

from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import GroundCost
from bayesda._tables.scales import PreparedRows


def plan_table(
    bins: Bins, ground: GroundCost, scale: str, a: PreparedRows, b: PreparedRows, *, closest: bool
) -> pd.DataFrame:
    """List the source, the target, the mass and the cost of each move from ``a`` to ``b``.

    The dearest moves come first. With ``closest``, the mass that stays is listed too, and the order
    is by how much each move saves against going as far as the longest move does.
    """
    from bayesda._transport.on_host import check_single

    check_single(len(a), len(b))
    before, after = a.masses()[0], b.masses()[0]
    plan = ground.moves(before, after, max(a.noise, b.noise)).tocoo()
    sources, targets = plan.coords
    mass = plan.data
    if closest:
        unmoved = before - np.bincount(sources, mass, len(before))
        staying = np.flatnonzero((unmoved > 1e-9 * before) & (after > 0))
        sources = np.append(sources, staying)
        targets = np.append(targets, staying)
        mass = np.append(mass, unmoved[staying])
    cost = mass * ground.between(sources, targets)
    if closest:
        saving = mass * (cost / mass).max() - cost
        order = np.lexsort((-mass, -saving))
    else:
        order = np.argsort(-cost, kind="stable")

    names = bins.names
    table = pd.DataFrame(
        {
            "source": np.array([names[k] for k in sources[order]], object),
            "target": np.array([names[k] for k in targets[order]], object),
            "mass": mass[order],
            "cost": cost[order],
        }
    )
    table.attrs["scale"] = scale
    if scale != "shares":
        table.columns.name = f"on the {scale} scale"
    return table
