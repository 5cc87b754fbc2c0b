"""The histogram that has the least weighted sum of distances to some rows.

On a line it has a formula. Elsewhere it is a linear programme, with a variable for each row and
each pair of bins. But the sum is a convex function of the histogram, and the exact solver's duals
give a plane that touches it from below. So it is minimised by dual averaging, in which each step
heads for the histogram that the mean of the planes so far favours. That mean is a lower bound too,
which often proves that the answer is close enough.

ott-jax offers only the entropic barycentre, whose error depends on an ε that has to be tuned.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from bayesda._base.errors import ConvergenceWarning, warn
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._metric.ground_cost import GroundCost
from bayesda._tables.scales import PreparedRows
from bayesda._transport.closed_form.squared_line import SquaredLine
from bayesda._transport.closed_form.tree import Line, Tree
from bayesda._transport.cost import is_hollow

#: Given a histogram, return the weighted sum of its distances, and that sum's slope in each bin.
_Objective: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray]]

#: The search stops once it has proved that it is within this share of the least sum.
_TOLERANCE = 0.009
#: The bound can lag far behind. So it also stops if the later half of its steps gained little, and
#: its latest values lie near the best.
_LEAST_GAIN, _NEAR, _FEWEST_STEPS = 0.001, 0.005, 300
_MOST_STEPS = 10_000
#: The size of the steps, for rows that have nothing in common.
_STEP = 8.0


def barycentre(cost: GroundCost, rows: PreparedRows, weights: np.ndarray) -> np.ndarray:
    """Return the masses of the barycentre. The weights must sum to 1."""
    formula = cost.formula
    if isinstance(formula, SquaredLine):
        return _on_squared_line(formula, rows, weights)
    if isinstance(formula, Line):
        return _on_line(formula, rows, weights)
    if isinstance(formula, Tree):
        objective = _tree_objective(formula, rows, weights)
    else:
        objective = _simplex_objective(cost, rows, weights)
    cells = rows.cells()
    mean = weights @ cells
    shared = cells.copy()
    shared.data = np.minimum(cells.data, mean[cells.indices])
    spread = max(1 - weights @ shared.sum(axis=1), 0)
    if not formula and not is_hollow(cost.matrix):
        spread = 1.0  # Staying is not free, so the answer may be far from all the rows.
    return _minimise(objective, mean, spread) if spread > 1e-12 else np.asarray(mean)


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


def _tree_objective(tree: Tree, rows: PreparedRows, weights: np.ndarray) -> _Objective:
    """Use the tree's formula for the distances and for their slopes.

    More mass below an edge costs its length for each row that has less there, and saves as much for
    each row that has more.
    """
    encoded = tree.encode_table(rows)
    edges = encoded.places.astype(np.intp)
    weight_of_entry = np.repeat(weights, encoded.stops - encoded.starts)

    def objective(masses: np.ndarray) -> tuple[float, np.ndarray]:
        ours = tree.subtree_sums(masses) * tree.lengths
        excess = np.maximum(encoded.values - ours[edges], 0)
        value = 2 * weight_of_entry @ excess + ours.sum() - weights @ encoded.totals
        with_more = np.bincount(edges, weight_of_entry * (excess > 0), len(ours))
        return float(value), tree.path_sums(tree.lengths * (1 - 2 * with_more))[tree.nodes]

    return objective


def _simplex_objective(cost: GroundCost, rows: PreparedRows, weights: np.ndarray) -> _Objective:
    """Solve each row exactly. A bin's slope is the least, over the sinks, of cost less dual."""
    from bayesda._transport.simplex.pairs import plans

    checked = cost.checked_matrix.for_rows(rows.noise)
    if checked.forbids:
        raise ValueError("barycentre needs a cost that is finite, but this one forbids some moves")
    check_memory(8 * len(rows) * rows.width, "The barycentre", "Use a sample of the rows")
    targets = rows.masses()
    by_sink = np.ascontiguousarray(checked.matrix.T)
    runs = spans(len(rows), min(2**19 // by_sink.size, -(-len(rows) // thread_count())))

    def objective(masses: np.ndarray) -> tuple[float, np.ndarray]:
        def solve(run: slice) -> tuple[float, np.ndarray]:
            sources = np.broadcast_to(masses, targets[run].shape)
            values, _, duals = plans(sources, targets[run], checked)
            slopes = np.zeros(duals.shape)
            for row, dual in enumerate(duals):
                sinks = np.flatnonzero(dual > -np.inf)
                if len(sinks):
                    slopes[row] = (by_sink[sinks] - dual[sinks, None]).min(axis=0)
            return weights[run] @ values, weights[run] @ slopes

        values, slopes = zip(*thread_map(solve, runs), strict=True)
        return float(sum(values)), np.sum(slopes, axis=0)

    return objective


def _minimise(objective: _Objective, mean: np.ndarray, spread: float) -> np.ndarray:
    """Improve on the rows' mean.

    ``spread`` is the share of a row's mass that lies outside the mean. The steps are in proportion
    to that or, if it is more, to how far the best histogram so far lies from the mean.
    """
    # A bin that no row holds may yet be the best place for mass, so each starts with a little.
    start = (1 - spread / 50) * mean + spread / 50 / len(mean)
    masses = best = start
    lower = -np.inf
    upper = np.inf
    values: list[float] = []
    summed_slopes = np.zeros(len(mean))
    summed_values = summed_squares = 0.0
    with track("Barycentre, steps") as advance:
        for step in range(1, _MOST_STEPS + 1):
            value, slopes = objective(masses)
            slopes -= slopes @ masses
            values.append(value)
            if value < upper:
                best, upper = masses, value
                spread = max(spread, np.abs(best - mean).sum() / 2)
            # Later steps count for more, in proportion to their numbers.
            summed_slopes += step * slopes
            summed_values += step * value
            summed_squares += step**2 * (masses @ slopes**2)
            lower = max(lower, (summed_values + summed_slopes.min()) / (step * (step + 1) / 2))
            if not summed_squares or _has_settled(np.array(values), lower):
                return best
            exponents = np.log(start) - _STEP * spread * summed_slopes / np.sqrt(summed_squares)
            target = np.exp(exponents - exponents.max())
            masses = masses + (target / target.sum() - masses) * 2 / (step + 2)
            advance(1)
    warn(
        f"after {_MOST_STEPS:,} steps the barycentre's mean distance is {upper:.6g}, and has "
        f"not settled. The least possible is only known to be at least {lower:.6g}",
        ConvergenceWarning,
    )
    return best


def _has_settled(values: np.ndarray, lower: float) -> bool:
    """Say whether to stop, given the value at each step, and a bound below them all."""
    best, steps = values.min(), len(values)
    # The least sum may be zero, of which no share could be reached.
    size = max(abs(best), abs(values[0]) / 1000)
    if best - lower <= _TOLERANCE * size:
        return True
    return bool(
        steps >= _FEWEST_STEPS
        and values[: steps // 2].min() - best <= _LEAST_GAIN * size
        and values[-steps // 8 :].mean() - best <= _NEAR * size
    )
