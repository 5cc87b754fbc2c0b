"""The command ``bayesda distances``."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import bayesda
from bayesda._base.atomic import create_like, is_stream, sole_writer
from bayesda._base.errors import check_choice
from bayesda._cli.guards import refuse
from bayesda._cli.options import (
    ExactIds,
    ModelPath,
    Output,
    RarefyIfAsked,
    RarefySeed,
    Scheduler,
    TablePath,
    choice,
    option,
    placing,
)
from bayesda._cli.reading import Reading, at_depth, reads_tables

if TYPE_CHECKING:
    from bayesda._tables.histograms import Histograms

SolverName = Literal["exact", "sinkhorn"]

# The most distances that are held in memory at once.
_MOST_IN_MEMORY = 2**24
_MOST_PRINTED = 10**10
_TEXT_BYTES = {"square": 20, "long": 50}


@reads_tables
def distances(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="Measure to this table's samples.")
    ] = None,
    output: Output = None,
    format: Annotated[
        str | None, option("square (as QIIME 2 reads), long, or npy. By default, by suffix.")
    ] = None,
    solver: Annotated[SolverName, choice("exact or sinkhorn.")] = "exact",
    rarefy: RarefyIfAsked = None,
    seed: RarefySeed = 0,
    exact_ids: ExactIds = False,
    scheduler: Scheduler = None,
) -> None:
    """Write the distances between samples. If a long run is cut short, repeat it to resume."""
    import numpy as np

    from bayesda._base.progress import track
    from bayesda._files.writing import Destination, rows_of, write_long, write_square
    from bayesda._metric.distance_file import check_disk, strips

    format = format or ("npy" if output and output.suffix.lower() == ".npy" else "square")
    check_choice("--format", format, ("square", "long", "npy"))
    output = None if str(output) == "-" else output
    if format == "npy":
        refuse({"--exact-ids": exact_ids}, "a .npy file holds no names")
        if not output:
            raise ValueError("--format npy needs a file: add -o")
    if solver == "sinkhorn":
        refuse({"--backend numba": reading.backend == "numba"}, "Sinkhorn's solver runs in JAX")
    if rarefy in (None, "no"):
        reading.refuse_idle_labels()
    elif other:
        refuse({"--rarefy": rarefy}, "it draws one table down. Put both in one file")
    fit = bayesda.load(model)
    if other:
        first, second = reading.open_two(table, other, fit)
    else:
        first, second = reading.open(table, fit, labelled=rarefy is not None), None
    a = at_depth(first, fit, rarefy, seed)
    b = second.values if second else None
    if not b and not fit.symmetric:
        b = a  # so that both directions are written
    if exact_ids and format == "square" and not b:
        a = _without_leading_comment(a)
    columns = b.row_names if b else None
    target = Destination(output, exact_ids)
    shape = (len(a), len(b or a))
    write = write_long if format == "long" else write_square
    if not output and shape[0] * shape[1] > _MOST_PRINTED:
        raise ValueError(
            f"a {shape[0]:,} × {shape[1]:,} matrix is too large to print. Write it to a .npy file "
            "with -o, or keep each sample's nearest with bayesda search"
        )

    with placing(scheduler) as place:
        left, right = place(a), place(b)

        def streamed() -> Iterable[np.ndarray]:
            """Yield the matrix row by row, solving a strip at a time."""
            with track("Rows", len(a)) as advance:
                for rows in strips(*shape):
                    yield from np.asarray(fit.distances(left.part(rows), right or left, solver))
                    advance(rows.stop - rows.start)

        def through(numbers: Path) -> None:
            """Solve into a file of numbers, which can be resumed, and then write that as text."""
            fit.write_distances(numbers, left, right, solver)
            write(target, a.row_names, columns, rows_of(numbers, *shape))
            numbers.unlink()

        if output and format == "npy":
            fit.write_distances(output, left, right, solver, progress=True)
        elif shape[0] * shape[1] <= _MOST_IN_MEMORY:
            matrix = np.asarray(fit.distances(left, right, solver, progress=True))
            write(target, a.row_names, columns, matrix)
        elif output and not is_stream(output):
            check_disk(output, shape, 8 + _TEXT_BYTES[format])
            with sole_writer(output):
                numbers = output.with_name(f".{output.name}.numbers")
                create_like(numbers, output)
                through(numbers)
        elif b or solver == "exact":
            write(target, a.row_names, columns, streamed())
        else:  # Sinkhorn's two directions differ a little, so each pair is solved once
            with tempfile.TemporaryDirectory() as folder:
                through(Path(folder, "numbers"))


def _without_leading_comment(table: "Histograms") -> "Histograms":
    """Let another sample lead, if the first one's id starts with ``#``.

    scikit-bio would take such a header for a comment.
    """
    import numpy as np

    first = next((k for k, name in enumerate(table.row_names) if not name.startswith("#")), 0)
    return table.take(np.r_[first, :first, first + 1 : len(table)]) if first else table
