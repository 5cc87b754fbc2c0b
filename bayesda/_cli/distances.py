"""``bayesda distances``."""

from pathlib import Path
from typing import Annotated

import typer

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.errors import check_choice
from bayesda._cli.options import ModelPath, Output, TablePath, option
from bayesda._cli.reading import Reading, reads_tables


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
    solver: Annotated[str, option("exact or sinkhorn.")] = "exact",
) -> None:
    """Write the distances between a table's samples."""
    import numpy as np

    from bayesda._base.atomic import replacing
    from bayesda._files.writing import write_long, write_square

    format = format or ("npy" if output and output.suffix.lower() == ".npy" else "square")
    check_choice("--format", format, ("square", "long", "npy"))
    if output:
        check_target(output, inputs=[model, table, other])
    elif format == "npy":
        raise ValueError("--format npy needs a file: add -o")
    fit = bayesda.load(model)
    a = reading.open(table, fit).values
    b = reading.open(other, fit).values if other else None
    matrix = fit.distances(a, b, solver, progress=True)
    if output and format == "npy":
        with replacing(output) as scratch, scratch.open("wb") as file:
            np.save(file, matrix)
    else:
        (write_long if format == "long" else write_square)(
            output, a.ids, b.ids if b else None, matrix
        )
