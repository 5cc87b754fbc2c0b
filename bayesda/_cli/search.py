"""``bayesda search``."""

from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.errors import check_whole
from bayesda._cli.options import ExactIds, ModelPath, Output, TablePath, option
from bayesda._cli.reading import Reading, reads_tables
from bayesda._cli.scheduler import Scheduler, placing


@reads_tables
def search(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    queries: Annotated[
        Path | None, option("A table of queries. By default each sample asks about the others.")
    ] = None,
    k: Annotated[int | None, option("How many neighbours (10).", "-k", "--k")] = None,
    radius: Annotated[float | None, option("Keep the samples within this distance.")] = None,
    output: Output = None,
    exact_ids: ExactIds = False,
    scheduler: Scheduler = None,
) -> None:
    """Write each query's nearest samples, exactly."""
    from bayesda._files.writing import Target, write_rows

    if output:
        check_target(output, inputs=[model, table, queries])
    if k is not None:
        check_whole("k", k)
    fit = bayesda.load(model)
    database = reading.open(table, fit).values
    asked = reading.open(queries, fit).values if queries else database
    k = k or (10 if radius is None else len(database))
    most = min(k + (queries is None), len(database))
    with placing(scheduler) as place:
        found = fit.nearest(asked, place(database), most, radius=radius, progress=True)
    query_ids, ids = list(asked.row_names), list(database.row_names)
    lines = (
        (query_ids[q], rank, ids[row], distance)
        for q, (rows, distances) in enumerate(zip(*found, strict=True))
        for rank, (row, distance) in enumerate(
            [hit for hit in zip(rows, distances.tolist(), strict=True) if queries or hit[0] != q][
                :k
            ],
            1,
        )
    )
    write_rows(Target(output, exact_ids), ("query", "rank", "neighbour", "distance"), lines)
