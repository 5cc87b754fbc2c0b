"""``bayesda.Metric``: all that can be measured once there is a ground cost.

The solvers and the search are imported where they are used. They bring Numba or JAX, and a model
that is only fitted, opened or exported needs neither.
"""

import dataclasses
import functools
import importlib
import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Literal, Self, TypeVar, Unpack, cast

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike, is_traced, on_device
from bayesda._base.atomic import PathLike
from bayesda._base.errors import as_flag, check_whole, warn
from bayesda._base.limits import check_memory
from bayesda._base.progress import Advance, silent, track
from bayesda._base.threads import thread_map
from bayesda._metric import metric_file, own_costs
from bayesda._metric.barycentre import barycentre
from bayesda._metric.bins import Bins
from bayesda._metric.distance_file import write_matrix
from bayesda._metric.ground_costs import FlatCost, GroundCost, TreeCost
from bayesda._metric.index import Index
from bayesda._metric.phylogeny import TreeLike
from bayesda._metric.plans import plan_table
from bayesda._metric.row_names import RowNames
from bayesda._metric.search.neighbours import (
    Found,
    Neighbours,
    SearchLimits,
    most_words,
    search_limits,
)
from bayesda._study.compare import compare
from bayesda._study.comparison import Comparison
from bayesda._study.covariates import Covariates
from bayesda._study.design import design
from bayesda._study.ordination import principal_coordinates
from bayesda._study.rarefaction import Rarefy
from bayesda._tables.checks import as_histograms, column_names, is_text, named_rows
from bayesda._tables.histograms import Histograms, Matrix, noise_of
from bayesda._tables.labels import FittedRows, Labels, fingerprints, label_name
from bayesda._tables.lineages import taxa_at
from bayesda._tables.sampling import as_weights
from bayesda._tables.scales import (
    PreparedRows,
    Scale,
    Shares,
    as_vectors,
    on_cells,
    scale_arrays,
    scale_from,
)
from bayesda._tables.table import (
    Table,
    as_table,
    as_tables,
    map_pairs,
    map_parts,
    map_rows,
    parts_of,
)
from bayesda._transport.cost import CheckedCost
from bayesda._transport.formula import Formula
from bayesda._transport.solvers import (
    Epsilon,
    Solver,
    SolverOptions,
    choose_solver,
    is_final,
    stays_on_device,
)

if TYPE_CHECKING:
    import dask.array as da
    import jax

    from bayesda._metric.search.searcher import Searcher


class Metric:
    """The earth mover's distance under one ground cost, and all that follows from it.

    Make one from a cost of your own, or learn one with ``bayesda.fit``. It cannot be changed.

    Its methods take tables of shape (rows, N), with one histogram over the N bins in each row. A
    DataFrame's columns are matched to ``bins`` by name or, if the cost had no names, by position.
    If the bins are words, a string, a list of strings or a column of text serves as a table too.

    Args:
        cost: A matrix of shape (N, N), of up to 5,000 bins. Entry ``[i, j]`` is the cost of moving
            a unit of mass from bin i to bin j, and ``inf`` forbids that. A DataFrame names the
            bins. The cost is checked once, copied, and used as it is. The distance obeys the axioms
            of a metric if the cost does. If the cost is that of a tree or a line, the distances
            come from a formula.

    Examples:
        >>> import bayesda
        >>> metric = bayesda.Metric([[0, 1, 4], [1, 0, 4], [4, 4, 0]])
        >>> metric.distances([[1, 0, 0]], [[0, 1, 0], [0, 0, 1], [0, 1, 1]])
        array([[1. , 4. , 2.5]])
    """

    _bins: Bins
    _cost: GroundCost
    _scale: Scale = Shares()
    _fitted_rows = FittedRows()

    def __init__(self, cost: TableLike) -> None:
        self._bins, self._cost = own_costs.of_matrix(cost)

    @staticmethod
    def from_tree(tree: TreeLike) -> "Metric":
        """Make the metric whose ground cost is the length of the path between two tips.

        The distance is weighted UniFrac, not normalised, and does not depend on the root. It never
        builds an N × N matrix, so the tree may have millions of tips.

        A table's columns are matched to the tips by name, and it need not have them all. Columns
        that the tree lacks are left out, with a warning that says how much they hold. If that is
        over a quarter of the mean sample, or over half of any one, the table is refused.

        Args:
            tree: A Newick file, which may be compressed; Newick text; a QIIME 2 ``.qza``; or
                scikit-bio's ``TreeNode``. Every branch needs a length.

        Examples:
            >>> import bayesda, pandas
            >>> metric = bayesda.Metric.from_tree("((moss:1,fern:3):2,pine:4);")
            >>> ponds = pandas.DataFrame({"moss": [1, 0, 0], "fern": [0, 1, 0], "pine": [0, 0, 1]})
            >>> metric.distances(ponds[:1], ponds)
            array([[0., 4., 7.]])
        """
        return metric_of(*own_costs.of_tree(tree))

    @staticmethod
    def from_coordinates(points: TableLike, squared: bool = False) -> "Metric":
        """Make the metric whose ground cost is the Euclidean distance between points.

        It never builds an N × N matrix, except for the JAX solvers, and takes up to 4,000,000 bins.
        On a line, such as sizes or wavelengths, the distances come from a formula.

        Args:
            points: A point for each bin, of shape (N, dimensions) or, on a line, (N,). The index of
                a DataFrame or a Series names the bins.
            squared: Square the cost. A distance is then the square of the Wasserstein distance W₂,
                and is no true metric. In two or more dimensions this does need the matrix, and so
                takes up to 5,000 bins.

        Examples:
            >>> import bayesda
            >>> corners = bayesda.Metric.from_coordinates([[0, 0], [3, 0], [3, 4]])
            >>> corners.distances([[1, 0, 0]], [[0, 1, 0], [0, 0, 1]])
            array([[3., 5.]])
        """
        return metric_of(*own_costs.of_points(points, as_flag("squared", squared)))

    @staticmethod
    def from_header(table: TableLike, *, log: bool = False, squared: bool = False) -> "Metric":
        """Make the metric of a line, for a table whose headings give its bins' sizes or the like.

        Args:
            table: A DataFrame. Each heading holds one number, as in ``0.5`` or ``400 nm``.
            log: Measure between the numbers' logarithms, to base 2, as suits grain sizes.
            squared: As for ``from_coordinates``.

        Examples:
            >>> import bayesda, pandas
            >>> table = pandas.DataFrame([[1, 0, 0], [0, 0, 1]], columns=["2 mm", "4 mm", "16 mm"])
            >>> bayesda.Metric.from_header(table, log=True).distances(table[:1], table)
            array([[0., 3.]])
        """
        points = own_costs.points_in(column_names(table), as_flag("log", log))
        return Metric.from_coordinates(points, squared)

    @property
    def bins(self) -> tuple[str, ...]:
        """The bin names, as text. An array's are ``"0"``, ``"1"`` and so on."""
        return self._bins.names

    @property
    def ground_cost(self) -> np.ndarray:
        """The (N, N) cost of moving mass between bins. From coordinates, it is built on request."""
        return self._cost.matrix

    @property
    def scale(self) -> str:
        """How a row is weighed before transport: ``"shares"``, unless a fit chose another."""
        return self._scale.name

    @property
    def symmetric(self) -> bool:
        """Whether each move costs the same both ways, so that each distance does."""
        return self._cost.is_symmetric

    def transform(self, data: TableLike) -> "Matrix | pd.DataFrame | jax.Array | da.Array":
        """Return the masses that are transported: each row in ``bins``, on the ``scale``.

        The result has the shape (rows, N), and each of its rows sums to 1. A DataFrame gives a
        DataFrame, and sparse, Dask or traced rows give their own kind.
        """
        bins = self._bins.named_after(data)
        if on_device(data):
            from bayesda._metric import traced

            return traced.prepare(bins, self._scale, data, "data")
        table = as_table(data, "data", bins.align)
        rows = map_rows(table, functools.partial(_transform_part, self._scale), len(self.bins))
        if isinstance(data, pd.DataFrame):
            return named_rows(rows, data.index, bins.names)
        return rows

    def embed(
        self, data: TableLike, dimensions: int | None = None
    ) -> "np.ndarray | jax.Array | da.Array":
        """Return a short vector for each row, whose Euclidean distances follow ``distances``.

        For a fit, or for word vectors, a row's vector is ``transform`` times the bins' coordinates.
        Under a flat cost the masses are first raised to the power 0.6. On the tf-idf scale the
        vector is put at unit length, so that the inner product ranks rows as the Euclidean distance
        does. On a line, a grid or a tree it keeps the row's shape, and not only its centre of mass.

        Args:
            data: A table of shape (rows, N).
            dimensions: Keep only this many of each vector's first entries.

        Returns:
            An array of shape (rows, dimensions). Dask rows give a lazy array, and rows that are
            traced or on an accelerator give a JAX array.

        Examples:
            >>> import bayesda
            >>> table, _, _ = bayesda.synthetic_table(200)
            >>> bayesda.fit(table).embed(table, dimensions=2).shape
            (200, 2)
        """
        bins, cost = self._bins.named_after(data), self._cost.for_vectors
        most = cost.embedding.shape[1]
        if not most:
            raise ValueError(
                "a constant cost on so many bins gives no vectors; use method='coordinates'"
            )
        if dimensions is not None:
            check_whole("dimensions", dimensions)
            if dimensions > most:
                raise ValueError(f"this model has {most} dimensions, and not {dimensions}")
        axes = np.ascontiguousarray(cost.embedding[:, :dimensions])
        if on_device(data):
            from bayesda._metric import traced

            return traced.embed(bins, self._scale, cost, axes, data)
        table = as_table(data, "data", bins.align)
        return map_rows(
            table, functools.partial(_embed_part, self._scale, cost, axes), axes.shape[1]
        )

    def align(self, data: TableLike) -> pd.DataFrame:
        """Put another cohort's table in ``bins``, ready for the other methods.

        Bins that it lacks count as zero. Those that the model does not know join its pool or, if
        it has none, are left out. A warning gives their share of the mass. Sparse rows stay sparse.
        For a tree, which needs no column for each tip, the absent bins are not added.
        """
        table, difference = self._bins.named_after(data).align_other_cohort(data, "data")
        if difference:
            warn(difference)
        rows = table.dense() if isinstance(table.values, np.ndarray) else table.cells()
        return named_rows(rows, table.row_names, table.names)

    def distances(
        self,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> "np.ndarray | jax.Array | da.Array":
        """Return the earth mover's distances from each row of ``a`` to each row of ``b``.

        Args:
            a: A table of shape (m, N).
            b: A table of shape (n, N). By default it is ``a``.
            solver: ``"exact"`` or ``"sinkhorn"``.
            progress: Show progress on standard error.
            **options: The solver's own, as for ``bayesda.emd``.

        Returns:
            A NumPy array of shape (m, n). If a table is a Dask collection it is a lazy Dask array,
            and if the rows are traced or on an accelerator it is a JAX array.

        Examples:
            >>> import bayesda
            >>> ages = bayesda.Metric.from_coordinates([10, 20, 50])
            >>> ages.distances([[4, 0, 0], [2, 2, 0], [0, 0, 7]])
            array([[ 0.,  5., 40.],
                   [ 5.,  0., 35.],
                   [40., 35.,  0.]])
        """
        return self._measure(a, b, *choose_solver(solver, options), progress, paired=False)

    def paired(
        self,
        a: TableLike,
        b: TableLike,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> "np.ndarray | jax.Array":
        """Return the distance from each row of ``a`` to the row of ``b`` in the same position.

        Both tables have the shape (rows, N), and the result has the shape (rows,). It is the
        diagonal of ``distances(a, b)``, and takes the same arguments.

        Examples:
            >>> import bayesda
            >>> ages = bayesda.Metric.from_coordinates([10, 20, 50])
            >>> ages.paired([[1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]])
            array([10., 30.])
        """
        found = self._measure(a, b, *choose_solver(solver, options), progress, paired=True)
        return cast("np.ndarray | jax.Array", found)

    def write_distances(
        self,
        path: PathLike,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> None:
        """Write ``distances`` to a ``.npy`` file, for a matrix too large for memory.

        After an interruption the same call resumes, unless the model or a table has changed.
        """
        chosen, epsilon = choose_solver(solver, options)
        arrays = self._cost.arrays("cost") | scale_arrays(self._scale)
        job = b"".join(array.tobytes() for array in arrays.values())
        job += repr((self.scale, chosen, epsilon)).encode()
        left, right = _aligned(self._bins.named_after(a, b), a, b)
        if right is None and not self.symmetric:
            right = left
        solve = functools.partial(_solve_parts, self._scale, self._cost, chosen, epsilon)
        write_matrix(path, solve, left, right, job, progress)

    def index(self, database: TableLike) -> Index:
        """Prepare a table of shape (rows, N) for many searches. ``Index`` has an example."""
        bins = self._bins.named_after(database).with_lineages_of(database)
        table = bins.align(database, "database")
        if table.reading:
            bins = dataclasses.replace(bins, reading=table.reading)
        names = RowNames().extended(table, live=np.zeros(0, bool))
        return Index(bins, self._scale, _index_part(self._scale, self._cost, table), names)

    def nearest(
        self,
        queries: TableLike,
        database: TableLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> Found:
        """Find the nearest rows of ``database`` to each query.

        The result equals a scan of ``distances(queries, database)``, under any cost. To search one
        table many times, make an ``index`` of it.

        A query that is given as text is *short* if it has at most a quarter as many different words
        as the mean document. Its rows are then those of least *score*, which is returned in place
        of the distance. The score is 1.5 times the mean cost from the query's words to their
        nearest in the document, plus the mean cost from the document's words to their nearest in
        the query.

        Args:
            queries: A table of shape (m, N), or text.
            database: A table of shape (n, N).
            k: How many rows to find, at most. By default 10 or, with ``radius``, all within it.
            radius: Keep only the rows that are at most this far away.
            progress: Show progress on standard error.

        Returns:
            The rows' numbers and their distances, nearest first, with ties in row order. Each is an
            array of shape (m, k) or, with ``radius``, a list that has an array for each query.

        Examples:
            >>> import bayesda
            >>> ages = bayesda.Metric.from_coordinates([10, 20, 50])
            >>> ages.nearest([[1, 0, 0]], [[0, 0, 1], [0, 1, 0], [1, 1, 0]], k=2)
            (array([[2, 1]]), array([[ 5., 10.]]))
        """
        bins = self._bins.named_after(queries, database)
        asked, rows = as_tables({"queries": queries, "database": database}, bins.align)
        wanted = search_limits(k, radius, len(asked), len(rows))
        is_local = isinstance(asked, Histograms)
        # Each part of the database is indexed where it is, and the parts' nearest rows are merged.
        with track("Queries", len(asked) if is_local else None, show=progress) as advance:
            searchers = map_parts(rows, functools.partial(_index_part, self._scale, self._cost))
            short = 0.0
            if is_text(queries):
                short = most_words(*searchers.map_reduce(_cell_counts, operator.add, [None]))
            counted = advance if is_local else silent
            search = functools.partial(_search_part, self._scale, wanted, short, counted)
            return wanted.result(searchers.map_reduce(search, wanted.best, parts_of(asked)))

    def transport_plan(
        self, a: TableLike, b: TableLike, *, closest: bool = False
    ) -> "pd.DataFrame | jax.Array":
        """Say which bins account for the distance between two histograms.

        Args:
            a: One histogram, of shape (N,).
            b: Another, of the same shape.
            closest: Say instead why the two are close. The mass that stays in its bin is then
                listed too, and the moves that do most to bring the two together come first.

        Returns:
            One row for each move, by default dearest first: ``source``, ``target``, the ``mass``
            moved, and its ``cost``. The costs sum to the distance. The masses are those of
            ``transform``, on the scale that ``attrs["scale"]`` names. Traced code can hold no
            such table, so there it is the N × N matrix of ``bayesda.transport_plan``.

        Examples:
            >>> import bayesda, pandas
            >>> sizes = pandas.Series({"clay": 0, "silt": 1, "sand": 3})
            >>> bayesda.Metric.from_coordinates(sizes).transport_plan([1, 0, 0], [0, 1, 1])
              source target  mass  cost
            0   clay   sand   0.5   1.5
            1   clay   silt   0.5   0.5
        """
        bins, scale = self._bins.named_after(a, b).with_lineages_of(a, b), self._scale
        closest = as_flag("closest", closest)
        if not is_traced(a, b):
            left, right = bins.prepare(a, "a", scale), bins.prepare(b, "b", scale)
            return plan_table(bins, self._cost, scale.name, left, right, closest=closest)
        if closest:
            raise ValueError("closest orders a table of moves, and a traced plan is a matrix")
        from bayesda._metric import traced

        return traced.plan(bins, scale, self._cost, a, b)

    def barycentre(
        self, rows: TableLike, weights: TableLike | None = None, *, progress: bool = False
    ) -> np.ndarray | pd.Series:
        """Return the histogram that has the least weighted sum of distances to some rows.

        Unlike their mean, it keeps their shape: that of two peaks is one peak between them, if the
        cost is squared. It is exact on a line or a tree. Any other cost needs its matrix, with no
        ``inf`` in it. The sum is then proved to be within 1% of the least, and is no more than
        that of any of the rows. If that cannot be proved, ``ConvergenceError`` is raised.

        Args:
            rows: A table of shape (n, N).
            weights: A weight for each row, of shape (n,). A Series is matched to the rows by id.
            progress: Show progress on standard error.

        Returns:
            N shares that sum to 1, which the other methods take as they take any row. They are a
            Series over ``bins`` if the rows are a DataFrame, and otherwise an array.

        Examples:
            >>> import bayesda
            >>> line = bayesda.Metric.from_coordinates([0, 1, 2], squared=True)
            >>> line.barycentre([[1, 0, 0], [0, 0, 1]])
            array([0., 1., 0.])
        """
        bins = self._bins.named_after(rows).with_lineages_of(rows)
        table = bins.align(rows, "rows")
        given = np.ones(len(table)) if weights is None else weights
        counted = as_weights(given, len(table), table, "weights")
        kept = np.flatnonzero(counted)
        counted = counted[kept] / counted.max()
        with track("Barycentre", show=progress):
            prepared = PreparedRows(table.take(kept), self._scale)
            masses = barycentre(self._cost, prepared, counted / counted.sum())
        shares = self._scale.inverse(masses)
        return pd.Series(shares, bins.names) if isinstance(rows, pd.DataFrame) else shares

    def compare(
        self,
        data: TableLike,
        labels: Labels,
        *,
        strata: Labels | None = None,
        covariates: Covariates | None = None,
        rarefy: Rarefy = "auto",
        reference: object = None,
        rank: str | None = None,
        permutations: int = 999,
        seed: int = 0,
        progress: bool = False,
    ) -> Comparison:
        """Test whether groups of samples differ under this distance, and in which bins.

        Args:
            data: A table of shape (rows, N).
            labels: Each row's group. Rows with none are left out.
            strata: Each row's subject or block. Labels are permuted only within these or, if
                each has a single label, between them whole. By default, the fit's own.
            covariates: What else to allow for, as a DataFrame or a Series. A column of numbers or
                dates enters as a straight line, and any other as categories.
            rarefy: Counts of unequal depth are drawn down to one, so that depth cannot part the
                groups. Give that depth, ``True`` if the amounts are estimated counts with
                fractions, or ``False`` to compare the rows as they are.
            reference: The group against which the others' bins are compared. By default the
                first of two, and otherwise all the rest.
            rank: Name the changes at this rank, such as ``"genus"``, if the bins are named by their
                lineages. The distances are still between the bins themselves.
            permutations: The number of permutations on which the p-values rest.
            seed: Seeds the permutations, the rarefying and the resamples.
            progress: Show progress on standard error.

        Returns:
            The tests of the groups, and each bin's change.

        Examples:
            >>> import bayesda
            >>> table, themes, _ = bayesda.synthetic_table(100)
            >>> bayesda.fit(table).compare(table, themes == "sport").p_value
            0.001
        """
        self._cost.check_dissimilarity("compare")
        metric, table = in_terms_of(self, data)
        taxa = None if rank is None else taxa_at(table.names, rank)[1]
        strata = subjects_of(metric, table) if strata is None else strata
        groups = design(table, labels, strata, covariates)
        table = table.take(groups.rows)
        if count_tuned_rows(metric, table):
            warn("this model was tuned on these rows' labels, so the p-values are optimistic")
        with track("Comparing", show=progress):
            return compare(
                table,
                metric._scale,
                metric._cost,
                cast("Callable[..., np.ndarray]", metric.distances),
                groups,
                label=label_name(labels),
                reference=reference,
                taxa=taxa,
                positions=getattr(metric._cost.formula, "positions", None),
                rarefy=rarefy,
                permutations=permutations,
                seed=seed,
            )

    def ordinate(self, data: TableLike, axes: int = 2, *, progress: bool = False) -> pd.DataFrame:
        """Return the samples' principal coordinates, as a table of shape (rows, axes).

        ``attrs["explained"]`` holds each axis's share of the variation.

        Examples:
            >>> import bayesda
            >>> table, _, _ = bayesda.synthetic_table(100)
            >>> points = bayesda.fit(table).ordinate(table)
            >>> points.shape, list(points.columns)
            ((100, 2), ['PC1', 'PC2'])
        """
        check_whole("axes", axes)
        self._cost.check_dissimilarity("ordinate")
        table = self._bins.named_after(data).align(data, "data")
        check_memory(
            56 * len(table) ** 2, f"Ordinating {len(table):,} samples", "Use a sample of the rows"
        )
        with track("Ordination", show=progress):
            points, shares = principal_coordinates(np.asarray(self.distances(table)), axes)
        frame = pd.DataFrame(points, table.row_names, [f"PC{k + 1}" for k in range(len(shares))])
        frame.attrs["explained"] = tuple(shares.tolist())
        return frame

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        metric_file.write_metric(path, self._bins, self._cost, self._scale, self._fitted_rows)

    def __repr__(self) -> str:
        cost = self._cost
        lines = [f"bayesda metric on {len(self.bins):,} bins, on the {self.scale} scale"]
        if not cost.is_symmetric:
            lines.append("the cost is not symmetric, so a distance depends on its direction")
        if isinstance(cost, FlatCost):
            lines.append("the cost is flat, so a distance is half of L1 on that scale")
        elif cost.formula:
            lines.append(f"the cost is {cost.formula.description}, so distances have a formula")
        if not cost.is_metric:
            lines.append("the cost has shortcuts, or staying is not free, so it is no true metric")
        return "\n  ".join(lines)

    def __deepcopy__(self, _: object) -> Self:
        """Share the metric, since it cannot change. scikit-learn copies every parameter."""
        return self

    def _with(self, **parts: object) -> Self:
        """Return a copy in which some private attributes are replaced, and nothing is cached."""
        changed = object.__new__(type(self))
        vars(changed).update({k: x for k, x in vars(self).items() if k.startswith("_")}, **parts)
        return changed

    def _measure(
        self,
        a: TableLike,
        b: TableLike | None,
        solver: Solver,
        epsilon: Epsilon,
        progress: bool,
        *,
        paired: bool,
    ) -> "np.ndarray | jax.Array | da.Array":
        """Return the distances between all the pairs of rows, or only between matching rows."""
        value = self._between_two(a, b, solver)
        if value is not None:
            return np.array([value] if paired else [[value]])
        bins, scale, cost = self._bins.named_after(a, b), self._scale, self._cost
        if stays_on_device(solver, epsilon, a, b):
            from bayesda._metric import traced

            found = traced.distances(bins, scale, cost, a, b, solver, epsilon, paired=paired)
            if is_final(found):
                return found
        solve = functools.partial(_solve_parts, scale, cost, solver, epsilon)
        if paired:
            rows = bins.align(a, "a"), bins.align(cast(TableLike, b), "b")
            return solve(*rows, paired=True, progress=progress)
        left, right = _aligned(bins, a, b)
        is_local = isinstance(left, Histograms)
        if right is None and not is_local and not cost.is_symmetric:
            right = left  # Otherwise Dask would mirror the blocks above the diagonal.
        return map_pairs(left, functools.partial(solve, progress=progress and is_local), right)

    def _between_two(self, a: TableLike, b: TableLike | None, solver: Solver) -> float | None:
        """Return the exact distance between two single, unnamed rows, and otherwise ``None``.

        People call this in loops, where the general checks would take longer than the solver.
        """
        if solver.backend == "jax":
            return None
        formula, is_on_shares = self._cost.formula, isinstance(self._scale, Shares)
        rows: list[np.ndarray] | np.ndarray | None
        if is_on_shares and not formula:
            rows = self._bins.plain_rows(a, b)  # The solver itself divides these by their totals.
        else:
            rows = self._bins.plain_masses(self._scale, a, b)
        if rows is None:
            return None
        if formula:
            encoded = formula.encode(np.asarray(rows))
            return float(formula.diagonal(encoded.take(slice(1)), encoded.take(slice(1, 2)))[0])
        cost = self._cost.checked.for_rows(noise_of(a), noise_of(b))
        return _simplex().single(*rows, cost, are_shares=not is_on_shares)


# What the rest of the package asks of a metric, beyond its public methods.

_AnyMetric = TypeVar("_AnyMetric", bound=Metric)


def metric_of(
    bins: Bins,
    cost: GroundCost,
    scale: Scale = Metric._scale,
    fitted: FittedRows = Metric._fitted_rows,
) -> Metric:
    """Make a metric from parts that are already checked."""
    return object.__new__(Metric)._with(_bins=bins, _cost=cost, _scale=scale, _fitted_rows=fitted)


def with_cost(metric: Metric, cost: GroundCost, of_scale: Mapping[str, np.ndarray]) -> Metric:
    """Return a metric with another cost. Any arrays in ``of_scale`` replace its scale's own."""
    scale = scale_from(metric.scale, {**scale_arrays(metric._scale), **of_scale})
    return metric_of(metric._bins, cost, scale)


def bins_of(model: Metric | Index) -> Bins:
    """Return the bins of a metric or an index."""
    return model._bins


def formula_of(metric: Metric) -> str | None:
    """Return what a cost is, such as "a tree", if it is not flat and has a formula."""
    cost = metric._cost
    return cost.formula.description if cost.formula and not isinstance(cost, FlatCost) else None


def in_terms_of(metric: _AnyMetric, data: TableLike) -> tuple[_AnyMetric, Histograms]:
    """Return a metric whose bins are named as a table's are, and the table in those bins.

    A phylogeny keeps only the table's tips, which may be a few of a million.
    """
    bins, cost = metric._bins.named_after(data), metric._cost
    table = bins.align(data, "data") if is_text(data) else as_histograms(data, "data")
    if table.bins is None or not (bins.are_tips and isinstance(cost, TreeCost)):
        bins = bins.with_lineages_of(table)
        return metric._with(_bins=bins), bins.align(table, "data")
    table, difference = bins.on_tree(table, "data", strict=True)
    if difference:
        warn(f"data: {difference}")
    cost = cost.of_bins(bins.tips_of(table, "data"))
    return metric._with(_bins=dataclasses.replace(bins, names=table.names), _cost=cost), table


def count_tuned_rows(metric: Metric, table: Histograms) -> int:
    """Count the rows of a table whose labels helped to choose a metric."""
    tuned_on = metric._fitted_rows.tuned_on
    if not len(tuned_on):
        return 0
    return int(np.isin(fingerprints(metric._bins.align(table, "data")), tuned_on).sum())


def has_subjects(metric: Metric) -> bool:
    """Return whether a metric knows the subjects of the rows that it was fitted on."""
    return metric._fitted_rows.subjects is not None


def subjects_of(metric: Metric, table: Histograms) -> np.ndarray | None:
    """Return a number for each row's subject, or ``None`` if the fit was given no subjects."""
    subjects = metric._fitted_rows.subjects
    if subjects is None:
        return None
    numbers = subjects.of(metric._bins.align(table, "data"))
    if (numbers < 0).any():
        raise ValueError(
            f"the model was fitted with subjects, but does not know those of "
            f"{np.sum(numbers < 0):,} of these {len(table):,} rows. Name their subjects "
            "(strata=, --strata), or say that each row is its own (strata=range(len(data)), "
            "--independent)"
        )
    return numbers


def check_metric(model: object) -> None:
    """Refuse an argument that should have been a fit or a metric."""
    if not isinstance(model, Metric):
        raise ValueError(f"expected a bayesda.Fit or a bayesda.Metric, not {type(model).__name__}")


def _aligned(bins: Bins, a: TableLike, b: TableLike | None) -> tuple[Table, Table | None]:
    """Put one or two tables in some bins. If one is on a cluster, the other joins it."""
    if b is None:
        return as_table(a, "a", bins.align), None
    left, right = as_tables({"a": a, "b": b}, bins.align)
    return left, right


@functools.cache
def _simplex() -> ModuleType:
    """Import the solver once. Each ``import`` statement would take half as long as a small pair."""
    return importlib.import_module("bayesda._transport.simplex.pairs")


# The functions below run where a part of a table is, which may be on a Dask worker. Its rows are
# already in the metric's bins.


def _transform_part(scale: Scale, part: Histograms) -> Matrix:
    """Put some rows on a scale. Sparse rows stay sparse."""
    if sparse.issparse(part.values):
        blocks = [on_cells(scale, part.cells(rows)) for rows in part.cell_blocks()]
        return sparse.vstack(blocks, "csr")
    return np.concatenate([scale(part.dense(rows)) for rows in part.blocks()])


def _embed_part(scale: Scale, cost: GroundCost, axes: np.ndarray, part: Histograms) -> np.ndarray:
    """Return the rows' vectors, given some leading columns of the cost's ``embedding``."""

    def embed_block(rows: slice) -> np.ndarray:
        is_dense = isinstance(part.values, np.ndarray)
        masses = scale(part.dense(rows)) if is_dense else on_cells(scale, part.cells(rows))
        return as_vectors(scale, cost.embed(masses, axes))

    return np.concatenate(list(thread_map(embed_block, part.cell_blocks())))


def _index_part(
    scale: Scale, cost: GroundCost, part: Histograms, _weights: object = None
) -> "Searcher":
    """Make some rows ready to be searched."""
    from bayesda._metric.search.searcher import Searcher

    with track("Indexing"):
        return Searcher.empty(cost).with_rows(PreparedRows(part, scale))


def _solve_parts(
    scale: Scale,
    cost: GroundCost,
    solver: Solver,
    epsilon: Epsilon,
    a: Histograms,
    b: Histograms | None,
    *,
    paired: bool = False,
    progress: bool = False,
) -> np.ndarray:
    """Return the distances between two parts, under the form of the cost that suits the solver."""
    from bayesda._transport import on_host

    left = PreparedRows(a, scale)
    right = None if b is None else PreparedRows(b, scale)
    form: CheckedCost | Formula
    if isinstance(cost, TreeCost) and solver.name == "exact":
        form = cost.formula_for(max(left.cells_in_a_row, (right or left).cells_in_a_row))
    else:
        form = (
            cost.checked_matrix if on_host.backend(left, right, solver) == "jax" else cost.checked
        )
    return on_host.distances(left, right, form, solver, epsilon, paired=paired, progress=progress)


def _search_part(
    scale: Scale,
    wanted: SearchLimits,
    short: float,
    advance: Advance,
    searcher: "Searcher",
    queries: Histograms,
) -> Neighbours:
    return searcher.answer(PreparedRows(queries, scale), wanted, short, advance)


def _cell_counts(searcher: "Searcher", _: None) -> np.ndarray:
    return searcher.cell_counts
