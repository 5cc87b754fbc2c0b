"""The command ``bayesda ordinate``."""

from typing import Annotated

import bayesda
from bayesda._cli.options import (
    ExactIds,
    ModelPath,
    Output,
    RarefyIfAsked,
    RarefySeed,
    TablePath,
    option,
)
from bayesda._cli.reading import Reading, at_depth, reads_tables


@reads_tables
def ordinate(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    axes: Annotated[int, option("How many axes.")] = 2,
    rarefy: RarefyIfAsked = None,
    seed: RarefySeed = 0,
    output: Output = None,
    exact_ids: ExactIds = False,
) -> None:
    """Write the samples' principal coordinates, under the share that each axis explains."""
    from bayesda._files.writing import Destination, write_frame

    fit = bayesda.load(model)
    read = reading.open(table, fit, labelled=rarefy is not None)
    points = fit.ordinate(at_depth(read, fit, rarefy, seed), axes).rename_axis("id")
    points.columns = [
        f"{x} ({share:.2%})" for x, share in zip(points, points.attrs["explained"], strict=True)
    ]
    if read.labels is not None:
        points[read.labels.name] = read.labels
    write_frame(Destination(output, exact_ids), points)
