"""The histogram that has the least weighted sum of distances to some rows.

On a line it has a formula, and on a tree a greedy choice finds it exactly. Under any other cost it
is a linear programme, which ``barycentre_search`` solves to within 1%.

ott-jax offers only the entropic barycentre, whose error depends on an ε that has to be tuned.
"""

import numpy as np

from bayesda._base.limits import check_memory
from bayesda._metric.barycentre_search import search
from bayesda._metric.ground_cost import GroundCost
from bayesda._tables.scales import PreparedRows
from bayesda._transport.closed_form.squared_line import SquaredLine
from bayesda._transport.closed_form.tree import Line, Tree


def barycentre(cost: GroundCost, rows: PreparedRows, weights: np.ndarray) -> np.ndarray:
    """Return the masses of the barycentre. The weights must sum to 1."""
    formula = cost.formula
    if isinstance(formula, SquaredLine):
        return _on_squared_line(formula, rows, weights)
    if isinstance(formula, Line):
        return _on_line(formula, rows, weights)
    if isinstance(formula, Tree):
        return _on_tree(formula, rows, weights)
    checked = cost.checked_matrix.for_rows(rows.noise)
    if checked.forbids:
        raise ValueError("barycentre needs a cost that is finite, but this one forbids some moves")
    check_memory(8 * len(rows) * rows.width, "The barycentre", "Use a sample of the rows")
    return search(checked, rows.masses(), weights)


def _on_line(line: Line, rows: PreparedRows, weights: np.ndarray) -> np.ndarray:
    """Take the weighted median of the rows' cumulative masses, at each point.

    Where two values share the middle, all between them are as good, and their mean is taken.
    """
    check_memory(48 * len(rows) * rows.width, "The barycentre", "Use a sample of the rows")
    order = np.argsort(line.positions, kind="stable")
    levels = np.cumsum(rows.masses()[:, order], axis=1)
    ranked = np.argsort(levels, axis=0)
    levels = np.take_along_axis(levels, ranked, axis=0)
    weight_below = np.cumsum(weights[ranked], axis=0)
    middles = [(weight_below < half).sum(axis=0) for half in (0.5 - 1e-12, 0.5 + 1e-12)]
    median = np.take_along_axis(levels, np.array(middles), axis=0).mean(axis=0)
    masses = np.empty(len(order))
    masses[order] = np.maximum(np.diff(median, prepend=0), 0)
    return masses


def _on_squared_line(line: SquaredLine, rows: PreparedRows, weights: np.ndarray) -> np.ndarray:
    """Put each slice of the mass at the point that is nearest to the rows' mean quantile."""
    encoded = line.encode_table(rows)
    quantiles = line.points[encoded.places]
    jumps = np.diff(quantiles, append=0) * np.repeat(weights, encoded.stops - encoded.starts)
    jumps[encoded.stops - 1] = 0
    order = np.argsort(encoded.values, kind="stable")
    means = weights @ quantiles[encoded.starts] + np.cumsum(jumps[order]) - jumps[order]
    nearest = np.searchsorted((line.points[1:] + line.points[:-1]) / 2, means)
    return np.bincount(line.order[nearest], np.diff(encoded.values[order], prepend=0), len(line))


def _on_tree(tree: Tree, rows: PreparedRows, weights: np.ndarray) -> np.ndarray:
    """Pour the mass in, always at the bin where more of it costs least.

    More mass below an edge costs its length for each row that has less there, and saves as much for
    each row that has more. That slope only rises, so no choice has to be undone. Where the rows'
    mean is as good, as it is for two rows, it is preferred, since it favours no bin.
    """
    from bayesda._transport.closed_form.pouring import Family, Slopes, pour

    encoded, count = tree.encode_table(rows), len(tree.parents)
    levels = encoded.values / tree.lengths[encoded.places]
    order = np.lexsort((levels, encoded.places))
    weight = np.repeat(weights, encoded.stops - encoded.starts)[order]
    starts = np.searchsorted(encoded.places[order], np.arange(count + 1))
    slopes = tree.lengths * (1 - 2 * np.bincount(encoded.places[order], weight, count))
    children = np.argsort(tree.parents[:-1], kind="stable")
    first_child = np.searchsorted(tree.parents[children], np.arange(count + 1))
    own = np.full(count, np.inf)
    own[tree.nodes] = 0
    rises = 2 * weight * tree.lengths[encoded.places[order]]
    poured = np.zeros(count)
    family = Family(tree.parents, children, first_child, own, np.zeros(count), np.zeros(count, int))
    pour(
        family,
        Slopes(slopes, starts[:-1].copy(), starts[1:], levels[order], rises),
        np.zeros(count),
        poured,
    )
    choices = np.array([weights @ rows.cells(), poured[tree.nodes] / poured.sum()])
    of_mean, least = tree.tile(tree.encode(choices), encoded) @ weights
    return np.asarray(choices[0 if of_mean <= least * (1 + 1e-12) else 1])
