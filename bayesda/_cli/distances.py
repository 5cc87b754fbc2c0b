"""``bayesda distances``."""

from pathlib import Path
from typing import Annotated

import typer

import bayesda
from bayesda._base.atomic import check_target
from bayesda._cli.options import ModelPath, Output, Reading, TablePath, option, reads_tables


@reads_tables
def distances(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="Measure to this table's rows.")
    ] = None,
    output: Output = None,
    solver: Annotated[str, option("exact or sinkhorn.")] = "exact",
) -> None:
    """Write the distances between a table's samples."""
    from bayesda._files.writing import write_square

    if output:
        check_target(output, inputs=[model, table, other])
    fit = bayesda.load(model)
    a = reading.open(table).values
    b = reading.open(other).values if other else None
    matrix = fit.distances(a, b, solver, progress=True)
    write_square(output, list(a.index), list((a if b is None else b).index), matrix)
