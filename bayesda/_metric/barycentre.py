"""The histogram that has the least weighted sum of distances to some rows.

On a line it has a formula, and on a tree a greedy choice finds it exactly. Under any other cost it
is a linear programme, which is solved to within 1%.

ott-jax offers only the entropic barycentre, whose error depends on an ε that has to be tuned.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayesda._base.errors import ConvergenceError
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._metric.ground_costs import GroundCost
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost, is_hollow
from bayesda._transport.trees_and_lines import Line, SquaredLine, Tree

# Find a barycentre under any finite cost, and prove that it is within 1% of the best.
#
# The sum of the distances is a convex function of the histogram, and any duals for the rows give a
# plane that lies below it. So the least corner of such a plane is a bound from below.
#
# Dual averaging comes first. Each step heads for the histogram that the mean of the planes so far
# favours, and on real tables that mean soon proves enough. It lags if the rows are nearly equal, or
# if some costs dwarf the rest. SciPy then solves the linear programme itself, on a few of its arcs,
# to which each round adds those that the duals ask for.

_TOLERANCE = 0.009
#: A gap of this share of the largest cost is rounding, which matters if the least sum is zero.
_ROUNDING = 1e-13
#: Dual averaging gets the first many steps or, with too many cells for the programme, the second.
_STEPS, _MOST_STEPS = 400, 10_000
_MOST_CELLS, _MOST_ROUNDS = 30_000, 100
#: The size of the steps, for rows that have nothing in common.
_STEP = 8.0


class _Problem:
    """The rows, the best histogram so far, and the best plane below the sum of the distances."""

    def __init__(self, cost: CheckedCost, rows: np.ndarray, weights: np.ndarray) -> None:
        self.cost, self.rows, self.weights = cost, rows, weights
        self._by_sink = np.ascontiguousarray(cost.matrix.T)
        self.best, self.upper = weights @ rows, np.inf
        self.plane = np.full(rows.shape[1], cost.lowest)  # its value at each corner
        self.of_rows = np.full(len(rows), -np.inf)  # a bound on the sum at each row itself

    @property
    def is_solved(self) -> bool:
        lower = self.plane.min()
        rounding = _ROUNDING * max(self.cost.highest, -self.cost.lowest)
        return bool(self.upper - lower <= _TOLERANCE * min(abs(lower), abs(self.upper)) + rounding)

    def runs(self) -> list[slice]:
        """Cut the rows into runs whose plans are few enough to hold."""
        rows = len(self.rows)
        return spans(rows, min(2**19 // self._by_sink.size, -(-rows // thread_count())))

    def solve(self, masses: np.ndarray, run: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distances from a histogram to some rows, the plans, and the sinks' duals."""
        from bayesda._transport.simplex.pairs import plans

        return plans(np.broadcast_to(masses, self.rows[run].shape), self.rows[run], self.cost)

    def prices(self, duals: np.ndarray) -> np.ndarray:
        """Return each source's least cost less dual, for one row. That makes the duals feasible."""
        sinks = np.flatnonzero(duals > -np.inf)
        return (self._by_sink[sinks] - duals[sinks, None]).min(axis=0, initial=np.inf)

    def visit(self, masses: np.ndarray) -> tuple[float, np.ndarray]:
        """Keep a histogram if it is the best. Return its sum, and that sum's slope in each bin."""

        def of(run: slice) -> tuple[float, np.ndarray]:
            values, _, duals = self.solve(masses, run)
            slopes = np.nan_to_num([self.prices(row) for row in duals], posinf=0)
            return self.weights[run] @ values, self.weights[run] @ slopes

        value, slopes = map(sum, zip(*thread_map(of, self.runs()), strict=True))
        if value < self.upper:
            self.best, self.upper = masses, value
        slopes -= slopes @ masses
        self.of_rows = np.maximum(self.of_rows, value + self.rows @ slopes)
        return value, slopes

    def offer(self, plane: np.ndarray) -> None:
        """Keep a plane if it gives the best bound."""
        if plane.min() > self.plane.min():
            self.plane = plane


def search(cost: CheckedCost, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the barycentre of some rows of masses, whose weights sum to 1."""
    problem = _Problem(cost, rows, weights)
    problem.visit(problem.best)
    is_small = rows.size <= _MOST_CELLS
    stages = [_averaging(problem, _STEPS if is_small else _MOST_STEPS)]
    stages += [_programming(problem)] if is_small else []
    with track("Barycentre, steps") as advance:
        for stage in stages:
            while not problem.is_solved and next(stage, False):
                advance(1)
    if not problem.is_solved:
        raise ConvergenceError(
            f"the best histogram that was found has a mean distance of {problem.upper:.6g}, but "
            f"the least possible is only known to be at least {problem.plane.min():.6g}. Use fewer "
            "rows or bins, or lower any costs that dwarf the others"
        )
    for k in np.unique(rows, axis=0, return_index=True)[1]:  # No row may be better.
        if problem.of_rows[k] < problem.upper:
            problem.visit(rows[k])
    return problem.best


def _averaging(problem: _Problem, steps: int) -> Iterator[bool]:
    """Improve on the rows' mean, and yield after each step.

    The steps are in proportion to the share of a row's mass that lies outside the mean or, if it is
    more, to how far the best histogram so far lies from the mean.
    """
    mean = problem.weights @ problem.rows
    spread = max(1 - problem.weights @ np.minimum(problem.rows, mean).sum(axis=1), 1e-12)
    if not is_hollow(problem.cost.matrix):
        spread = 1.0  # Staying is not free, so the answer may be far from all the rows.
    # A bin that no row holds may yet be the best place for mass, so each starts with a little.
    masses = start = (1 - spread / 50) * mean + spread / 50 / len(mean)
    summed_slopes = np.zeros(len(mean))
    summed_values = summed_squares = 0.0
    for step in range(1, steps + 1):
        value, slopes = problem.visit(masses)
        spread = max(spread, np.abs(problem.best - mean).sum() / 2)
        # Later steps count for more, in proportion to their numbers.
        summed_slopes += step * slopes
        summed_values += step * value
        summed_squares += step**2 * (masses @ slopes**2)
        problem.offer((summed_values + summed_slopes) / (step * (step + 1) / 2))
        yield True
        exponents = np.log(start) - _STEP * spread * summed_slopes / np.sqrt(summed_squares or 1)
        target = np.exp(exponents - exponents.max())
        masses = masses + (target / target.sum() - masses) * 2 / (step + 2)


def _programming(problem: _Problem) -> Iterator[bool]:
    """Solve the programme on the arcs of the best plans so far, add some, and yield each time."""
    rows, weights, matrix = problem.rows, problem.weights, problem.cost.matrix
    arcs = np.concatenate(
        [
            np.flatnonzero(problem.solve(problem.best, run)[1]) + run.start * matrix.size
            for run in problem.runs()
        ]
    )
    for _ in range(_MOST_ROUNDS):
        solution = _on_arcs(problem, arcs)
        if solution is None:
            return
        masses, of_sources, of_sinks = solution
        problem.visit(masses)
        plane, wanted = np.zeros(len(masses)), [arcs]
        for r, (row, f, g) in enumerate(zip(rows, of_sources, of_sinks, strict=True)):
            plane += weights[r] * (problem.prices(np.where(row > 0, g, -np.inf)) + g @ row)
            gains = np.where(row > 0, f[:, None] + g - matrix, -np.inf)
            is_best = (gains == gains.max(axis=0)) | (gains == gains.max(axis=1, keepdims=True))
            wanted.append(np.flatnonzero(is_best & (gains > 0)) + r * matrix.size)
        problem.offer(plane)
        arcs = np.unique(np.concatenate(wanted))
        yield True


def _on_arcs(problem: _Problem, arcs: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """Return the best histogram that uses only some arcs, and each row's duals on either side."""
    from scipy.optimize import linprog

    count, bins = problem.rows.shape
    r, i, j = np.unravel_index(arcs, (count, bins, bins))
    sent, received = (
        sparse.csr_array(
            (np.ones(len(arcs)), (r * bins + end, range(len(arcs)))), (count * bins, len(arcs))
        )
        for end in (i, j)
    )
    centre = sparse.vstack([-sparse.eye_array(bins)] * count)
    # The solver's tolerances are absolute, so the masses and the weights are about 1 in its units.
    unit = abs(problem.upper) or 1.0
    found = linprog(
        np.append(problem.cost.matrix[i, j] * problem.weights[r] * count / unit, np.zeros(bins)),
        A_eq=sparse.block_array([[sent, centre], [received, None]]),
        b_eq=np.append(np.zeros(count * bins), problem.rows * bins),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    if not found.success:
        return None
    masses = np.maximum(found.x[len(arcs) :], 0)
    duals = (
        found.eqlin.marginals.reshape(2, count, bins) * unit / (count * problem.weights[:, None])
    )
    return masses / masses.sum(), *duals


# The barycentre under each form of cost.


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
    from bayesda._transport.formula_kernels import Family, Slopes, pour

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
